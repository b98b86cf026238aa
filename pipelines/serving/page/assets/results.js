// The Results tab: what the shelves sold, the shop's experiments, and live quality.

import { countsFor, startCounts } from "./counts.js";
import { byId, count, counted, element, patch, shortDate, text } from "./dom.js";
import { experimentPanel, noExperiment } from "./experiments.js";
import { salesPanel } from "./sales.js";

const sales = { days: 30, shelf: null };
let standing = null;

const inAHundred = (share) => Math.round(100 * share);

function trendBar({ from, until, hit_rate: rate }) {
  const dates = shortDate(from, until);
  return [text("span.dates", dates), element("progress", { value: rate, "aria-label": dates }), text("span", `${inAHundred(rate)} of 100`)];
}

function qualityPanel({ quality, fall, trend, rows, posted_rejected: postedRejected }) {
  const tile = (figure, label) => text("li", text("b", figure), text("span.note", label));
  const until = trend.length ? ` up to ${shortDate(trend.at(-1).until)}` : "";
  const findings = quality ? [
    text("p.lead", `The top ten held something that the shopper then took in ${inAHundred(quality["hit_rate@10"])} of 100 visits.`),
    fall && text("p.warning", `That was ${inAHundred(fall.before)} of 100 until about ${shortDate(fall.day)}. `,
      "Look for new item ids, a missing source or robots."),
    trend.length > 0 && text("div.trend", trend.flatMap(trendBar)),
    text("p.note", `From the latest ${counted(quality.baskets, "sampled visit")} of returning shoppers${until}, each foreseen before it was learned. `,
      "This shows that lists foresee purchases, not that they cause any. Days are in UTC."),
  ] : [text("p", "There is no figure yet: no visit of a returning shopper has been sampled.")];
  return element("section.panel", { id: "quality", key: "quality" }, text("h2", "Live quality"), findings,
    text("ul.tiles",
      tile(count(rows.events), "events learned"),
      tile(count(rows.rejected), "rows of sources rejected"),
      tile(count(postedRejected), "posted rows rejected in the last day"),
      quality && tile(quality["ndcg@10"].toFixed(3), "NDCG@10, where 1 is a perfect top ten")));
}

function draw() {
  const { experiments, sample } = standing;
  const [report, ...results] = countsFor([
    { key: `report ${sales.days}`, path: "report", body: { days: sales.days } },
    ...experiments.map(({ key, name }) => ({ key, path: "experiment", body: { name } })),
  ]);
  patch(byId("results"),
    salesPanel(sales, report),
    experiments.length ? experiments.map((each, place) => experimentPanel(each, results[place])) : noExperiment(sample),
    qualityPanel(standing));
}

export function chooseSales(json) {
  Object.assign(sales, JSON.parse(json));
  draw();
}

// A tab that has just been opened counts anew.
export function showResults(shown, isOpened) {
  standing = shown;
  if (isOpened) startCounts(draw);
  draw();
}
