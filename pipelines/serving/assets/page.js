// The shop's text reaches the page only as text nodes and attribute values, never as markup.

const REASONS = 3;
const byId = (id) => document.getElementById(id);
const state = { key: null, version: null, users: [], context: [], filters: [], view: null, turn: 0 };

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const span = (className, ...children) => element("span", { className }, ...children);
const button = (className, title, onclick, ...children) =>
  element("button", { type: "button", className, title, onclick }, ...children);
const options = (values) => values.map((value) => new Option(value, value));

function report(problem) {
  byId("problem").textContent = problem;
  byId("problem").hidden = !problem;
}

function lock(locked) {
  byId("lock").hidden = !locked;
  document.querySelector("main").hidden = locked || !state.view;
}

const reach = (path, request) =>
  fetch(path, request).catch(() => Promise.reject(new Error("The service does not answer. Is it still running?")));

async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  if (state.key) headers.Authorization = `Bearer ${state.key}`;
  const response = await reach(`page/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  if (response.status === 401) {
    lock(true);
    throw new Error("That is not the key.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function request() {
  const where = new Map();
  for (const [name, value] of state.filters) where.set(name, [...(where.get(name) ?? []), value]);
  return {
    user: byId("user").value.trim() || null,
    context: state.context.map((item) => item.id),
    where: Object.fromEntries(where),
    exclude_seen: byId("unseen").checked,
  };
}

async function refresh() {
  const turn = ++state.turn;
  const asked = request();
  showChoices();
  const view = { ...(await post("view", asked)), user: asked.user };
  if (turn !== state.turn) return; // a later request overtook this one
  const count = (number) => number.toLocaleString("en");
  byId("summary").textContent = `${count(view.users)} users · ${count(view.items)} items · version ${view.version}`;
  const content = (shown) => JSON.stringify([shown?.list, shown?.history, shown?.user]);
  if (content(view) !== content(state.view)) show(view, state.view?.user === view.user ? state.view.list : null);
  state.view = view;
  report("");
  lock(false);
}

const placeOf = (list, entry) => list.findIndex((other) => JSON.stringify(other) === JSON.stringify(entry));

function toggle(list, entry) {
  const place = placeOf(list, entry);
  if (place < 0) list.push(entry);
  else list.splice(place, 1);
  return refresh();
}

function addToContext({ id, name }) {
  state.context = [...state.context.filter((item) => item.id !== id), { id, name }];
  return refresh();
}

function showChoices() {
  const chip = (list, entry, text) => button("chip chosen", "Remove", () => toggle(list, entry), text);
  byId("context").replaceChildren(...state.context.map((item) => chip(state.context, item, item.name)));
  byId("filters").replaceChildren(...state.filters.map((pair) => chip(state.filters, pair, pair.join(": "))));
}

// An attribute may hold several values.
const pairs = (item) => item.attributes.flatMap(([name, values]) => [values].flat().map((value) => [name, value]));

function itemLine(item, note, onclick) {
  const line = button("line", "Add to the context", onclick, span("name", item.name), span("note", note));
  return element("li", {}, line);
}

function movement(item, place, before) {
  const moved = before ? before.findIndex((other) => other.id === item.id) - place : 0;
  if (moved === 0) return "";
  if (moved + place < 0) return span("move up", "new");
  return moved > 0 ? span("move up", `▲ ${moved}`) : span("move", `▼ ${-moved}`);
}

function reason([name, value], largest) {
  const bar = span(value < 0 ? "bar against" : "bar");
  bar.style.width = `${(100 * Math.abs(value)) / largest}%`;
  const signed = `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;
  return element("div", { className: "reason" }, span("number", signed), span("track", bar), span("why", name));
}

function listEntry(item, place, before, largest) {
  const reasons = item.reasons.filter(([, value]) => Math.abs(value) >= 0.005);
  reasons.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const chips = pairs(item).map((pair) =>
    button("chip", `Filter by ${pair[0]}`, () => toggle(state.filters, pair), pair[1]));
  const details = `${item.name === item.id ? "" : `${item.id} · `}score ${item.score.toFixed(2)}`;
  return element("li", {},
    span("place", String(place + 1), movement(item, place, before)),
    element("div", {}, span("name", item.name), span("note", details), element("div", { className: "chips" }, ...chips)),
    element("div", { className: "reasons" }, ...reasons.slice(0, REASONS).map((part) => reason(part, largest))),
    button("add", "Add to the context", () => addToContext(item), "+ Context"));
}

function show(view, before) {
  const stranger = view.user ? `${view.user} is unknown: a guest's list` : "For a guest";
  byId("title").textContent = view.guest ? stranger : `For ${view.user}`;
  const largest = Math.max(...view.list.flatMap((item) => item.reasons.map(([, value]) => Math.abs(value))));
  byId("list").replaceChildren(...view.list.map((item, place) => listEntry(item, place, before, largest)));
  byId("history").replaceChildren(...view.history.map((item) => itemLine(item, item.day, () => addToContext(item))));
  byId("empty").hidden = view.list.length > 0;
  byId("no-history").hidden = view.history.length > 0;
  suggestValues(view);
}

function suggestValues(view) {
  const known = [...view.list, ...view.history].flatMap(pairs);
  const values = known.filter(([name]) => name === byId("attribute").value).map(([, value]) => value);
  byId("values").replaceChildren(...options([...new Set(values)]));
}

async function find() {
  const text = byId("find").value.trim();
  const found = text ? await post("find", { text }) : [];
  if (text !== byId("find").value.trim()) return;
  const choose = (item) => {
    byId("find").value = "";
    byId("found").replaceChildren();
    return addToContext(item);
  };
  const lines = found.map((item) => itemLine(item, item.id, () => choose(item)));
  if (text && !found.length) lines.push(element("li", { className: "hint" }, "No such item."));
  byId("found").replaceChildren(...lines);
}

function visit(user) {
  byId("user").value = user;
  return refresh();
}

async function start() {
  const { users, attributes } = await post("start");
  state.users = users;
  byId("users").replaceChildren(...options(users));
  byId("attribute").replaceChildren(...options(attributes));
  byId("by-attribute").hidden = !attributes.length;
  await visit(users[0] ?? "");
}

// The page follows the store, so a new commit shows without a reload.
async function follow() {
  try {
    const { version } = await (await reach("healthz")).json();
    if (version === null) report("Waiting for the store to be loaded…");
    else if (version !== state.version && byId("lock").hidden) await (state.view ? refresh() : start());
    state.version = version;
  } catch (error) {
    report(error.message);
    state.version = null;
  }
  setTimeout(follow, 1000);
}

let typing;
addEventListener("submit", (event) => event.preventDefault());
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  report(event.reason.message);
});
byId("lock").onsubmit = () => {
  state.key = byId("key").value.trim();
  return start();
};
byId("filter").onsubmit = () => {
  const pair = [byId("attribute").value, byId("value").value];
  byId("value").value = "";
  if (placeOf(state.filters, pair) < 0) return toggle(state.filters, pair);
};
byId("finder").onsubmit = async () => {
  clearTimeout(typing);
  await find();
  byId("found").querySelector("button")?.click();
};
byId("find").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(find, 200);
};
byId("user").onchange = byId("unseen").onchange = refresh;
byId("attribute").onchange = () => suggestValues(state.view);
byId("guest").onclick = () => visit("");
byId("random").onclick = () => visit(state.users[Math.floor(Math.random() * state.users.length)] ?? "");

lock(document.body.dataset.locked === "true");
follow();
