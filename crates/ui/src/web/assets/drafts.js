// Saves and restores the text of each `textarea[data-draft]`.

import { delegateEvent, findElements } from "./dom.js";
import { readValue, writeValue } from "./storage.js";
import { addRenderListener } from "./updates.js";

const DRAFT_SELECTOR = "textarea[data-draft]";

/** @param {HTMLTextAreaElement} textarea */
function saveDraft(textarea) {
  writeValue(`draft/${textarea.dataset.draft}`, textarea.value);
}

function restoreDrafts() {
  for (const textarea of /** @type {HTMLTextAreaElement[]} */ (findElements(DRAFT_SELECTOR))) {
    textarea.value ||= readValue(`draft/${textarea.dataset.draft}`);
  }
}

/**
 * Removes `sentText` from the start of `textarea`, and keeps what the user has typed since.
 * @param {HTMLTextAreaElement} textarea
 * @param {string} sentText
 */
export function clearDraft(textarea, sentText) {
  if (textarea.value.startsWith(sentText)) textarea.value = textarea.value.slice(sentText.length);
  saveDraft(textarea);
}

export function initDrafts() {
  delegateEvent("input", DRAFT_SELECTOR, saveDraft);
  addRenderListener(restoreDrafts);
}
