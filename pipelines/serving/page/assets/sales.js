// What the shelves showed and sold, on the Results tab.

import { freshness } from "./counts.js";
import { button, count, decimal, element, shortDate, text } from "./dom.js";

const PERIODS = [7, 30, 90];
// Each figure's key, its name in a table, and its name on its own.
const FIGURES = [
  ["lists", "Lists", "lists served"],
  ["shown", "Shown", "items shown"],
  ["clicked", "Clicked", "items clicked"],
  ["bought", "Bought", "items bought"],
  ["amount", "Money", "money from them"],
];

const spelled = (key, number) => (key === "amount" ? decimal(number) : count(number));

// A figure's total, over a column for each day.
function chart([key, , name], days, rows) {
  const values = days.map((day) => rows.filter((row) => row.day === day).reduce((sum, row) => sum + row[key], 0));
  const top = Math.max(...values, 0);
  const column = (value, place) => {
    const height = (100 * Math.max(value, 0)) / (top || 1);
    return element("rect", { x: place + 0.1, y: 100 - height, width: 0.8, height },
      text("title", `${shortDate(days[place])}: ${spelled(key, value)}`));
  };
  const picture = { viewBox: `0 0 ${days.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${name} on each day` };
  return element("li", { key },
    text("b", spelled(key, values.reduce((sum, value) => sum + value))),
    text("span", name),
    text("span.note.top", `up to ${spelled(key, top)} a day`),
    element("svg", picture, values.map(column)),
    text("div.note.axis", text("span", shortDate(days[0])), text("span", shortDate(days.at(-1)))));
}

function table(id, heading, figures, rows, nameOf) {
  const cells = (row) => figures.map(([key]) => text("td", spelled(key, row[key])));
  return element("table", { id, key: id },
    text("thead", text("tr", text("th", heading), figures.map(([, name]) => text("th", name)))),
    text("tbody", rows.map((row) => text("tr", element("th", { scope: "row" }, nameOf(row)), cells(row)))));
}

function itemTables(report, figures) {
  const name = (row) => [row.name ?? row.item, row.name && text("span.note", ` ${row.item}`)];
  const only = (...keys) => figures.filter(([key]) => keys.includes(key));
  const part = (title, rows, made) => text("div", text("h3", title), rows.length ? made : text("p.note", "There is no such item."));
  return text("div.pair",
    part("Sold most from all shelves", report.best_items,
      table("best-items", "Item", only("shown", "bought", "amount"), report.best_items, name)),
    part("Shown most and never taken", report.never_taken, table("never-taken", "Item", only("shown"), report.never_taken, name)));
}

function findings(report, chosen) {
  const warnings = report.warnings.map((warning) => text("p.warning", warning));
  if (!report.total.lists) return [text("p.lead", report.verdict), ...warnings];
  const figures = FIGURES.filter(([key]) => key !== "amount" || report.has_amount);
  const shelf = report.shelves.some((each) => each.shelf === chosen) ? chosen : null;
  const rows = report.rows.filter((row) => shelf === null || row.shelf === shelf);
  const choice = (name) => text("li", button("chip", "sales", JSON.stringify({ shelf: name }), name ?? "All shelves",
    { "aria-pressed": String(name === shelf) }));
  const until = report.until ? ` Purchases count up to ${report.until}.` : "";
  return [
    text("p.lead", report.verdict),
    text("p", report.caveat),
    ...warnings,
    element("ul.chips", { id: "charted", "aria-label": "Shelf in the charts" }, [null, ...report.shelves.map((each) => each.shelf)].map(choice)),
    text("ul.charts", figures.map((figure) => chart(figure, report.dates, rows))),
    table("by-shelf", "Shelf", figures, report.shelves, (row) => row.shelf),
    text("details", text("summary", "Each day's figures"),
      table("by-day", "Day and shelf", figures, rows.toReversed(), (row) => `${shortDate(row.day)} · ${row.shelf}`)),
    itemTables(report, figures),
    text("p.note", `${report.rule} Days are in ${report.timezone}.${until}`),
    ...report.notes.map((note) => text("p.note", note)),
  ];
}

export function salesPanel({ days, shelf }, counted) {
  const period = (length) => button("chip", "sales", JSON.stringify({ days: length }), `${length} days`,
    { "aria-pressed": String(length === days) });
  return element("section.panel", { id: "sales", key: "sales" },
    text("div.heading", text("h2", "What the shelves sold"), text("div.arms", PERIODS.map(period))),
    freshness(counted),
    counted.result && findings(counted.result, shelf));
}
