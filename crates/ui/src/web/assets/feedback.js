// The toast and the confirmation dialog.

import { delegateEvent, getElement } from "./dom.js";
import { GLOBAL_SCOPE, readValue, writeValue } from "./storage.js";

const TOAST_TIMEOUT_MS = 8000;

let toastTimer = 0;

/** Shows `message`. An error stays until it is dismissed. @param {string} message */
export function showToast(message, isError = false) {
  const toast = getElement("#toast");
  hideToast();
  toast.classList.toggle("is-error", isError);
  toast.showPopover();
  getElement("p", toast).textContent = message;
  if (!isError) toastTimer = setTimeout(hideToast, TOAST_TIMEOUT_MS);
}

export function hideToast() {
  clearTimeout(toastTimer);
  getElement("#toast").togglePopover(false);
  getElement("#toast p").textContent = "";
}

/** Navigates to `url`, and shows `message` there. @param {string} url @param {string} message */
export function navigateWithToast(url, message) {
  writeValue("toast", message, GLOBAL_SCOPE);
  location.assign(url);
}

/**
 * Returns whether the user confirms `question`.
 * @param {string} question
 * @param {string} acceptLabel
 * @returns {Promise<boolean>}
 */
export function requestConfirmation(question, acceptLabel) {
  const dialog = /** @type {HTMLDialogElement} */ (getElement("#confirm"));
  getElement("#confirm-question").textContent = question;
  getElement("#confirm-accept").textContent = acceptLabel;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "accept"), { once: true });
  });
}

export function initFeedback() {
  delegateEvent("click", "#toast button", hideToast);
  delegateEvent("click", "#confirm button", (/** @type {HTMLButtonElement} */ button, event) => {
    // The second click of a double click can be on the dialog that the first has opened.
    if (event.detail < 2) button.closest("dialog")?.close(button.value);
  });
  const message = readValue("toast", GLOBAL_SCOPE);
  writeValue("toast", "", GLOBAL_SCOPE);
  if (message) showToast(message);
}
