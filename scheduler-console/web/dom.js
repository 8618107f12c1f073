// Views describe the page with `h`, and `draw` changes only what differs from last time. Elements
// that stay keep their focus, scroll position and open state. A string is only ever text.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

/**
 * Describes an element, as in `h("a.button", { href }, "Edit")`. The attributes may be left out.
 * A `key` tells siblings apart, and `on…` adds a handler.
 */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const attributes = children[0]?.constructor === Object ? { ...children.shift() } : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return new Description(tag, `${name} ${attributes.key ?? ""}`, attributes, children);
}

class Description {
  constructor(tag, key, attributes, children) {
    Object.assign(this, { tag, key, attributes, children });
  }
}

/**
 * Makes `content` the children of `parent`. `keep` is asked about each element that is to go, and
 * may return it, or another, to stay in its place.
 */
export function draw(parent, content, keep) {
  const focused = document.activeElement;
  const refuge = focused?.parentElement?.closest("section, main");
  drawChildren(parent, [content], keep);
  // When the focused element goes, Tab carries on from nearby and not from the top.
  if (focused && !focused.isConnected && refuge) {
    const target = refuge.isConnected ? refuge : document.querySelector("main");
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
  }
}

function drawChildren(parent, children, keep) {
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const key = drawn.get(node)?.key;
    spare.has(key) ? spare.get(key).push(node) : spare.set(key, [node]);
  }
  const nodes = children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => update(spare.get(child.key)?.pop() ?? create(parent, child), child, keep));
  for (const node of [...spare.values()].flat()) {
    const kept = node instanceof HTMLElement && keep?.(node);
    if (!kept) {
      node.remove();
      continue;
    }
    let next = node.nextSibling;
    while (next && !nodes.includes(next)) next = next.nextSibling;
    nodes.splice(next ? nodes.indexOf(next) : nodes.length, 0, kept);
    if (kept !== node) node.replaceWith(kept);
    if (!drawn.has(kept)) drawn.set(kept, { key: "kept" });
  }

  let place = parent.firstChild;
  for (const node of nodes) {
    // Moving an element would blur it, so its siblings move instead.
    if (node === place || node.contains(document.activeElement)) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function create(parent, { tag }) {
  if (!tag) return document.createTextNode("");
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, description, keep) {
  if (!description.tag) {
    if (node.data !== String(description)) node.data = description;
    return node;
  }
  if (drawn.get(node) === description) return node;
  // A row that was kept is listed again.
  node.removeAttribute("data-unlisted");
  const [before, after] = [drawn.get(node)?.attributes ?? {}, description.attributes];
  drawn.set(node, description);
  // First, since a select's value needs its options.
  drawChildren(node, description.children, keep);
  for (const name in { ...before, ...after }) {
    if (name !== "key" && before[name] !== after[name]) set(node, name, after[name]);
  }
  return node;
}

function set(node, name, value) {
  if (name.startsWith("on")) node[name] = value;
  // The content security policy allows this, though not the attribute.
  else if (name === "style") Object.assign(node.style, value);
  else if (name === "checked" || (name === "value" && node.localName !== "option")) {
    if (node[name] !== value) node[name] = value ?? "";
  } else if (value == null || (value === false && !name.startsWith("aria-"))) {
    node.removeAttribute(name);
  } else node.setAttribute(name, value);
}

const withKey = (parent, key) => [...parent.children].filter((own) => drawn.get(own)?.key === key);

/** The keys that lead from `root` to an element. They find it again once it has been drawn anew. */
export function pathTo(root, element) {
  if (element === root) return [];
  const [parent, key] = [element.parentElement, drawn.get(element)?.key];
  return [...pathTo(root, parent), [key, withKey(parent, key).indexOf(element)]];
}

export const findByPath = (root, path) =>
  path.reduce((parent, [key, index]) => parent && withKey(parent, key)[index], root);
