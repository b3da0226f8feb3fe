// Buttons, and the requests behind them.

import { post } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { changed, state } from "./state.js";

const noticeTime = 4000;

let catchUp;

// afterEachAction sets how the page reads its state again. It is passed in, since the modules that read import this one.
export function afterEachAction(read) {
  catchUp = read;
}

// button ignores a double click's second half, by when another button may have moved under the pointer.
// It is never disabled outright, as that would drop the focus.
/** @param {{ blocked?: boolean, [attribute: string]: unknown }} [options] */
export function button(label, onPress, options = {}) {
  const { blocked = false, ...props } = options;
  const onclick = (event) => {
    if (!blocked && event.detail < 2) onPress();
  };
  return h("button", { type: "button", "aria-disabled": blocked && "true", onclick, ...props }, label);
}

export function notify(text, failed = false) {
  const notice = (state.notice = text ? { text, failed } : null);
  changed();
  if (notice && !failed) setTimeout(() => state.notice === notice && notify(""), noticeTime);
}

// act sends a request, and marks the things that it is about as busy until the page has caught up.
export async function act(about, path, body, done) {
  for (const id of about) state.busy.add(id);
  notify("");
  try {
    const result = await post(path, body);
    notify(typeof done === "function" ? done(result) : done);
    return result;
  } finally {
    await catchUp();
    for (const id of about) state.busy.delete(id);
    changed();
  }
}

export function showFailure(error) {
  notify(error.message, true);
}

export function steerButton(id, name) {
  const send = (message) => act([], "steer", { id, message }, "Sent. It hears this before its next step.");
  return button("Steer", () => ask({ title: `Steer ${name}`, field: "Message", required: true, verb: "Send", send }), { "aria-label": `Steer ${name}` });
}

const editsKept = "Edits so far are kept as proposals.";

export function stopButton(id, name, label = "Stop", detail = editsKept) {
  const send = () => act([], "stop", { id }, "Stopping.");
  return button(label, () => ask({ title: `Stop ${name}?`, detail, verb: "Stop", send }), { "aria-label": `Stop ${name}` });
}

export const wholeTask = `This stops the whole task, with every sub-agent. ${editsKept}`;

export function undoButton(id, name, label = "Undo") {
  const send = () => act([], "undo", { id }, (result) => `Undone. ${result.notice}`.trim());
  return button(label, () => ask({ title: `Undo ${name}?`, detail: "Later edits by others are kept.", verb: "Undo", send }), { "aria-label": `Undo ${name}` });
}


// rewindButton takes a turn back, and puts its prompt where the next message is written.
export function rewindButton({ id, continues }, prompt) {
  const send = async () => {
    await act([id], "rewind", { id }, ({ notice }) => `Rewound. ${notice}`.trim());
    state.drafts.set(continues || "new", prompt);
    location.hash = continues ? `#/task/${continues}` : "#/new";
  };
  const detail = "Their files and commits are taken back, what they left waiting is rejected, and the agent forgets them. Later edits by others are kept.";
  return button("Rewind to before this", () => ask({ title: "Take back this turn and all later ones?", detail, verb: "Rewind", send }), { class: "link" });
}
