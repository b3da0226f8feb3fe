// The way around: the fixed views, and the list of tasks.

import { button } from "./actions.js";
import { h } from "./dom.js";
import { fellShort, standing, tone, when } from "./format.js";
import { waitingCount } from "./review.js";
import { signOutButton } from "./signin.js";
import { state } from "./state.js";
import { conversations, listed, loadOlder, search } from "./tasks.js";

export function sidebar() {
  const waiting = waitingCount();
  const { tasks, next } = listed();
  const workspace = state.settings?.workspace ?? "";
  return h("aside", null,
    h("header", null,
      h("strong", null, "errand"),
      h("span", { class: "muted", title: workspace }, workspace.split("/").at(-1))),
    state.user && h("p", { class: "muted user" }, "Acting as ", h("strong", null, state.user), " ", signOutButton()),
    h("nav", { class: "views", "aria-label": "Views" },
      link("#/new", "New task"),
      link("#/inbox", "Inbox", waiting > 0 && h("span", { class: "count" }, waiting)),
      link("#/campaigns", "Campaigns"),
      link("#/stats", "Stats"),
      link("#/status", "Status")),
    h("nav", { class: "tasks", "aria-label": "Tasks" },
      h("h2", null, "Tasks"),
      h("input", { type: "search", placeholder: "Search", "aria-label": "Search tasks", oninput: (event) => search(event.target.value) }),
      tasks?.length === 0 && h("p", { class: "muted" }, state.search ? "None matches." : "None yet."),
      tasks && conversations(tasks).map(taskLink),
      next && button("Show older", loadOlder)));
}

function link(href, ...children) {
  return h("a", { key: href, href, "aria-current": location.hash === href && "page" }, children);
}

function taskLink(task) {
  const status = standing(state.task?.report.id === task.id ? state.task.report : task);
  const short = fellShort(task) ? 0 : task.runs.filter(fellShort).length;
  return link(`#/task/${task.id}`,
    h("span", { class: "title", title: task.prompt }, task.opening || task.prompt),
    task.match && h("span", { class: "match muted" }, task.match),
    h("span", { class: "facts" },
      task.rewound && h("span", null, "rewound"),
      h("span", { class: `status ${tone(status)}` }, status),
      short > 0 && h("span", { class: "status warn" }, `${short} undelivered`),
      task.submittedBy && h("span", null, task.submittedBy),
      task.startedAt && h("time", { datetime: task.startedAt }, when(task.startedAt))));
}
