// An experiment on the Results tab. Its sentences come from the service.

import { freshness } from "./counts.js";
import { counted, decimal, element, percent, text } from "./dom.js";

const signed = (number) => decimal(number, { signDisplay: "exceptZero" });

// A figure's label, its form, and the form and the unit of its difference from the first arm.
const FIGURES = {
  conversion: ["Share who bought", percent, (share) => signed(100 * share), " points"],
  purchases: ["Purchases a shopper", decimal, signed, ""],
  amount: ["Money a shopper", decimal, signed, ""],
  taken: ["Shown items bought", percent, (share) => signed(100 * share), " points"],
};

function armCard(result, [name, arm]) {
  const figure = ([key, [label, form, difference, unit]]) => {
    const range = arm.differences?.[key];
    if (arm[key] === null || (key === "amount" && !result.has_amount)) return [];
    const likely = range ? text("span.note", `${difference(range.low)} to ${difference(range.high)}${unit}`) : null;
    return [text("dt", label), text("dd", form(arm[key]), likely)];
  };
  const isAdvised = result.advice.action === "switch" && result.advice.arm === name;
  return element("li", { key: name },
    text("div.heading", text("h3", name), name === result.baseline && text("span.note", "the baseline"), isAdvised && text("b.up", "advised")),
    text("p.shows", arm.shows),
    text("p.note", counted(arm.users, "shopper")),
    text("dl", Object.entries(FIGURES).flatMap(figure)));
}

function findings(result) {
  return [
    text(`div.advice.${result.advice.action}`, text("p.lead", result.advice.text), text("p", result.advice.reason)),
    ...result.warnings.map((warning) => text("p.warning", warning)),
    text("ul.arm-list", Object.entries(result.arms).map((arm) => armCard(result, arm))),
    text("p.note", `${result.period} Each arm is a group of shoppers, drawn at random. `,
      "Under a figure stands the likely range of its difference from the baseline."),
    ...result.notes.map((note) => text("p.note", note)),
  ];
}

export function experimentPanel({ name, shelf }, count) {
  return element("section.panel.experiment", { key: count.key },
    text("div.heading", text("h2", `Experiment “${name}”`), text("span.note", `on the shelf “${shelf}”`)),
    freshness(count),
    count.result && findings(count.result));
}

export function noExperiment(sample) {
  return element("section.panel", { id: "no-experiment", key: "no-experiment" },
    text("h2", "No experiment is running"),
    text("p", "Only an experiment shows whether a shelf causes sales. To compare a shelf with what the shop showed before, ",
      "add this at the end of the settings file. Half of the shoppers then get an empty list, and your shop shows them what it had."),
    element("pre", { tabindex: 0 }, sample));
}
