// The form that makes a rule, and the rules in words.

import { button, byId, count, counted, element, patch, spoken, text } from "./dom.js";
import { picker } from "./picker.js";
import { post } from "./service.js";

const ACTIONS = { only: "Show only", hide: "Hide" };
let columns = [];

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
  for (const option of byId("test").options) option.hidden = option.disabled = !suited.includes(option.value);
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
  patch(byId("column"), columns.map(({ name }) => element("option", { key: name, value: name }, spoken(name))));
  byId("rule").hidden = !columns.length;
  byId("no-columns").hidden = columns.length > 0;
  arrange();
}

export function propose(name, value) {
  byId("try").open = true;
  [byId("column").value, byId("test").value, byId("value").value] = [name, "value", value];
  arrange();
  byId("add-rule").focus();
}

// `add(rule)` fails if the service refuses the rule, which then stays in the form.
export function startRules(add) {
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
      ...(byId("scope").value && { shelf: byId("scope").value }),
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

function worded({ action, column, value, contains, by, least, most, times, start, end, shelf }) {
  const range = least && most ? `${least} to ${most}` : least ? `${least} or more` : `up to ${most}`;
  const verb = ACTIONS[action] ?? `${times < 1 ? "Bury" : "Boost"} ×${times}`;
  const rule = by ? `Boost by ${spoken(column)}` : `${verb} ${spoken(column)} ${contains ? `with “${contains}”` : (value ?? range)}`;
  return [rule, start && `from ${start}`, end && `until ${end}`, shelf && `on ${shelf}`].filter(Boolean).join(" ");
}

export function ruleChips(view, shown) {
  const chip = (key, action, label, items) =>
    element("li", { key }, button(items === 0 ? "chip.wrong" : "chip.rule", action, key, [
      label, items !== undefined && text("span.note", counted(items, "item")),
    ], { title: "Remove this rule" }));
  return [
    ...view.rules.map((rule, place) => chip(JSON.stringify(rule), "unrule", worded(rule), shown.counts[place])),
    view.unseen && chip("unseen", "unseen", "Only items never had"),
  ];
}

export function showRules(view, shown) {
  const names = shown.shelves.map(({ name }) => name);
  patch(byId("scope"), ["", ...names].map((name) => element("option", { key: name, value: name }, name || "every shelf")));
  byId("unseen").checked = view.unseen;
  byId("variety").value = view.variety ?? "";
  byId("draft").hidden = !shown.settings;
  if (byId("settings").textContent !== shown.settings) byId("copy").textContent = "Copy settings";
  patch(byId("settings"), shown.settings);
}

// A page that is served over plain HTTP from another machine has no `navigator.clipboard`.
export function copySettings() {
  getSelection().selectAllChildren(byId("settings"));
  byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
}
