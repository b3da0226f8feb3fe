// The result of a check, with what it printed.

import { stopButton } from "./actions.js";
import { h } from "./dom.js";
import { badge, runName, word } from "./format.js";

// Beside a diff, where there is no run to name, a failed check starts out open.
export function checkResult(check, run) {
  const status = word(check.state);
  const heading = [badge(status), h("span", null, check.command ? "command " : "check ", h("code", null, check.command || check.name)), run && h("span", { class: "muted" }, `for ${runName(run)}`)];
  if (status === "running") return h("div", { key: check.id, class: "check entry" }, heading, stopButton(check.id, check.command ? "the command" : `the check ${check.name}`));
  return h("details", { key: check.id, class: "check", open: status === "failed" && !run },
    h("summary", { class: "entry" }, heading),
    h("pre", { tabindex: 0 }, check.output || "It printed nothing."));
}
