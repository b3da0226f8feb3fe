// The other turns of the conversation on show.

import { rewindButton, showFailure } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, count, fellShort, standing, when } from "./format.js";
import { markdown } from "./markdown.js";
import { changed, state } from "./state.js";

export async function loadThread(id) {
  const [{ route }, first] = [state, !state.thread];
  state.thread ??= [];
  const turns = await get(`thread/${id}`).catch((error) => (error.status === 404 ? [] : (showFailure(error), [])));
  if (route !== state.route) return;
  state.thread = turns.map((turn) => ({ ...turn, steers: exchanges(turn.steers), answer: prose(turn.answer) }));
  changed();
  if (first) requestAnimationFrame(() => document.querySelector("header.task")?.scrollIntoView({ block: "center" }));
}

export async function loadLater() {
  const { route } = state;
  const later = await get(`latest/${route.id}`).catch(() => null); // the watch tells what is wrong
  if (route === state.route) state.later = later?.id ? later : null;
}

const prose = (answer) => answer.children && h("div", { class: "prose" }, markdown(answer));
const said = (text) => h("pre", { class: "said", tabindex: 0 }, text);

// exchanges draws what the person said during a turn, each after the answer that it replied to.
export function exchanges(steers) {
  return steers.map((steer) => [prose(steer.answer), said(steer.said)]);
}

export function threadView() {
  return state.thread?.length > 0 && h("section", { class: "thread", "aria-label": "Earlier turns" }, state.thread.map(({ report, prompt, steers, answer, files }) => {
    const subAgents = report.runs.slice(1);
    const short = subAgents.filter(fellShort).length;
    return h("article", { key: report.id },
      said(prompt), steers, answer,
      short > 0 && h("p", { class: "alert warn" }, `${short} of ${count(subAgents.length, "sub-agent")} did not deliver`),
      h("p", { class: "facts" },
        badge(standing(report)), Object.entries(files).map(([state, n]) => state !== "superseded" && h("span", null, `${count(n, "file")} ${state}`)),
        report.startedAt && h("time", null, when(report.startedAt)), h("a", { href: `#/task/${report.id}` }, "Details"), !report.rewound && rewindButton(report, prompt)));
  }));
}
