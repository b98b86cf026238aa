// Keeps the address, the service and the screen in step.

import { addressOf, viewOf } from "./address.js";
import { countAgain, keepCounting } from "./counts.js";
import { byId, count, counted, patch } from "./dom.js";
import { showHealth, showSilence } from "./health.js";
import { picker } from "./picker.js";
import { chooseSales, showResults } from "./results.js";
import { copySettings, offerColumns, propose, showRules, startRules } from "./rules.js";
import { post, ServiceError, useKey } from "./service.js";
import { showPreview } from "./shelves.js";

const FOLLOW_MS = 1000;
const HISTORY = 30;
const DOUBLE_TAP = { ms: 350, px: 8 };

// `wanted` runs ahead of `view`, which is on the screen, while its answer is on the way.
const state = { wanted: null, view: null, shown: null, users: [], history: HISTORY, turn: 0, served: null };

function report(problem) {
  patch(byId("problem-text"), problem);
  byId("problem").hidden = !problem;
}

function lock(locked) {
  byId("lock").hidden = !locked;
  byId("app").hidden = byId("tabs").hidden = locked || !state.view;
  if (locked) byId("key").focus();
}

function fail(error) {
  if (error.status === 401) lock(true);
  report(error.message);
}

function ask(view) {
  if (view.page === "results") return post("results");
  return post("view", { ...view, shelves: view.shelves[view.page] ?? null, history: state.history });
}

// A view that the service refuses changes nothing.
async function show(view) {
  const turn = ++state.turn;
  state.wanted = view;
  try {
    const shown = await ask(view);
    if (turn === state.turn) draw({ ...view, drafts: shown.drafts ?? view.drafts, edits: [] }, shown);
  } catch (error) {
    if (turn === state.turn) state.wanted = state.view;
    throw error;
  }
}

function draw(view, shown) {
  const before = state.view;
  Object.assign(state, { view, wanted: view, shown });
  const address = addressOf(view);
  const isNewStep = before && addressOf(before) === location.hash;
  if (address !== location.hash) history[isNewStep ? "pushState" : "replaceState"](null, "", address);
  if (view.user !== before?.user) byId("user").value = view.user ?? "";
  for (const tab of byId("tabs").children) {
    tab.href = addressOf({ ...view, page: tab.dataset.page });
    Object.assign(tab.dataset, { action: "go", value: JSON.stringify({ page: tab.dataset.page }) });
    tab.ariaCurrent = tab.dataset.page === view.page ? "page" : null;
  }
  byId("in-cart").textContent = view.cart.length || "";
  byId("find").placeholder = byId("find").ariaLabel = view.page === "product" ? "Find an item to open" : "Find an item to put in the cart";
  byId("app").dataset.page = view.page;
  if (view.page === "results") {
    showResults(shown, before?.page !== "results");
  } else {
    showPreview(view, shown);
    showRules(shown);
  }
  lock(false);
  if (view.page !== before?.page || view.item !== before.item) scrollTo(0, 0);
}

// After a failure, the address and the controls go back to what is on the screen.
function restore(error) {
  if (state.view && state.wanted === state.view) {
    history.replaceState(null, "", addressOf(state.view));
    byId("user").value = state.view.user ?? "";
    if (state.view.page !== "results") showRules(state.shown);
  }
  throw error;
}

async function change(changes) {
  report("");
  if ("user" in changes) state.history = HISTORY;
  byId("main").ariaBusy = "true";
  await show({ ...state.wanted, ...changes }).catch(restore).finally(() => (byId("main").ariaBusy = null));
}

const edit = (one) => change({ edits: [...state.wanted.edits, one] });

async function open(view) {
  try {
    await show(view);
  } catch (error) {
    if (error.status !== 422) throw error;
    await show({ ...view, drafts: {}, shelves: {}, arms: {} });
    report(`The changes in this address were left out. ${error.message}`);
  }
}

async function load() {
  const { users, columns, counts } = await post("start");
  state.users = users;
  offerColumns(columns);
  byId("summary").textContent = `${counted(counts.users, "shopper")} · ${counted(counts.items, "item")} · version ${counts.version}`;
  if (state.wanted) return open(state.wanted);
  return open({ ...viewOf(location.hash), ...(!location.hash && { user: users[0] ?? null }) });
}

