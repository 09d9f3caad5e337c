// Line comments on a diff. They stay in the browser until they are sent together as one revision.

import { cloneTemplate, delegateEvent, findElements, getElement } from "./dom.js";
import { readValue, writeValue } from "./storage.js";
import { addRenderListener } from "./updates.js";

/**
 * @typedef {object} LineComment
 * @property {string} id Identifies the line by all of the next four properties.
 * @property {string} path
 * @property {number} lineNumber
 * @property {boolean} isRemoved Whether `lineNumber` refers to the old file.
 * @property {string} code
 * @property {string} text
 */

const MAX_QUOTED_CHARS = 160;

/** The comments that each list shows, as JSON. @type {WeakMap<Element, string>} */
const renderedLists = new WeakMap();

/** @returns {LineComment[]} */
export function readComments() {
  return JSON.parse(readValue("comments") || "[]");
}

/** @param {LineComment[]} comments */
function writeComments(comments) {
  writeValue("comments", comments.length > 0 ? JSON.stringify(comments) : "");
  renderCommentList();
}

/** Stores `comment`, or deletes it if its text is blank. @param {LineComment} comment */
function saveComment(comment) {
  const comments = readComments().filter(({ id }) => id !== comment.id);
  if (comment.text.trim()) comments.push(comment);
  writeComments(comments.sort((a, b) => a.path.localeCompare(b.path) || a.lineNumber - b.lineNumber));
}

/** Deletes `comments`, except those that the user has edited since. @param {LineComment[]} comments */
export function deleteComments(comments) {
  const texts = new Map(comments.map(({ id, text }) => [id, text]));
  writeComments(readComments().filter(({ id, text }) => texts.get(id) !== text));
  for (const editor of findElements("#diff .comment")) {
    if (texts.get(editor.dataset.id ?? "") === getTextarea(editor).value) editor.remove();
  }
}

/** @param {LineComment} comment */
function formatLocation({ path, lineNumber, isRemoved }) {
  return `${path}:${lineNumber}${isRemoved ? " (removed line)" : ""}`;
}

/**
 * Returns the message for the agent. Each comment quotes its line, because line numbers change.
 * @param {string} text
 * @param {LineComment[]} comments
 */
export function formatRevision(text, comments) {
  const paragraphs = comments.map((comment) => `${formatLocation(comment)}\n> ${comment.code}\n${comment.text.trim()}`);
  return [text.trim(), ...paragraphs].filter(Boolean).join("\n\n");
}

/** Returns an empty comment on `row`. @param {HTMLElement} row @returns {LineComment} */
function createComment(row) {
  const path = row.closest(".file")?.getAttribute("data-path") ?? "";
  const lineNumber = Number(row.dataset.line);
  const isRemoved = row.classList.contains("removed");
  const code = [...getElement(".code", row).textContent.trim()].slice(0, MAX_QUOTED_CHARS).join("");
  return { id: JSON.stringify([path, lineNumber, isRemoved, code]), path, lineNumber, isRemoved, code, text: "" };
}

/** @param {HTMLElement} editor @returns {HTMLTextAreaElement} */
function getTextarea(editor) {
  return getElement("textarea", editor);
}

/** Returns the editor under `row`, and creates it if necessary. @param {HTMLElement} row */
function openEditor(row) {
  const nextRow = row.nextElementSibling;
  if (nextRow instanceof HTMLElement && nextRow.matches(".comment")) return nextRow;
  const comment = createComment(row);
  const editor = cloneTemplate("#comment-template");
  const textarea = getTextarea(editor);
  editor.dataset.id = comment.id;
  getElement(".location", editor).textContent = formatLocation(comment);
  textarea.value = readComments().find(({ id }) => id === comment.id)?.text ?? "";
  textarea.addEventListener("input", () => saveComment({ ...comment, text: textarea.value }));
  const closeEditor = () => {
    saveComment(comment);
    editor.remove();
    getElement("button", row).focus();
  };
  textarea.addEventListener("keydown", (event) => event.key === "Escape" && !textarea.value && closeEditor());
  getElement("button", editor).addEventListener("click", closeEditor);
  row.after(editor);
  return editor;
}

/** Opens an editor for each stored comment whose line is under `root`. @param {HTMLElement} root */
export function restoreEditors(root) {
  for (const comment of readComments()) {
    const rows = findElements(`.file[data-path="${CSS.escape(comment.path)}"] [data-line="${comment.lineNumber}"]`, root);
    const row = rows.find((candidate) => createComment(candidate).id === comment.id);
    if (row) openEditor(row);
  }
}

/** Lists all comments beside the revision form, including those whose line has left the diff. */
function renderCommentList() {
  const list = document.getElementById("comment-list");
  const comments = readComments();
  const content = JSON.stringify(comments);
  if (!list || renderedLists.get(list) === content) return;
  renderedLists.set(list, content);
  getElement("summary", list).textContent =
    comments.length > 0 ? `${comments.length} line comment${comments.length === 1 ? "" : "s"} to send` : "";
  getElement("ul", list).replaceChildren(...comments.map(createListItem));
}

/** @param {LineComment} comment */
function createListItem(comment) {
  const item = cloneTemplate("#comment-item-template");
  getElement(".location", item).textContent = formatLocation(comment);
  getElement("p", item).textContent = comment.text;
  getElement("button", item).addEventListener("click", () => deleteComments([comment]));
  return item;
}

export function initComments() {
  delegateEvent("click", "#diff[data-commentable] .line-number", (button) => {
    getTextarea(openEditor(/** @type {HTMLElement} */ (button.closest(".line")))).focus();
  });
  addRenderListener(renderCommentList);
}
