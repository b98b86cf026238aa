// A preview: the item or the cart, the shelves, and the shopper's history.

import { addressOf } from "./address.js";
import { button, byId, count, counted, element, patch, spoken, text } from "./dom.js";

const KINDS = {
  recommend: "Chosen for this shopper",
  similar: "What goes with it",
  alternatives: "What could take its place",
  trending: "What is selling now",
  newest: "The latest arrivals",
};
const DETAILS = 2; // attributes on a card, beside the columns that rules name

function link(view, item) {
  const changes = { page: "product", item: item.id };
  const href = addressOf({ ...view, ...changes });
  return element("a.name", { href, "data-action": "go", "data-value": JSON.stringify(changes) }, item.name);
}

function cartButton(view, item, classes = "add") {
  const held = view.cart.includes(item.id);
  const attributes = { "aria-label": `${held ? "Remove from" : "Add to"} the cart: ${item.name}` };
  return button(classes, held ? "uncart" : "cart", item.id, held ? "− Cart" : "+ Cart", attributes);
}

function movement(item, place, before) {
  const was = before.indexOf(item.id);
  if (!before.length || was === place) return null;
  if (was < 0) return element("span.move.up", { title: "It was not on this shelf" }, "▲ in");
  const title = `It was number ${was + 1}`;
  return element(`span.move.${was > place ? "up" : "down"}`, { title }, `${was > place ? "▲" : "▼"} ${Math.abs(was - place)}`);
}

const isPrice = (column) => /^price$/i.test(column);

function price(item) {
  const value = item.values.find(([column]) => isPrice(column))?.[1];
  const amount = Number(value).toLocaleString("en", { minimumFractionDigits: 2 });
  return value && element("b.price", { title: "Price" }, Number.isFinite(Number(value)) ? amount : value);
}

function details(shown, shelf, item) {
  const named = shelf.rules.flatMap(({ columns }) => columns);
  const first = shown.attributes.slice(0, DETAILS);
  const parts = item.values.filter(([column]) => !isPrice(column) && [...first, ...named].includes(column));
  const labelled = parts.map(([column, value]) => (/\p{L}/u.test(value) ? value : `${spoken(column)} ${value}`));
  return [...new Set(labelled)].join(" · ");
}

function card(view, shown, shelf, item, place) {
  const times = Number((item.times ?? 1).toPrecision(3));
  return element("li.card", { key: item.id },
    text("div.marks", text("span.place", String(place + 1)), movement(item, place, shelf.before),
      times !== 1 && text("span.boosted", `${times > 1 ? "boosted" : "buried"} ×${times}`)),
    link(view, item),
    text("p.details", details(shown, shelf, item)),
    item.fields.map(([column, value]) => text("p.field", `${spoken(column)}: ${[value ?? "none"].flat().join(", ")}`)),
    text("div.reasons", (item.reasons ?? []).map((reason) => text("p.why", reason))),
    text("div.foot", price(item), item.name !== item.id && text("span.note", item.id), cartButton(view, item)));
}

function whyEmpty(view, shelf) {
  const started = view.page === "product" ? view.item : view.cart.length;
  if (shelf.holdout) return "This arm is the holdout: the shop shows what it had before.";
  if (!started && ["similar", "alternatives"].includes(shelf.kind)) return "This shelf starts from an item. Find one above.";
  if (shelf.only_bought && shelf.unseen) return "This shelf lists what they have bought, so none of it is new to them.";
  if (shelf.only_bought) return "Nothing that this shopper has bought is left for this shelf.";
  return "No item passes this shelf's rules.";
}

function arms({ name, arms: names, own, shown }) {
  const arm = (each) => button("chip", "arm", JSON.stringify([name, each]), each === own ? `${each} (theirs)` : each,
    { "aria-pressed": String(each === shown) });
  return text("div.arms", text("span.note", `Experiment ${name}`), names.map(arm));
}

function ruleChip(shelf, { label, live, fixed, items, idle_on: idleOn }) {
  const notes = [
    items !== null && counted(items, "item"),
    !live && "not live",
    fixed && "set by this arm",
    idleOn && `not in force on ${idleOn}, the log's latest day`,
  ].filter(Boolean);
  const content = [text("span.label", label), notes.length > 0 && text("span.note", notes.join(" · "))];
  const looks = `chip${live ? "" : ".draft"}${items === 0 || idleOn ? ".wrong" : ""}`;
  const removal = JSON.stringify({ action: "remove", shelves: [shelf.name], label });
  return element("li", { key: label },
    fixed ? text(`span.${looks}`, ...content) : button(`${looks}.removable`, "edit", removal, content, { title: "Remove this rule" }));
}