// New commits, changed shelves and the service's health show without a reload.
async function refresh() {
  const { health, served } = await post("served");
  showHealth(health);
  if (health.version !== null && JSON.stringify(served) !== state.served) {
    await load();
    state.served = JSON.stringify(served);
  }
  if (state.view?.page === "results") keepCounting();
}

async function follow() {
  if (byId("lock").hidden && !document.hidden) {
    await refresh().catch((error) => (error.status === 401 ? fail(error) : showSilence(error)));
  }
  setTimeout(follow, FOLLOW_MS);
}

const without = (list, entry) => list.filter((each) => each !== entry);

function visit(user) {
  byId("user").value = user ?? "";
  return change({ user });
}

const actions = {
  go: (json) => change(JSON.parse(json)),
  cart: (item) => change({ cart: [...without(state.wanted.cart, item), item] }),
  uncart: (item) => change({ cart: without(state.wanted.cart, item) }),
  edit: (json) => edit(JSON.parse(json)),
  undo: () => change({ drafts: {}, edits: [] }),
  guest: () => visit(null),
  another: () => visit(state.users[(state.users.indexOf(state.wanted.user) + 1) % state.users.length] ?? null),
  propose: (json) => propose(...JSON.parse(json)),
  arm: (json) => change({ arms: { ...state.wanted.arms, ...Object.fromEntries([JSON.parse(json)]) } }),
  copy: copySettings,
  count: countAgain,
  sales: chooseSales,
  dismiss: () => report(""),
  async more() {
    const known = state.shown.history.length;
    state.history *= 4;
    await change({});
    byId("history").querySelectorAll("li a")[known]?.focus();
  },
  shelf(name) {
    const { page, shelves } = state.wanted;
    const names = shelves[page] ?? state.shown.shelves.map((shelf) => shelf.name);
    return change({ shelves: { ...shelves, [page]: names.includes(name) ? without(names, name) : [...names, name] } });
  },
  skip(target) {
    if (target === "try") byId("try").open = true;
    (byId(target).querySelector(".card a, summary") ?? byId(target)).focus();
  },
};

// The first click of two moves the shelves, so the second would land on something else.
let tapped = null;
function isSecondClick(event) {
  const last = tapped;
  tapped = event;
  const near = last && Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < DOUBLE_TAP.px;
  return event.detail > 1 || (event.pointerType === "touch" && near && event.timeStamp - last.timeStamp < DOUBLE_TAP.ms);
}

addEventListener("click", (event) => {
  if (isSecondClick(event) && event.target.closest("#preview, #history")) return event.preventDefault();
  const { action, value } = event.target.closest("[data-action]")?.dataset ?? {};
  if (action === "go") {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // the link opens elsewhere
    event.preventDefault(); // it would lack a change whose answer is still on the way
  }
  return actions[action]?.(value);
});
addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", () => state.view && (report(""), open(viewOf(location.hash)).catch(restore)));
addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof ServiceError)) return report("Something went wrong in this page. Reload it.");
  event.preventDefault();
  fail(event.reason);
});

byId("unlock").onsubmit = async () => {
  useKey(byId("key").value.trim());
  report("");
  state.served = null;
  await refresh();
  lock(false);
};
byId("shopper").onsubmit = byId("user").onchange = () => {
  const user = byId("user").value.trim() || null;
  if (user !== state.wanted.user) return change({ user });
};

const narrow = matchMedia("(max-width: 900px)");
narrow.onchange = () => (byId("try").open = !narrow.matches);
narrow.onchange();

startRules(async (one) => {
  await edit(one);
  if (narrow.matches) byId("main").scrollIntoView();
});
picker(byId("find"), {
  strict: true,
  async search(typed) {
    if (!typed) return { options: [] };
    const { found, total } = await post("find", { text: typed });
    const options = found.map(({ id, name, note }) => ({ value: id, label: name, note: note || id }));
    return { options, footer: total ? total > found.length && `The best sellers of ${count(total)} matches.` : "No item has these words in its name or id." };
  },
  choose(item) {
    byId("find").value = "";
    return state.wanted.page === "product" ? change({ item }) : actions.cart(item);
  },
});

lock(document.body.dataset.locked === "true");
follow();
