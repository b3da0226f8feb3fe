// The result of a check, with what it printed.

import { button, showFailure, stopButton } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, runName, word } from "./format.js";
import { changed } from "./state.js";

const wholeOutputs = new Map();

function showWhole(id) {
  get(`output/${id}`).then(({ text }) => wholeOutputs.set(id, text), showFailure).then(changed);
}

// Beside a diff, where there is no run to name, a failed check starts out open.
export function checkResult(check, run) {
  const status = word(check.state);
  const heading = [badge(status), h("span", null, check.command ? "command " : "check ", h("code", null, check.command || check.name)), run && h("span", { class: "muted" }, `for ${runName(run)}`)];
  if (status === "running") return h("div", { key: check.id, class: "check entry" }, heading, stopButton(check.id, check.command ? "the command" : `the check ${check.name}`));
  return h("details", { key: check.id, class: "check", open: status === "failed" && !run },
    h("summary", { class: "entry" }, heading),
    h("pre", { tabindex: 0 }, wholeOutputs.get(check.id) ?? (check.output || "It printed nothing.")),
    check.outputBlob && !wholeOutputs.has(check.id) && h("p", { class: "entry" }, button("Show all of it", () => showWhole(check.id))));
}
