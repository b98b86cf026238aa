// The panel in which rules are made, and the settings that it offers.

import { byId, count, counted, element, patch, spoken } from "./dom.js";
import { picker } from "./picker.js";
import { post } from "./service.js";

const VARIETIES = new Map([[0, "none"], [0.25, "some (0.25)"], [0.5, "more (0.5)"], [0.75, "much (0.75)"]]);
// The choices under "On" that are no shelf's name. A name has a colon before it.
const THIS_PAGE = "page";
const WHOLE_SHOP = "shop";
let shown = null;
let columns = [];

const option = (value, label) => element("option", { key: value, value }, label);
const action = () => byId("rule").elements.action.value;
const column = () => columns.find(({ name }) => name === byId("column").value);
const test = () => byId("test").value;
const FIELDS = { range: ["least", "most"], value: ["value"], contains: ["contains"], by: [] };

// The tests that suit the column and the action. The first is the usual one.
function suitedTests() {
  if (column()?.text) return ["contains"];
  if (!column()?.range) return ["value", "contains"];
  return { boost: ["range", "value", "by"], only: ["range", "value"], hide: ["value"] }[action()];
}

function arrange() {
  const suited = suitedTests();
  for (const each of byId("test").options) each.hidden = each.disabled = !suited.includes(each.value);
  if (!suited.includes(test())) byId("test").value = suited[0];
  const hasTimes = action() === "boost" && test() !== "by";
  byId("by-range").hidden = test() !== "range";
  byId("by-value").hidden = test() !== "value";
  byId("by-text").hidden = test() !== "contains";
  byId("by-times").hidden = !hasTimes;
  byId("by-dates").hidden = action() !== "boost";
  byId("value").required = test() === "value";
  byId("contains").required = test() === "contains";
  byId("times").disabled = !hasTimes;
  [byId("least").placeholder, byId("most").placeholder] = column()?.range ?? ["", ""];
}

export function offerColumns(given) {
  columns = given;
  const options = () => columns.map(({ name }) => option(name, spoken(name)));
  patch(byId("column"), options());
  patch(byId("send"), option("", "Add a field"), options());
  byId("rule").hidden = byId("send").disabled = !columns.length;
  byId("no-columns").hidden = columns.length > 0;
  arrange();
}

export function propose(name, value) {
  byId("try").open = true;
  [byId("column").value, byId("test").value, byId("value").value] = [name, "value", value];
  arrange();
  byId("add-rule").focus();
}

// The names of the shelves that the panel changes.
function scope() {
  const here = shown.shelves.map(({ name }) => name);
  const chosen = byId("scope").value;
  if (chosen === THIS_PAGE) return here;
  return chosen === WHOLE_SHOP ? [...new Set([...shown.own, ...here])] : [chosen.slice(1)];
}

// `edit(change)` fails if the service refuses the change. A rule then stays in the form.
export function startRules(edit) {
  const add = (change) => edit({ ...change, shelves: scope() });
  byId("scope").onchange = () => showRules(shown);
  byId("unseen").onchange = () => add({ action: "unseen", unseen: byId("unseen").checked });
  byId("variety").onchange = () => add({ action: "variety", variety: Number(byId("variety").value) });
  byId("send").onchange = () => byId("send").value && add({ action: "send", column: byId("send").value });
  byId("rule").onchange = (event) => {
    if (event.target === byId("column")) {
      byId("value").value = "";
      byId("test").value = suitedTests()[0];
    }
    arrange();
  };
  byId("rule").onsubmit = async () => {
    const fields = [...FIELDS[test()], ...(action() === "boost" ? ["start", "end"] : [])];
    const typed = fields.map((name) => [name, byId(name).value.trim()]).filter(([, value]) => value);
    await add({
      action: action(),
      column: column().name,
      ...Object.fromEntries(typed),
      ...(test() === "by" && { by: true }),
      ...(!byId("times").disabled && { times: byId("times").valueAsNumber }),
    });
    for (const [name, value] of typed) if (byId(name).value.trim() === value) byId(name).value = "";
  };
  picker(byId("value"), {
    async search(typed) {
      const { found, total } = await post("values", { column: column().name, text: typed });
      const more = total > found.length && `The ${found.length} commonest of ${count(total)}. Type to narrow them.`;
      const options = found.map(([value, items]) => ({ value, label: value, note: counted(items, "item") }));
      return { options, footer: total ? more : "No item has such a value." };
    },
    choose: (value) => (byId("value").value = value),
  });
}

// The controls say what holds for the chosen shelves, and show it if those differ.
function showCommonRules() {
  const names = scope();
  const shelves = shown.shelves.filter(({ name, holdout }) => names.includes(name) && !holdout);
  const unseen = shelves.filter((shelf) => shelf.unseen).length;
  byId("unseen").checked = unseen > 0 && unseen === shelves.length;
  byId("unseen").indeterminate = unseen > 0 && unseen < shelves.length;
  const varieties = [...new Set(shelves.map(({ variety }) => variety))];
  const differ = varieties.length !== 1;
  const offered = [...new Set([...VARIETIES.keys(), ...varieties])].sort();
  patch(byId("variety"),
    differ && element("option", { key: "", value: "", disabled: "" }, "differs by shelf"),
    offered.map((variety) => option(variety, VARIETIES.get(variety) ?? String(variety))));
  byId("variety").value = differ ? "" : varieties[0];
  byId("send").value = "";
}

export function showRules(preview) {
  shown = preview;
  patch(byId("scope"),
    option(THIS_PAGE, "every shelf on this page"),
    shown.own.length > 0 && option(WHOLE_SHOP, "every shelf of the shop"),
    shown.shelves.map(({ name }) => option(`:${name}`, name)));
  showCommonRules();
  patch(byId("restarts"), shown.restarts.map((name) => `The experiment “${name}” then starts anew. `));
  byId("undo").hidden = !Object.keys(shown.drafts).length;
  byId("draft").hidden = !shown.settings;
  if (byId("settings").textContent !== shown.settings) byId("copy").textContent = "Copy settings";
  patch(byId("settings"), shown.settings);
}

// A page that is served over plain HTTP from another machine has no `navigator.clipboard`.
export function copySettings() {
  getSelection().selectAllChildren(byId("settings"));
  byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
}
