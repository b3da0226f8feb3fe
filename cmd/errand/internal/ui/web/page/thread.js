// The earlier turns of the conversation on show.

import { showFailure } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, count, standing, when, word } from "./format.js";
import { markdown } from "./markdown.js";
import { changed, state } from "./state.js";

export async function loadThread(id) {
  const [{ route }, first] = [state, !state.thread];
  state.thread ??= [];
  const turns = await get(`thread/${id}`).catch((error) => (error.status === 404 ? [] : (showFailure(error), [])));
  if (route !== state.route) return;
  state.thread = turns.map((turn) => ({ ...turn, answer: turn.answer.children && markdown(turn.answer) }));
  changed();
  if (first) requestAnimationFrame(() => document.querySelector("header.task")?.scrollIntoView({ block: "center" }));
}

export function threadView() {
  return state.thread?.length > 0 && h("section", { class: "thread", "aria-label": "Earlier turns" }, state.thread.map(({ report, prompt, steers, answer }) => {
    const files = Object.entries(Object.groupBy(report.proposals.filter(({ state }) => word(state) !== "superseded"), ({ state }) => word(state)));
    return h("article", { key: report.id },
      [prompt, ...steers].map((said) => h("pre", { class: "said", tabindex: 0 }, said)),
      answer && h("div", { class: "prose" }, answer),
      h("p", { class: "facts" },
        badge(standing(report)), files.map(([state, each]) => h("span", null, `${count(each.length, "file")} ${state}`)),
        report.startedAt && h("time", null, when(report.startedAt)), h("a", { href: `#/task/${report.id}` }, "Details")));
  }));
}
