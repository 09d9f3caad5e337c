// Sends each `form[data-action]` to the server as a command, exactly once.

import { deleteComments, formatRevision, readComments } from "./comments.js";
import { baseUrl, sendRequest } from "./connection.js";
import { delegateEvent, getElement } from "./dom.js";
import { clearDraft } from "./drafts.js";
import { hideToast, navigateWithToast, requestConfirmation, showToast } from "./feedback.js";
import { deferUpdates, refreshPage } from "./updates.js";

/**
 * The page does not change for this long after a submission. Otherwise the second tap of a double
 * tap could press the button that replaces the first, such as Approve on the next task.
 */
const DOUBLE_TAP_INTERVAL_MS = 500;

/** The idempotency key of each request body that has had no response. @type {Map<string, string>} */
const unansweredKeys = new Map();

/** @param {string} body */
async function postCommand(body) {
  // `crypto.randomUUID` is missing outside a secure context.
  const key = unansweredKeys.get(body) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  unansweredKeys.set(body, key);
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  const doubleTapEnd = new Promise((resolve) => setTimeout(resolve, DOUBLE_TAP_INTERVAL_MS));
  deferUpdates(doubleTapEnd);
  const response = await sendRequest(`${baseUrl}act`, { method: "POST", headers, body });
  await doubleTapEnd;
  if (response) unansweredKeys.delete(body);
  return response;
}

/** Returns the fields of `form`. A checked checkbox is `true`. @param {HTMLFormElement} form */
function readFields(form) {
  /** @type {Record<string, string | boolean>} */
  const fields = {};
  for (const field of form.elements) {
    if (field instanceof HTMLTextAreaElement) fields[field.name] = field.value;
    if (field instanceof HTMLInputElement) fields[field.name] = field.type === "checkbox" ? field.checked : field.value;
  }
  return fields;
}

/** Returns the question to confirm before `form` is sent, if any. @param {HTMLFormElement} form */
function findConfirmation(form) {
  const message = /** @type {HTMLTextAreaElement | null} */ (document.getElementById("message"));
  const hasUnsentText = readComments().length > 0 || message?.value.trim();
  if (form.dataset.action === "approve" && hasUnsentText) return "Approve without sending your comments?";
  return form.dataset.confirm;
}

/** Asks for new limits, with which the run can continue. @param {string} reason */
function showLimitDialog(reason) {
  getElement("#limit-reason").textContent = reason;
  /** @type {HTMLDialogElement} */ (getElement("#limit-dialog")).showModal();
}

/** @param {HTMLFormElement} form */
async function submitForm(form) {
  // An update can change the form while the dialog or the request is open, so it is read first.
  const { action, nextUrl } = form.dataset;
  const fields = readFields(form);
  const textarea = form.querySelector("textarea");
  const draft = textarea?.value ?? "";
  const comments = form.id === "message-form" ? readComments() : [];
  if (textarea) fields.text = formatRevision(draft, comments);
  if (textarea && !fields.text) {
    showToast(action === "revise" ? "Describe the change, or comment on a line." : "The text is empty.", true);
    textarea.focus();
    return;
  }
  const question = findConfirmation(form);
  if (question && !(await requestConfirmation(question, getElement("button", form).textContent))) return;

  hideToast();
  const response = await postCommand(JSON.stringify({ action, ...fields }));
  if (!response) {
    showToast("The server did not respond. Anything that you have typed is kept.", true);
    return;
  }
  if (response.isOk) {
    if (textarea) clearDraft(textarea, draft);
    else form.reset();
    deleteComments(comments);
    form.closest("dialog")?.close();
  }
  if (response.headers.has("Tickoff-Limit-Reached")) {
    await refreshPage();
    showLimitDialog(response.text);
  } else if (response.isOk && nextUrl) {
    navigateWithToast(nextUrl, response.text);
  } else {
    await refreshPage();
    showToast(response.text, !response.isOk);
  }
}

export function initActions() {
  delegateEvent("submit", "form[data-action]", async (/** @type {HTMLFormElement} */ form, event) => {
    event.preventDefault();
    if (form.hasAttribute("aria-busy")) return;
    form.setAttribute("aria-busy", "true");
    try {
      await submitForm(form);
    } finally {
      form.removeAttribute("aria-busy");
    }
  });
  delegateEvent("click", "[data-dialog]", (button) => {
    /** @type {HTMLDialogElement} */ (getElement(`#${button.dataset.dialog}`)).showModal();
  });
  delegateEvent("click", "[data-close-dialog]", (button) => button.closest("dialog")?.close());
}
