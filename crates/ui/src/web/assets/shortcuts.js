// Keyboard shortcuts. A key activates the element that names it in `aria-keyshortcuts`.

import { findElements } from "./dom.js";

/** Moves the focus to the task link that is `offset` rows away. @param {number} offset */
function moveTaskFocus(offset) {
  const links = findElements("a.task-title").filter((link) => !link.closest("details:not([open])"));
  const index = links.indexOf(/** @type {HTMLElement} */ (document.activeElement));
  links[index < 0 ? 0 : index + offset]?.focus();
}

/** @param {KeyboardEvent} event */
function handleKeyDown(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) {
    if (key === "Enter" && target instanceof HTMLTextAreaElement) target.form?.requestSubmit();
    return;
  }
  if (target instanceof Element && target.closest("input, textarea, select, dialog")) return;
  const [element] = findElements(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (element) {
    event.preventDefault();
    element.focus();
    element.click();
  } else if (key === "j" || key === "k") {
    moveTaskFocus(key === "j" ? 1 : -1);
  }
}

export function initShortcuts() {
  document.addEventListener("keydown", handleKeyDown);
}
