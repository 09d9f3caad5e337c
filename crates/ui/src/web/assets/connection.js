// The connection to `tickoff web`: requests, the event stream and the disconnected state.

import { getElement } from "./dom.js";

/** The server sends a heartbeat every 2 s. */
const HEARTBEAT_TIMEOUT_MS = 6000;
const RECONNECT_DELAY_MS = 2000;

export const baseUrl = document.body.dataset.baseUrl ?? "";

/** @param {boolean} isConnected */
function setConnected(isConnected) {
  getElement("#disconnected").hidden = isConnected;
  document.body.classList.toggle("is-disconnected", !isConnected);
}

/**
 * Returns the response to a request, or `null` if the server is unreachable or has another token.
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<{isOk: boolean, headers: Headers, text: string} | null>}
 */
export async function sendRequest(url, options) {
  try {
    const response = await fetch(url, options);
    if (response.status !== 403) return { isOk: response.ok, headers: response.headers, text: await response.text() };
  } catch {
    // A network error is shown as the disconnected state.
  }
  setConnected(false);
  return null;
}

/**
 * Calls `listener` after each change of the run, and after each reconnection. A hidden tab has no
 * stream, because browsers allow only six connections to one server.
 * @param {() => void} listener
 */
export function subscribeToUpdates(listener) {
  /** @type {EventSource | undefined} */
  let source;
  let timer = 0;

  /** @param {() => void} callback @param {number} delayMs */
  function restartTimer(callback, delayMs) {
    clearTimeout(timer);
    timer = setTimeout(callback, delayMs);
  }
  function closeStream() {
    clearTimeout(timer);
    source?.close();
  }
  function handleFailure() {
    closeStream();
    setConnected(false);
    restartTimer(openStream, RECONNECT_DELAY_MS);
  }
  /** @param {Event} event */
  function handleEvent(event) {
    const wasDisconnected = !getElement("#disconnected").hidden;
    setConnected(true);
    restartTimer(handleFailure, HEARTBEAT_TIMEOUT_MS);
    if (event.type === "update" || wasDisconnected) listener();
  }
  function openStream() {
    closeStream();
    if (document.hidden) return;
    source = new EventSource(`${baseUrl}events`);
    source.addEventListener("update", handleEvent);
    source.addEventListener("heartbeat", handleEvent);
    source.addEventListener("error", handleFailure);
    restartTimer(handleFailure, HEARTBEAT_TIMEOUT_MS);
  }

  document.addEventListener("visibilitychange", openStream);
  window.addEventListener("pageshow", (event) => event.persisted && openStream());
  window.addEventListener("pagehide", closeStream);
  openStream();
}
