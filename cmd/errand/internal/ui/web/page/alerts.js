// What went wrong with a task, and what can be done about it from here.

import { act, button, showFailure, stopButton, wholeTask } from "./actions.js";
import { revealCard } from "./cards.js";
import { chosenModel, modelField, submit } from "./compose.js";
import { h } from "./dom.js";
import { badge, count, fellShort, isLive, runTitle, standing, tone } from "./format.js";
import { state } from "./state.js";

const namedShortfalls = 6;
// With this many retries, a wait for the model is no passing one.
const lasting = 3;

export function alerts(task) {
  const { report } = task;
  const [main, ...rest] = task.runs.values();
  const short = rest.filter(fellShort);
  const why = report.error || task.why.get(main?.id);
  const refused = [...task.runs.values()].find((run) => isLive(run) && run.retries >= lasting && run.waiting);
  return [
    report.status === "STATUS_INTERRUPTED" && interruption(report),
    refused && h("div", { class: "alert warn next" },
      h("p", null, h("strong", null, "The model's server keeps refusing"), `: ${refused.waiting}. It goes on trying for some minutes.`),
      stopButton(report.id, "the task", "Stop, to try another model", wholeTask)),
    fellShort(report) && h("div", { class: `alert ${tone(standing(report))} next`, role: "alert" },
      h("p", null, h("strong", null, `${standing(report).toUpperCase()}: this task did not deliver`), why && `: ${why}`),
      nextStep(report, main)),
    standing(report) === "cancelled" && h("div", { class: "alert plain next" }, h("p", null, "This task was stopped."), nextStep(report, main)),
    short.length > 0 && h("div", { class: "alert warn", role: "alert" },
      h("strong", null, `${short.length} of ${count(rest.length, "sub-agent")} did not deliver`),
      h("ul", null,
        short.slice(0, namedShortfalls).map((run) => h("li", { key: run.id },
          badge(standing(run)), button(runTitle(run), () => revealCard(run.id), { class: "link" }), h("span", null, task.why.get(run.id)))),
        short.length > namedShortfalls && h("li", null, `and ${short.length - namedShortfalls} more, marked below`))),
  ];
}

function interruption({ id, campaign }) {
  const resume = () => act([id], "resume", { id }, "It goes on where it was.").catch(showFailure);
  return h("div", { class: "alert warn next" },
    h("p", null, "The command that hosted this task is gone. Its steps and drafts are kept."),
    !campaign && button("Resume", resume, { class: "primary", blocked: state.busy.has(id) }));
}

// nextStep follows the task up, with fresh limits and perhaps another model.
function nextStep(report, main) {
  if (report.campaign || report.rewound || state.later) return false;
  const cutShort = ["partial", "cancelled"].includes(standing(report));
  const [verb, prompt] = cutShort ? ["Carry on", "Carry on where you stopped."] : ["Try again", "That did not deliver. Try again, and do the work with your tools."];
  const key = `again ${report.id}`;
  const onsubmit = (event) => {
    event.preventDefault();
    if (!state.busy.has(key)) submit(key, { prompt, continues: report.id, retry: true, again: !main?.steps, model: chosenModel(report.id) }).catch(showFailure);
  };
  return h("form", { class: "actions", onsubmit }, modelField(report.id, report.model || main?.model), h("button", { class: "primary" }, verb));
}
