// Makes a DOM tree equal to a newly rendered one. Unchanged nodes are neither replaced nor moved, so
// they keep their focus, selection and scroll position.
//
// Elements are matched by id, or else by tag, first class and order. An element with `data-managed`
// gets its children from another module.

/** The user or another module sets these attributes. */
const CLIENT_ATTRIBUTES = new Set(["open", "aria-busy"]);

/** @param {Element} current @param {Element} next */
export function morphElement(current, next) {
  morphAttributes(current, next);
  if (!current.matches("textarea, [data-managed]")) morphChildren(current, next);
}

/** @param {Element} current @param {Element} next */
function morphAttributes(current, next) {
  for (const name of new Set([...current.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (CLIENT_ATTRIBUTES.has(name) || value === current.getAttribute(name)) continue;
    if (value === null) current.removeAttribute(name);
    else current.setAttribute(name, value);
  }
}

/** @param {Element} current @param {Element} next */
function morphChildren(current, next) {
  const nextChildren = indexChildren(next);
  const currentChildren = indexChildren(current);
  for (const [key, child] of currentChildren) {
    if (!nextChildren.has(key)) child.remove();
  }
  let cursor = current.firstChild;
  for (const [key, nextChild] of nextChildren) {
    const child = currentChildren.get(key) ?? nextChild;
    if (child === cursor) cursor = child.nextSibling;
    else current.insertBefore(child, cursor);
    if (child !== nextChild) morphNode(child, nextChild);
  }
}

/** @param {Node} current @param {Node} next */
function morphNode(current, next) {
  if (current instanceof Element && next instanceof Element) morphElement(current, next);
  else if (current.nodeValue !== next.nodeValue) current.nodeValue = next.nodeValue;
}

/**
 * Returns the children of `parent` in order, by a key that is stable across renders. A text node
 * is keyed by the node before it, so that a new element does not reorder it.
 * @param {Element} parent
 */
function indexChildren(parent) {
  /** @type {Map<string, ChildNode>} */
  const children = new Map();
  /** @type {Map<string, number>} */
  const counts = new Map();
  let key = "";
  for (const child of parent.childNodes) {
    const kind = child instanceof Element ? getElementKind(child) : `${key}+`;
    const count = counts.get(kind) ?? 0;
    counts.set(kind, count + 1);
    key = `${kind} ${count}`;
    children.set(key, child);
  }
  return children;
}

/** @param {Element} element */
function getElementKind(element) {
  const id = element.getAttribute("id");
  return id ? `${element.nodeName}#${id}` : `${element.nodeName}.${element.classList[0]}`;
}
