// Keeps the page current: requests its own URL again, and morphs the result into the document.

import { sendRequest } from "./connection.js";
import { getElement } from "./dom.js";
import { morphElement } from "./morph.js";

/** @type {(() => void)[]} */
const renderListeners = [];
/** @type {Promise<unknown>} */
let updateBarrier = Promise.resolve();

/**
 * Returns a function that runs `callback`, but never concurrently. Any number of calls during a run
 * cause one more run.
 * @param {() => Promise<void>} callback
 */
export function coalesceCalls(callback) {
  let isRunning = false;
  let isRequested = false;
  return async () => {
    isRequested = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isRequested) {
        isRequested = false;
        await callback();
      }
    } finally {
      isRunning = false;
    }
  };
}

/** Calls `listener` now and after each update. @param {() => void} listener */
export function addRenderListener(listener) {
  renderListeners.push(listener);
  listener();
}

/** Defers updates until `promise` is fulfilled. @param {Promise<unknown>} promise */
export function deferUpdates(promise) {
  updateBarrier = promise;
}

export const refreshPage = coalesceCalls(async () => {
  const url = location.href;
  const response = await sendRequest(url);
  await updateBarrier;
  if (!response || url !== location.href) return;
  const nextDocument = new DOMParser().parseFromString(response.text, "text/html");
  const nextPage = nextDocument.getElementById("page");
  if (!nextPage) return;
  document.title = nextDocument.title;
  morphElement(getElement("#page"), nextPage);
  for (const listener of renderListeners) listener();
});
