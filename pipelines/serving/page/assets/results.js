// The shop's experiments, and live quality.

import { button, byId, count, counted, element, patch, text } from "./dom.js";
import { post } from "./service.js";

const OUTCOMES = { win: "ahead", loss: "behind", draw: "no clear difference" };
const measuring = new Set();
const problems = new Map(); // by experiment, why it could not be measured

const plain = (number, options) =>
  number.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2, ...options }).replace("-", "−");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const signed = (number) => plain(number, { signDisplay: "exceptZero" });

// A figure's label, its form, and the form and the unit of its difference from the first arm.
const FIGURES = {
  conversion: ["Share who bought", percent, (share) => signed(100 * share), " points"],
  purchases: ["Purchases a shopper", plain, signed, ""],
  amount: ["Money a shopper", plain, signed, ""],
  taken: ["Shown items bought", percent, (share) => signed(100 * share), " points"],
};

export async function measure(name, refresh) {
  if (measuring.has(name)) return;
  measuring.add(name);
  problems.delete(name);
  const asked = post("measure", { name }).catch((error) => problems.set(name, error.message));
  await Promise.all([asked.then(() => measuring.delete(name)), refresh()]);
  await refresh();
}

function armCard(result, [name, arm]) {
  const figure = ([key, [label, form, difference, unit]]) => {
    const range = arm.differences?.[key];
    if (arm[key] === null || (key === "amount" && !result.has_amount)) return [];
    return [text("dt", label), text("dd", form(arm[key]), range ? text("span.note", `${difference(range.low)} to ${difference(range.high)}${unit}`) : null)];
  };
  const first = name === result.baseline;
  return element("li", { key: name },
    text("div.heading", text("h3", name), text(`b.${first ? "note" : arm.outcome}`, first ? "the baseline" : OUTCOMES[arm.outcome])),
    text("p.note", `${counted(arm.users, "shopper")}${arm.holdout ? ", shown none of these lists" : ""}`),
    text("dl", Object.entries(FIGURES).flatMap(figure)));
}

function experimentPanel({ name, shelf, result }) {
  const busy = measuring.has(name);
  const findings = result ? [
    text("p.lead", result.verdict),
    ...result.warnings.map((warning) => text("p.warning", warning)),
    text("ul.arm-list", Object.entries(result.arms).map((arm) => armCard(result, arm))),
    text("p.note", "Each arm is a group of shoppers, drawn at random and counted from when they first met the shelf. ",
      "Under a figure stands the likely range of its difference from the baseline. ",
      `Measured ${new Date(result.measured).toLocaleString()}.`),
  ] : [];
  return element("section.panel.experiment", { key: name },
    text("div.heading", text("h2", `Experiment “${name}”`), text("span.note", `on the shelf “${shelf}”`),
      button("again", "measure", name, busy ? "Measuring…" : "Measure again", { "aria-disabled": String(busy) })),
    problems.has(name) && text("p.warning", problems.get(name)),
    findings);
}

function noExperiment() {
  const example = [
    "[experiments.home-test]",
    'shelf = "home"',
    "arms.before = { share = 0.5, holdout = true }",
    "arms.streamrec = { share = 0.5 }",
  ];
  return text("section.panel", text("h2", "No experiment is running"),
    text("p", "Only an experiment shows whether a shelf causes sales. To compare one of your shelves with what the shop showed before, add this to the settings file:"),
    text("pre", example.join("\n")));
}

function qualityPanel({ quality, trend, rows, latest }) {
  const tile = (figure, label) => text("li", text("b", figure), text("span.note", label));
  const run = ({ hit_rate: rate }, place) => [
    text("span.note", place === 0 ? "oldest" : place === trend.length - 1 ? "latest" : ""),
    element("progress", { value: rate, "aria-label": `Run ${place + 1}` }),
    text("span", `${Math.round(100 * rate)} of 100`),
  ];
  const findings = quality ? [
    text("p.lead", `The top ten held something that the shopper then took in ${Math.round(100 * quality["hit_rate@10"])} of 100 visits.`),
    quality.drift && text("p.warning", `Quality fell around ${quality.drifted_at.slice(0, 10)}. Look for new item ids, a missing source or robots.`),
    trend.length > 1 && text("div.trend", trend.flatMap(run)),
    text("p.note", `From the latest ${counted(quality.baskets, "sampled visit")} of returning shoppers, each foreseen before it was learned. `,
      "This shows that lists foresee purchases, not that they cause any."),
  ] : [text("p", "There is no figure yet: no visit of a returning shopper has been sampled.")];
  return element("section.panel", { id: "quality", key: "" }, text("h2", "Live quality"), findings,
    text("ul.tiles",
      quality && tile(quality["ndcg@10"].toFixed(3), "NDCG@10, where 1 is a perfect top ten"),
      tile(count(rows.events ?? 0), "events learned"),
      tile(count(rows.rejected ?? 0), "rows rejected"),
      latest && tile(latest.slice(0, 10), `latest event, at ${latest.slice(11)} UTC`)));
}

// An experiment that has no result yet is measured at once.
export function showResults(shown, start) {
  for (const { name, result } of shown.experiments) if (!result && !problems.has(name)) start(name);
  patch(byId("results"), shown.experiments.length ? shown.experiments.map(experimentPanel) : noExperiment(), qualityPanel(shown));
}
