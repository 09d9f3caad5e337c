// Typed access to the elements that the templates define.

/**
 * Returns the first match of `selector` under `root`. Throws if there is none.
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} [root]
 */
export function getElement(selector, root = document) {
  const element = root.querySelector(selector);
  if (!element) throw new Error(`no element matches ${selector}`);
  return /** @type {T} */ (element);
}

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} [root]
 */
export function findElements(selector, root = document) {
  return /** @type {T[]} */ ([...root.querySelectorAll(selector)]);
}

/** Returns a copy of the element in the `<template>` that matches `selector`. @param {string} selector */
export function cloneTemplate(selector) {
  const template = /** @type {HTMLTemplateElement} */ (getElement(selector));
  return /** @type {HTMLElement} */ (document.importNode(getElement("*", template.content), true));
}

/**
 * Calls `listener` for each event inside an element that matches `selector`, including elements
 * that an update adds later.
 * @template {keyof DocumentEventMap} K
 * @template {Element} [T=HTMLElement]
 * @param {K} type
 * @param {string} selector
 * @param {(element: T, event: DocumentEventMap[K]) => void} listener
 */
export function delegateEvent(type, selector, listener) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element) listener(/** @type {T} */ (element), event);
  });
}
