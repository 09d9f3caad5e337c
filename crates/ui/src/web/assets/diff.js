// Loads the diff into `#diff`, and again only when its `data-version` changes.

import { restoreEditors } from "./comments.js";
import { sendRequest } from "./connection.js";
import { delegateEvent, findElements, getElement } from "./dom.js";
import { showToast } from "./feedback.js";
import { morphElement } from "./morph.js";
import { addRenderListener, coalesceCalls } from "./updates.js";

/** The version that each container shows. @type {WeakMap<Element, string | undefined>} */
const loadedVersions = new WeakMap();

/** @param {string} html */
function parseFragment(html) {
  return getElement("body > *", new DOMParser().parseFromString(html, "text/html"));
}

const loadDiff = coalesceCalls(async () => {
  const container = document.getElementById("diff");
  if (!container) return;
  const { url = "", version } = container.dataset;
  const isFirstLoad = !loadedVersions.has(container);
  if (!isFirstLoad && loadedVersions.get(container) === version) return;
  const response = await sendRequest(url);
  if (!response) return;
  getElement("#diff-error").textContent = response.isOk ? "" : response.text;
  if (!response.isOk) return;
  loadedVersions.set(container, version);
  // The id of a file's body is a digest of its patch, so an unchanged file keeps its nodes.
  morphElement(getElement(".diff", container), parseFragment(response.text));
  restoreEditors(container);
  if (isFirstLoad) document.getElementById(location.hash.slice(1))?.scrollIntoView();
});

/** Loads a file that the diff has omitted because of its size. @param {HTMLElement} button */
async function loadFile(button) {
  const container = getElement("#diff");
  const body = /** @type {HTMLElement} */ (button.closest(".file-body"));
  const fileIndex = body.closest(".file")?.getAttribute("data-index");
  const response = await sendRequest(`${container.dataset.url}?file=${fileIndex}`);
  if (response && !response.isOk) showToast(response.text, true);
  const loadedBody = response?.isOk && parseFragment(response.text).querySelector(`#${body.id}`);
  if (!loadedBody) return;
  body.replaceWith(loadedBody);
  restoreEditors(container);
  findElements(".line-number", loadedBody)[0]?.focus({ preventScroll: true });
}

/**
 * Moves the focus between lines with the arrow keys. Each file is one tab stop.
 * @param {HTMLElement} button
 * @param {KeyboardEvent} event
 */
function moveLineFocus(button, event) {
  const offset = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!offset) return;
  event.preventDefault();
  const buttons = findElements(".line-number", button.closest(".file") ?? document);
  buttons[buttons.indexOf(button) + offset]?.focus();
}

export function initDiff() {
  delegateEvent("click", ".load-file", loadFile);
  delegateEvent("keydown", ".line-number", moveLineFocus);
  addRenderListener(loadDiff);
}
