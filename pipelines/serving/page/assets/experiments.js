// An experiment on the Results tab. Its sentences come from the service.

import { freshness } from "./counts.js";
import { counted, decimal, element, text } from "./dom.js";

// A figure's label, its decimals, and whether it is a share, whose differences are in points.
const FIGURES = {
  conversion: ["Share who bought", 1, true],
  purchases: ["Purchases a shopper", 3, false],
  amount: ["Money a shopper", 2, false],
  taken: ["Shown items bought", 2, true],
};

function armCard(result, [name, arm]) {
  const figure = ([key, [label, digits, isShare]]) => {
    if (!arm.users || arm[key] === null || (key === "amount" && !result.has_amount)) return [];
    const spell = (number, sign) => decimal(isShare ? 100 * number : number, digits, sign);
    const range = arm.differences[key];
    const likely = range && text("span.note", `${spell(range.low, "always")} to ${spell(range.high, "always")}`, isShare && " points");
    return [text("dt", label), text("dd", spell(arm[key]), isShare && "%", likely)];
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
