// Shows the end of a transcript in `#transcript`, appends new entries, and loads earlier ones on
// request. Entries that are shown are never replaced.

import { sendRequest } from "./connection.js";
import { cloneTemplate, delegateEvent, getElement } from "./dom.js";
import { showToast } from "./feedback.js";
import { addRenderListener, coalesceCalls } from "./updates.js";

/** @typedef {{text: string, start: number, end: number}} Chunk `start` and `end` are byte offsets. */

/** An entry starts with a time and a label of at least 8 characters. Its other lines are indented. */
const ENTRY_START = /^(?=\d\d:\d\d:\d\d )/m;
const ENTRY_HEADER = /^(\d\d:\d\d:\d\d) (.{8}\S*) /;
const ENTRY_INDENT = /^ {18}/gm;
/** The view follows new entries if it is at most this far from the end. */
const FOLLOW_DISTANCE_PX = 40;

/** The byte range that each container shows. @type {WeakMap<Element, {start: number, end: number}>} */
const loadedRanges = new WeakMap();

/** @param {HTMLElement} container @param {string} query @returns {Promise<Chunk | null>} */
async function fetchChunk(container, query) {
  const response = await sendRequest(`${container.dataset.url}${query}`);
  if (response && !response.isOk) showToast(response.text, true);
  return response?.isOk ? JSON.parse(response.text) : null;
}

/** @param {string} text */
function createEntries(text) {
  const entries = document.createDocumentFragment();
  for (const source of text.split(ENTRY_START).filter(Boolean)) {
    const [header = "", time = "", label = ""] = ENTRY_HEADER.exec(source) ?? [];
    const entry = cloneTemplate("#entry-template");
    entry.dataset.label = label.trim();
    getElement("time", entry).textContent = time;
    getElement("strong", entry).textContent = label.trim();
    getElement("pre", entry).textContent = source.slice(header.length).replace(ENTRY_INDENT, "").trimEnd();
    entries.append(entry);
  }
  return entries;
}

const loadNewEntries = coalesceCalls(async () => {
  const container = document.getElementById("transcript");
  if (!container) return;
  const range = loadedRanges.get(container);
  const chunk = await fetchChunk(container, range ? `?after=${range.end}` : "");
  if (chunk && range && chunk.start !== range.end) {
    // The transcript has reached its size limit and was compacted, so the offsets have changed.
    loadedRanges.delete(container);
    getElement(".entries", container).replaceChildren();
    loadNewEntries();
    return;
  }
  if (!chunk?.text) return;
  const isAtEnd = container.scrollHeight - container.scrollTop - container.clientHeight <= FOLLOW_DISTANCE_PX;
  getElement(".entries", container).append(createEntries(chunk.text));
  if (range) {
    range.end = chunk.end;
  } else {
    loadedRanges.set(container, chunk);
    getElement("#load-earlier").hidden = chunk.start === 0;
  }
  if (isAtEnd && getSelection()?.isCollapsed !== false) container.scrollTop = container.scrollHeight;
  // A chunk has a maximum size, so more text can follow.
  loadNewEntries();
});

const loadEarlierEntries = coalesceCalls(async () => {
  const container = getElement("#transcript");
  const range = loadedRanges.get(container);
  const chunk = range?.start && (await fetchChunk(container, `?before=${range.start}`));
  if (!chunk) return;
  const distanceFromEnd = container.scrollHeight - container.scrollTop;
  getElement(".entries", container).prepend(createEntries(chunk.text));
  range.start = chunk.start;
  getElement("#load-earlier").hidden = chunk.start === 0;
  container.scrollTop = container.scrollHeight - distanceFromEnd;
  container.focus({ preventScroll: true });
});

export function initTranscript() {
  delegateEvent("click", "#load-earlier", loadEarlierEntries);
  addRenderListener(loadNewEntries);
}
