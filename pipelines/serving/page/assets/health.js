// The line that says whether the service is healthy and up to date.

import { byId, clock, patch, text } from "./dom.js";

let answered = null;

function show(look, line, details) {
  byId("health").hidden = false;
  byId("health").className = look;
  patch(byId("health-line"), line);
  patch(byId("health-details"), details.map((detail) => text("li", detail)));
}

export function showHealth({ healthy, summary, problems, facts }) {
  answered = new Date();
  show(healthy ? "healthy" : "unwell", summary, [...problems.map(({ detail }) => detail), ...facts]);
}

export function showSilence(error) {
  const age = answered ? ` What you see is from ${clock(answered)}.` : "";
  show("unwell", error.message + age, ["The page asks again every second."]);
}
