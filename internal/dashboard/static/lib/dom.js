// Views build fresh elements, and patch brings the page into line with them. Elements that stay are kept, and so are
// the focus, typed text, scrolling and open <details>.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

const EVENTS = ["onclick", "oninput", "onchange", "onsubmit"];

/**
 * Makes an HTML element. An attribute that is false or undefined is left out, and a function handles one of EVENTS.
 * "data-key" identifies the element among siblings that come, go or move.
 * @param {string} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * As h, for SVG.
 * @param {string} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      Reflect.set(element, name, value);
    } else if (value !== false && value !== undefined) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodesOf(children));
  return element;
}

/**
 * An absent child becomes empty text, so that its siblings keep their places.
 * @param {Child} child @returns {Node[]}
 */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  return [child instanceof Node ? child : document.createTextNode(child || "")];
}

/**
 * Makes an element's content equal to the given one.
 * @param {Element} parent @param {Child} content
 */
export function patch(parent, content) {
  const focused = document.activeElement;
  patchChildren(parent, nodesOf(content));
  // An element that was moved has lost the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/** @param {Element} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  const present = [...parent.childNodes];
  const unclaimed = new Map(present.map((node, place) => [keyOf(node) ?? place, node]));
  const result = wanted.map((node, place) => {
    const identity = keyOf(node) ?? place;
    const twin = unclaimed.get(identity);
    if (twin?.nodeName !== node.nodeName) return node;
    unclaimed.delete(identity);
    patchNode(twin, node);
    return twin;
  });
  const kept = new Set(result);
  for (const node of present) {
    if (!kept.has(node)) node.remove();
  }
  let next = parent.firstChild;
  for (const node of result) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node @param {Node} wanted */
function patchNode(node, wanted) {
  if (!(node instanceof Element && wanted instanceof Element)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  // Once a <details> is on the page, it is the user who opens and closes it.
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name !== "open" && node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of EVENTS) Reflect.set(node, name, Reflect.get(wanted, name));
  patchChildren(node, [...wanted.childNodes]);
}

/**
 * The value of the field that an event came from.
 * @param {Event} event
 */
export function fieldValue(event) {
  return /** @type {HTMLInputElement} */ (event.target).value;
}

/**
 * Handles a form's submission in place of the browser.
 * @param {(fields: FormData) => unknown} handle
 */
export function submitted(handle) {
  return (/** @type {Event} */ event) => {
    event.preventDefault();
    handle(new FormData(/** @type {HTMLFormElement} */ (event.target)));
  };
}
