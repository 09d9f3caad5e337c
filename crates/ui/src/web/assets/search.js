// Applies the search form while the user types. The query is in the URL, so Back restores it.

import { delegateEvent } from "./dom.js";
import { refreshPage } from "./updates.js";

const DEBOUNCE_MS = 120;

let debounceTimer = 0;

/** @param {HTMLFormElement} form */
function applySearch(form) {
  const url = new URL(form.action);
  for (const [name, value] of new FormData(form)) {
    if (value) url.searchParams.set(name, String(value));
  }
  history.replaceState(null, "", url);
  refreshPage();
}

export function initSearch() {
  for (const type of /** @type {const} */ (["input", "submit"])) {
    delegateEvent(type, "#search-form", (/** @type {HTMLFormElement} */ form, event) => {
      event.preventDefault();
      clearTimeout(debounceTimer);
      debounceTimer = setTimeout(() => applySearch(form), DEBOUNCE_MS);
    });
  }
}
