// The counts behind the Results tab. Each says how old it is, and is made again once the store has changed.

import { button, clock, text } from "./dom.js";
import { post } from "./service.js";

const LOOK_MS = 3000; // between two looks at whether the store has changed
// A count shares the cluster with the lists, so the pause after one is many times as long as it took.
const PAUSE = { leastMs: 10_000, times: 10 };

const counts = new Map();
let [redraw, looked] = [null, 0];

// Nothing that was counted before is shown again.
export function startCounts(draw) {
  counts.clear();
  redraw = draw;
}

async function run(count) {
  if (count.busy) return;
  const began = Date.now();
  count.busy = true;
  try {
    Object.assign(count, { result: await post(count.path, count.body), at: new Date(began), stale: false, problem: null });
  } catch (error) {
    count.problem = error.detail ?? error.message;
  }
  count.busy = false;
  count.due = Date.now() + Math.max(PAUSE.leastMs, PAUSE.times * (Date.now() - began));
  redraw();
}

// The counts for these requests, in their order. New ones are started, and all others are dropped.
export function countsFor(requests) {
  for (const key of counts.keys()) if (!requests.some((request) => request.key === key)) counts.delete(key);
  for (const request of requests.filter(({ key }) => !counts.has(key))) {
    counts.set(request.key, { ...request, result: null });
    run(counts.get(request.key));
  }
  return requests.map(({ key }) => counts.get(key));
}

export function countAgain(key) {
  run(counts.get(key));
  redraw();
}

export async function keepCounting() {
  if (Date.now() < looked + LOOK_MS) return;
  looked = Date.now();
  const idle = [...counts.values()].filter(({ busy }) => !busy);
  const stamp = await post("stamp").catch(() => null);
  for (const count of idle) {
    count.stale = count.result?.stamp !== stamp;
    if ((count.stale || count.problem) && Date.now() > count.due) run(count);
  }
  redraw();
}

// The line under a count's heading.
export function freshness({ key, result, at, busy, stale, problem }) {
  const words = [
    result && `Counted at ${clock(at)}.`,
    problem && `It could not be counted${result ? " again, so these figures may be out of date" : ""}. ${problem}`,
    !problem && result && stale && "Newer lists or orders may be missing.",
    busy && "Counting…",
  ];
  return text("div.heading.freshness",
    text(problem ? "p.warning" : "p.note", words.filter(Boolean).join(" ")),
    button("again", "count", key, "Count again", { "aria-disabled": String(busy) }));
}
