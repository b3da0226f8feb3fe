// The result of a check, with what it printed.

import { act, button, showFailure, stopButton } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, runName, word } from "./format.js";
import { changed, state } from "./state.js";

const wholeOutputs = new Map();

function showWhole(id) {
  get(`output/${id}`).then(({ text }) => wholeOutputs.set(id, text), showFailure).then(changed);
}

const previews = new Map();

// previewLink forwards a port on request, and then links to it.
function previewLink({ task }, port) {
  const key = `${task} ${port}`;
  const forward = () => act([key], "forward", { task, port }, "").then((address) => previews.set(key, address), showFailure).then(changed);
  return previews.has(key)
    ? h("a", { href: `http://${previews.get(key)}`, target: "_blank", rel: "noreferrer noopener" }, `Open http://${previews.get(key)}`)
    : button(`Preview port ${port}`, forward, { blocked: state.busy.has(key) });
}

function stopControl(check) {
  if (!check.command) return stopButton(check.id, `the check ${check.name}`, "Stop", "It then counts as not passed.");
  return stopButton(check.id, "the command", "Stop", "What this command has changed in the workspace is dropped. The agent's other edits are kept.");
}

// Beside a diff, where there is no run to name, a failed check starts out open.
// Printing is the output so far of one that runs and has no card to show it on.
export function checkResult(check, run, open = false, printing = "") {
  const status = word(check.state);
  const heading = [badge(status), check.droppedChanges && badge("changes dropped"), h("span", null, check.background && "background ", check.command ? "command " : "check ", h("code", null, check.command || check.name)), run && h("span", { class: "muted" }, `for ${runName(run)}`)];
  if (status === "running") {
    return h("div", { key: check.id, class: "check" },
      h("div", { class: "entry" }, heading, check.ports.map((port) => previewLink(check, port)), stopControl(check)),
      printing && h("pre", { tabindex: 0 }, printing));
  }
  return h("details", { key: check.id, class: "check", open: open || (status === "failed" && !run) },
    h("summary", { class: "entry" }, heading),
    h("pre", { tabindex: 0 }, wholeOutputs.get(check.id) ?? (check.output || "It printed nothing.")),
    check.outputBlob && !wholeOutputs.has(check.id) && h("p", { class: "entry" }, button("Show all of it", () => showWhole(check.id))));
}
