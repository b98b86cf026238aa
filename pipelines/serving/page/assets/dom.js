// The shop's text reaches the page only as text nodes and attribute values, never as markup.

export const byId = (id) => document.getElementById(id);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const spoken = (column) => column.replaceAll("_", " ");
export const decimal = (number, digits = 2, signDisplay = "auto") =>
  number.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay }).replace("-", "−");
const DATES = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });
export const shortDate = (day, lastDay = day) => DATES.formatRange(new Date(day), new Date(lastDay));
export const clock = (date) => date.toLocaleTimeString("en-GB", { timeZoneName: "short" });

const SVG_TAGS = ["svg", "rect", "title"];
const given = (value) => value !== null && value !== undefined && value !== false;

// `element("li.card", { key: "p7" }, ...)`. A key lets `patch` recognise the element later.
export function element(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (given(value)) node.setAttribute(name === "key" ? "data-key" : name, value);
  }
  node.append(...children.flat().filter(given));
  return node;
}

export const text = (selector, ...children) => element(selector, {}, ...children);

// The page's one click handler calls `action` with `value`.
export const button = (classes, action, value, label, attributes = {}) =>
  element(`button.${classes}`, { type: "button", "data-action": action, "data-value": value, ...attributes }, label);

// Gives `parent` these children, and keeps the nodes that it has, so that focus and scrolling stay.
export function patch(parent, ...children) {
  const focused = document.activeElement;
  const list = parent.contains(focused) ? focused.closest("ol, ul") : null;
  const row = list && [...list.children].findIndex((child) => child.contains(focused));
  reconcile(parent, [...text("div", ...children).childNodes]);
  if (document.activeElement === focused) return;
  // A node loses focus when it moves. If it has left, its successor takes over.
  const successor = list?.children[Math.min(row, list.children.length - 1)]?.querySelector("a, button");
  (focused.isConnected ? focused : (successor ?? byId("main"))).focus({ preventScroll: true });
}

function reconcile(parent, wanted) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = new Map();
  for (const node of parent.childNodes) spare.set(identity(node), [...(spare.get(identity(node)) ?? []), node]);
  const nodes = wanted.map((fresh) => update(spare.get(identity(fresh))?.shift(), fresh));
  for (const left of [...spare.values()].flat()) left.remove();
  nodes.forEach((node, place) => {
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
  });
}

function update(node, fresh) {
  if (!node || node.isEqualNode(fresh)) return node ?? fresh;
  if (node.nodeType === Node.TEXT_NODE) return Object.assign(node, { data: fresh.data });
  if (node.open) fresh.open = true; // what the reader has unfolded stays so
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
  reconcile(node, [...fresh.childNodes]);
  return node;
}
