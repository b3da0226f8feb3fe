// How each agent's finished runs have gone, by model and errand version.

import { h, table } from "./dom.js";
import { amount, cachedShare, cost, tokens, tone } from "./format.js";
import { state } from "./state.js";

const outcomes = ["delivered", "empty", "partial", "cancelled", "failed"];

export function statsView() {
  const { rows, people = [], warnings = [] } = state.stats ?? {};
  const heading = (name, kind) => h("th", { scope: "col", class: kind }, name);
  return [
    h("h1", null, "Stats"),
    warnings.map((warning) => h("p", { class: "alert warn", role: "alert" }, warning)),
    rows?.length === 0 && h("p", { class: "muted" }, "No task has finished yet."),
    rows?.length > 0 && h("div", { class: "panel scroll", tabindex: 0 }, h("table", { class: "stats" },
      h("thead", null, h("tr", null,
        heading("Agent"), heading("Runs", "figure"), heading("Outcomes"),
        ["Median steps", "Most steps", "Tokens in", "Tokens out", "Cached", "Cost"].map((name) => heading(name, "figure")))),
      h("tbody", null, rows.map(statsRow)))),
    people.length > 0 && h("section", { "aria-label": "People" }, h("h2", null, "People"),
      table(["Person", "Runs", "Delivered", "Tokens", "Cost"], people.map((row) => [
        row.submittedBy || "(no name)", amount(row.runs), amount(row.delivered), amount(tokens(row)), spent(row),
      ]))),
  ];
}

function statsRow(row) {
  const seen = outcomes.filter((outcome) => row[outcome] > 0);
  const figure = (value) => h("td", { class: "figure" }, amount(Number(value)));
  return h("tr", null,
    h("th", { scope: "row" }, row.agent, h("small", null, [row.model, row.version].filter(Boolean).join(" · "))),
    figure(row.runs),
    h("td", { class: "outcomes" },
      h("div", { class: "shares" }, seen.map((outcome) => h("i", { class: tone(outcome), style: { flexGrow: row[outcome] } }))),
      h("div", { class: "facts" }, seen.map((outcome) => h("span", { class: `status ${tone(outcome)}` }, `${row[outcome]} ${outcome}`)))),
    [row.medianSteps, row.maxSteps, row.inputTokens, row.outputTokens].map(figure),
    h("td", { class: "figure" }, cachedShare(row)),
    h("td", { class: "figure" }, spent(row)));
}

function spent(row) {
  return [cost(row.costUsd), row.costUsd > 0 && row.unpricedRuns > 0 && " or more"];
}