function shelfSection(view, shown, shelf) {
  const forGuest = shown.guest && shelf.kind === "recommend" && "Chosen for a guest";
  const purpose = shelf.only_bought ? "What they have bought before" : forGuest || KINDS[shelf.kind];
  return element("section.shelf", { key: shelf.name, "aria-label": shelf.name },
    text("div.heading", text("h2", purpose ?? shelf.kind),
      text("span.note", `${shelf.sample ? "sample shelf" : "shelf"} “${shelf.name}”`), shelf.experiment && arms(shelf.experiment)),
    element("ul.chips.rules", { "aria-label": `Rules of ${shelf.name}` }, shelf.rules.map((rule) => ruleChip(shelf, rule))),
    shelf.overruled && text("p.warning", "This arm has a rule of its own in place of one that you changed, and keeps its own."),
    !shelf.items.length && text("p.empty", whyEmpty(view, shelf)),
    text("ol.cards", shelf.items.map((item, place) => card(view, shown, shelf, item, place))));
}

function product(view, { item }) {
  if (!item) return text("p.empty", "Find an item above, or open one below, to see its page.");
  const value = (pair) => text("li", button("chip", "propose", JSON.stringify(pair),
    [text("span.note", spoken(pair[0])), pair[1]], { title: "Make a rule for this" }));
  return element("section.subject", { id: "product" },
    text("div.heading", text("h2", item.name), text("span.note", [item.id, item.note].filter(Boolean).join(" · ")),
      cartButton(view, item, "add.primary")),
    text("ul.chips", item.values.map(value)));
}

function cart(view, shown) {
  if (!shown.cart.length) return view.page === "cart" && text("p.empty", "The cart is empty. Find an item above to fill it.");
  const chip = (item) => element("li", { key: item.id },
    button("chip.draft.removable", "uncart", item.id, [item.name, item.note && text("span.note", item.note)], { title: "Remove from the cart" }));
  return element("section.strip", { id: "cart" }, text("h2", "In the cart"), text("ul.chips", shown.cart.map(chip)));
}

function history(view, shown) {
  const line = (item) => element("li", { key: item.id }, link(view, item),
    text("span.note", [item.type, item.times > 1 && `${count(item.times)}×`, item.day].filter(Boolean).join(" · ")));
  const cut = shown.history.length < shown.remembered;
  const whole = cut ? `The latest ${shown.history.length} of ${counted(shown.remembered, "item")}.` : `${counted(shown.remembered, "item")}, the latest first.`;
  return [
    text("h2", view.user && !shown.guest ? `History of ${view.user}` : "History"),
    text("p.note", shown.remembered ? whole : "This shopper has none."),
    text("ol", shown.history.map(line)),
    cut && button("more", "more", null, "Show more"),
  ];
}

function comparison({ compared, cart, shelves }) {
  const without = compared === "rules" ? "without your changes" : `without ${cart.at(-1).name} in the cart`;
  if (shelves.every(({ items, before }) => String(items.map(({ id }) => id)) === String(before))) {
    return `These lists are the same ${without}.`;
  }
  return shelves.some(({ before }) => before.length) && `Arrows compare with the same page ${without}.`;
}

export function showPreview(view, shown) {
  const names = shown.shelves.map(({ name }) => name);
  patch(byId("preview"),
    view.user && shown.guest && element("p.empty", { id: "stranger" }, `The log has no shopper “${view.user}”, so this is a guest's page.`),
    view.page === "product" ? product(view, shown) : cart(view, shown),
    shown.replaced.length > 0 && element("p.warning", { id: "replaced", key: "replaced", role: "status" },
      `The new rule changed or replaced ${shown.replaced.map((label) => `“${label}”`).join(" and ")}.`),
    shown.shelves.map((shelf) => shelfSection(view, shown, shelf)),
    !names.length && text("p.empty", "This page has no shelf. Choose some under “Shelves on this page”."),
    shown.compared && element("p.note", { id: "arrows", key: "arrows" }, comparison(shown)));
  patch(byId("offered"), shown.offered.map((name) => element("li", { key: name },
    button("chip", "shelf", name, name, { "aria-pressed": String(names.includes(name)) }))));
  patch(byId("history"), history(view, shown));
}
