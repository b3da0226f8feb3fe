// The cluster: who serves what, and what waits.

import { h, table } from "./dom.js";
import { duration } from "./format.js";
import { state } from "./state.js";

export function statusView() {
  if (!state.status) return [h("h1", null, "Status"), !state.problem && h("p", { class: "muted" }, "Asking who is there…")];
  const { cluster, absences, words, policies, publishing } = state.status;
  const section = (title, heads, rows) => rows.length > 0 && h("section", { "aria-label": title }, h("h2", null, title), table(heads, rows));
  return [
    h("h1", null, "Status"),
    h("p", { class: "muted" }, `NATS ${cluster.natsVersion}`),
    absences?.map((absence) => h("p", { class: "alert warn", role: "alert" }, absence)),
    section("Processes", ["Role", "Serves", "Busy", "Version", "Up for"], cluster.processes.map((process, at) => [
      [process.role, h("small", null, process.holder)],
      [process.workspace || words[process.queue], h("small", null, publishing[at]),
        process.unready && h("span", { class: "status warn" }, `unready: ${process.unready}`)],
      process.slots > 0 ? `${process.busy} of ${process.slots}` : "–",
      process.version,
      duration(Math.max(0, Date.now() - Date.parse(process.startedAt))),
    ])),
    section("Queues", ["Queue", "Held", "Waiting", "Of batches", "Last taken"], cluster.queues.map((queue) => [
      words[queue.name], `${queue.held}`, `${queue.waiting}`, `${queue.waitingBulk}`, queue.stalled ? `${duration(1000 * parseFloat(queue.stalled))} ago` : "–",
    ])),
    section("Workspaces", ["Workspace", "Policy"], cluster.workspaces.map(({ name, folder }, at) => [[name, h("small", null, folder)], policies[at]])),
  ];
}
