// A card for each run, with its narration as it streams.

import { button, showFailure, steerButton, stopButton, wholeTask } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { amount, badge, count, duration, fellShort, isLive, runName, runTitle, standing, tokens, tone, word } from "./format.js";
import { changed, state, toggle } from "./state.js";
import { now } from "./watch.js";

// A folded card shows its latest lines, and the end of one that is streaming.
const foldedLines = 6;
const foldedCharacters = 70;
const shownElsewhere = ["LINE_KIND_FINISHED", "LINE_KIND_PROPOSAL", "LINE_KIND_CHECK"];
// With more runs than this, the cards can be filtered, and the quiet ones shrink to their heading and go last.
const crowd = 9;
const quietStates = ["queued", "delivered"];

const filters = { All: () => true, Unfinished: (run) => !run.endedAt, "Did not deliver": (run) => run.endedAt && standing(run) !== "delivered" };

export function cards(task) {
  const runs = [...task.runs.values()];
  const crowded = runs.length > crowd;
  if (crowded) runs.sort((a, b) => quietStates.indexOf(standing(a)) - quietStates.indexOf(standing(b)));
  const chosen = state.drafts.get(`filter ${task.report.id}`) ?? "All";
  const choose = (name) => {
    state.drafts.set(`filter ${task.report.id}`, name);
    changed();
  };
  return h("section", { "aria-label": "Runs" },
    h("header", null,
      h("h2", null, "Runs"),
      crowded && h("div", { class: "actions" }, Object.entries(filters).map(([name, keeps]) =>
        button(`${name} · ${runs.filter(keeps).length}`, () => choose(name), { "aria-pressed": String(name === chosen) })))),
    h("div", { class: "cards" }, runs.filter(filters[chosen]).map((run) => card(task, run, crowded))));
}

export function revealCard(id) {
  state.drafts.delete(`filter ${state.task.report.id}`);
  state.unfolded.add(id);
  changed();
  requestAnimationFrame(() => document.getElementById(id)?.focus());
}

function card(task, run, crowded) {
  const status = standing(run);
  const unfolded = state.unfolded.has(run.id);
  const quiet = crowded && !unfolded && quietStates.includes(status);
  const why = task.why.get(run.id);
  return h("article", { key: run.id, id: run.id, tabindex: -1, class: `card panel ${tone(status)} ${unfolded ? "unfolded" : ""}` },
    h("header", null,
      h("h3", { title: run.description }, runTitle(run)),
      badge(status === "running" && run.waiting ? "waiting" : status)),
    facts(task, run),
    why && h("p", { class: fellShort(run) ? "why" : "muted" }, why),
    run.waiting && (quiet || run.waiting !== task.lines.get(run.id)?.at(-1).text) && h("p", { class: "waiting" }, run.waiting),
    run.redonePaths.length > 0 && h("p", { class: "redone" }, `The lead read again: ${run.redonePaths.join(", ")}`),
    !quiet && story(task, run, unfolded),
    run.unheard.map((message) => h("p", { class: "unheard" }, h("strong", null, isLive(run) ? "Not heard yet: " : "Never heard: "), message)),
    h("footer", null,
      button(unfolded ? "Fold" : "Show all", () => toggle(run.id), { class: "link", "aria-expanded": String(unfolded) }),
      h("span", { class: "holder muted", title: `${run.id} on ${run.holder}` }, unfolded ? [run.id, run.model, run.holder].filter(Boolean).join(" · ") : run.holder),
      isLive(run) && [steerButton(run.id, runName(run)), stopButton(run.id, runName(run), "Stop", run.agent === "lead" ? wholeTask : undefined)]));
}

function facts(task, run) {
  const end = isLive(run) ? now(task) : Date.parse(run.endedAt);
  return h("p", { class: "facts" }, [
    run.agent !== "lead" && run.agent,
    count(run.steps, "step"),
    `${amount(tokens(run))} tokens`,
    run.startedAt && end && duration(end - Date.parse(run.startedAt)),
    run.retries > 0 && count(run.retries, "retry", "retries"),
    run.takeovers > 0 && count(run.takeovers, "takeover"),
    run.compactions > 0 && count(run.compactions, "compaction"),
  ].filter(Boolean).join(" · "));
}

function story(task, run, unfolded) {
  const lines = task.lines.get(run.id) ?? [];
  const delta = isLive(run) && task.streaming.get(run.id);
  const text = delta && (delta.output || delta.text || delta.thinking);
  const streaming = text && {
    kind: delta.output ? "LINE_KIND_OUTPUT" : delta.text ? "LINE_KIND_TEXT" : "LINE_KIND_THINKING", streaming: true,
    text: unfolded || text.length <= foldedCharacters ? text : `…${text.slice(-foldedCharacters)}`,
  };
  const all = streaming ? [...lines, streaming] : lines;
  return narration(unfolded ? all : all.filter((line) => !shownElsewhere.includes(line.kind)).slice(-foldedLines), unfolded);
}

const labels = { started: "brief", text: "says", thinking: "thinks", call: "calls", result: "gets", output: "prints", "call failed": "failed", steered: "told", notice: "note", finished: "ended" };

// A line never changes, so it is described once, however long the run.
const described = new WeakMap();
const wholeLines = new Map();

export function narration(lines, unfolded) {
  return h("ol", { class: "narration" }, lines.map((line) => {
    if (unfolded && line.whole && line.run) return longLine(line);
    if (!described.has(line)) described.set(line, entry(line, line.text));
    return described.get(line);
  }));
}

function entry(line, ...text) {
  const kind = word(line.kind);
  return h("li", { "data-kind": kind, class: line.streaming && "streaming" }, h("span", { class: "label" }, labels[kind] ?? kind), h("span", { class: "text" }, text));
}

function longLine(line) {
  const path = `line/${line.run}/${line.position}`;
  const open = state.unfolded.has(path);
  const show = async () => {
    if (!wholeLines.has(path)) wholeLines.set(path, await get(path));
    toggle(path);
  };
  return entry(line, open ? wholeLines.get(path) : line.text, " ", button(open ? "Less" : "More", () => show().catch(showFailure), { class: "link", "aria-expanded": String(open) }));
}
