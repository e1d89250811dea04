// Builds the page. Strings only ever become text nodes, so no name can be markup.

/** For each element that `h` made: what identifies it among its siblings, and its properties. */
const made = new WeakMap();

/**
 * h("td.number", {title: "…"}, child, …). Properties are optional; empty children are skipped.
 * The property `key` tells an element from siblings with the same selector.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const given = rest[0]?.constructor === Object ? rest.shift() : {};
  const { key = "", class: more, ...properties } = given;
  if (more || classes.length) properties.className = [...classes, more ?? ""].join(" ").trim();
  const element = fill(document.createElement(tag || "div"), rest);
  made.set(element, { identity: `${selector} ${key}`, names: Object.keys(properties) });
  return Object.assign(element, properties);
}

/** Puts these very nodes into `element`. It is for parts that live on, such as plots. */
export function fill(element, ...children) {
  const nodes = asNodes(children);
  const held = element.childNodes;
  const isSame = nodes.length === held.length && nodes.every((node, at) => node === held[at]);
  if (!isSame) element.replaceChildren(...nodes);
  return element;
}

/**
 * Makes the content of `element` look like `children`, which are new. What is there already is
 * updated in place, and so keeps its focus, scroll position, selection and any click under way.
 */
export function redraw(element, ...children) {
  const focused = document.activeElement;
  updateChildren(element, asNodes(children));
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true }); // it was moved
}

function updateChildren(parent, wanted) {
  const identity = (node) => made.get(node)?.identity ?? node.nodeName;
  const unused = Map.groupBy(parent.childNodes, identity);
  const nodes = wanted.map((node) => updated(unused.get(identity(node))?.shift(), node));
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  nodes.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

function updated(old, wanted) {
  if (!made.has(old)) return old?.isEqualNode(wanted) ? old : wanted;
  const names = new Set([...made.get(old).names, ...made.get(wanted).names]);
  const values = [...names].map((name) => [name, propertyOf(wanted, name)]);
  updateChildren(old, [...wanted.childNodes]);
  for (const [name, value] of values) if (propertyOf(old, name) !== value) old[name] = value;
  made.set(old, made.get(wanted));
  return old;
}

function propertyOf(element, name) {
  return name === "style" ? element.style.cssText : element[name];
}

function asNodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

/** each("td", ["a", "b"]) makes an element for each content. */
export function each(selector, contents) {
  return contents.map((content) => h(selector, content));
}

export function table(header, rows, selector = "table") {
  return h(selector, h("thead", h("tr", each("th", header))), h("tbody", rows));
}
