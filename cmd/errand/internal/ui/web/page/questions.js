// What agents ask a person: a question, or access to a host or a file.

import { act, button, showFailure } from "./actions.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { state } from "./state.js";

const accessLabels = { yes: "Allow for this conversation", always: "Always allow in this workspace", no: "Refuse" };

/** @param {Question} question @returns {View} */
export function questionView({ id, text, options, access }) {
  const answer = (/** @type {string} */ message) => act([id], "answer", { id, message }, "Answered.");
  return h("article", { key: id, class: "approval panel question" },
    h("pre", { class: "entry" }, text),
    h("div", { class: "entry" }, h("div", { class: "actions" },
      options.map((option) => button(access ? accessLabels[option] : option, () => answer(option).catch(showFailure), { blocked: state.busy.has(id) })),
      !access && button(options.length > 0 ? "Something else…" : "Answer…", () => ask({ title: "Your answer", detail: text, field: "Answer", required: true, verb: "Send", send: answer })))));
}
