// Stores what must survive navigation and reloads, such as text that the user has not sent yet.

export const GLOBAL_SCOPE = "";
/** Identifies the project, the plan and the page's task. */
const PAGE_SCOPE = document.body.dataset.storageScope ?? "";

/** Holds the values that `localStorage` has refused. @type {Map<string, string>} */
const fallbackValues = new Map();

/** Returns an empty string if `name` has no value. @param {string} name */
export function readValue(name, scope = PAGE_SCOPE) {
  const key = `tickoff/${scope}/${name}`;
  try {
    return fallbackValues.get(key) ?? localStorage.getItem(key) ?? "";
  } catch {
    return "";
  }
}

/** Deletes the entry if `value` is empty. @param {string} name @param {string} value */
export function writeValue(name, value, scope = PAGE_SCOPE) {
  const key = `tickoff/${scope}/${name}`;
  try {
    if (value) localStorage.setItem(key, value);
    else localStorage.removeItem(key);
    fallbackValues.delete(key);
  } catch {
    fallbackValues.set(key, value);
  }
}
