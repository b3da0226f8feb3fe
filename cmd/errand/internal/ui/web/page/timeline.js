// A bar for each run on one axis: its time in the queue, its time at work, its retries and takeovers.

import { revealCard } from "./cards.js";
import { h } from "./dom.js";
import { count, duration, fellShort, isLive, runTitle, standing, tone, word } from "./format.js";
import { now } from "./watch.js";

// With more runs than this, rows are too thin for their names.
const namedRows = 16;
const tickSteps = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 43_200].map((seconds) => seconds * 1000);
const mostTicks = 7;

export function timeline(task) {
  const spans = [...task.runs.values()].map((run) => span(task, run));
  const start = Math.min(...spans.map(({ queued }) => queued));
  const length = Math.max(1, ...spans.map(({ ended }) => ended - start));
  const percent = (ms) => `${(100 * ms) / length}%`;
  const place = (from, to) => ({ left: percent(from - start), ...(to !== undefined && { width: percent(to - from) }) });
  const step = tickSteps.find((ms) => length / ms <= mostTicks) ?? length / mostTicks;
  const ticks = Array.from({ length: Math.ceil((0.96 * length) / step) }, (_, i) => i * step);
  const dense = spans.length > namedRows;
  return h("div", { class: `timeline panel ${dense ? "dense" : ""}` },
    h("div", { class: "rows" },
      h("div", { class: "axis", "aria-hidden": "true" }, ticks.map((ms) => h("span", { style: place(start + ms) }, duration(ms)))),
      spans.map((each) => row(each, place, dense))),
    h("p", { class: "legend facts" },
      h("span", null, `Peak: ${count(mostAtOnce(spans), "sub-agent")} at once`),
      ["queued", "retry", "takeover"].map((kind) => h("span", null, h("i", { class: kind }), kind))));
}

function span(task, run) {
  const lines = task.lines.get(run.id) ?? [];
  const queued = Date.parse(run.queuedAt ?? run.startedAt);
  const ended = isLive(run) ? now(task) : Date.parse(run.endedAt ?? lines.findLast((line) => line.time)?.time ?? run.queuedAt);
  const started = run.startedAt ? Math.max(queued, Date.parse(run.startedAt)) : ended;
  const marks = lines.filter(({ kind }) => kind === "LINE_KIND_RETRY" || kind === "LINE_KIND_TAKEOVER");
  return { run, queued, started, ended: Math.max(started, ended), marks };
}

// A row is for the pointer and for screen readers. The keyboard reaches the same run by its card.
function row({ run, queued, started, ended, marks }, place, dense) {
  const status = standing(run);
  const name = runTitle(run);
  const summary = `${name}: ${status}, queued ${duration(started - queued)}, ran ${duration(ended - started)}, ` +
    `${count(run.retries, "retry", "retries")}, ${count(run.takeovers, "takeover")}`;
  return h("div", { key: run.id, class: `row ${tone(status)}`, role: "img", "aria-label": summary, title: summary, onclick: () => revealCard(run.id) },
    !dense && h("span", { class: "name" }, fellShort(run) && h("b", null, status), name),
    h("span", { class: "track" },
      h("i", { class: "queued", style: place(queued, started) }),
      run.startedAt && h("i", { class: "bar", style: place(started, ended) }),
      marks.map((mark) => h("i", { class: word(mark.kind), title: mark.text, style: place(Math.max(queued, Date.parse(mark.time))) }))));
}

function mostAtOnce(spans) {
  const working = spans.filter(({ run }) => run.agent !== "lead" && run.startedAt);
  const edges = working.flatMap(({ started, ended }) => [[started, 1], [ended, -1]]).sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  let [current, most] = [0, Math.min(1, working.length)];
  for (const [, change] of edges) most = Math.max(most, (current += change));
  return most;
}
