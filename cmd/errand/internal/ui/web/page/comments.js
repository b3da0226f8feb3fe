// Comments on the lines of a change, which go to its agent as one message.

import { act, button, showFailure } from "./actions.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { changed, state } from "./state.js";

/** @typedef {{ path: string, old?: number, new?: number, text: string, remark: string }} Comment */

/** @param {string} task @returns {Comment[]} */
const commentsOn = (task) => state.drafts.get(`comments ${task}`) ?? [];

/** @param {string} task @param {Comment[]} comments */
function keep(task, comments) {
  state.drafts.set(`comments ${task}`, comments);
  changed();
}

const place = (/** @type {Comment} */ comment) => comment.path + (comment.new || comment.old ? `:${comment.new || comment.old}` : "");

/** Without a line, the comment is on the whole file. @param {ChangedFile} file @param {DiffLine} [line] */
export function askForComment({ task, path }, line) {
  const comment = { path, old: line?.old, new: line?.new, text: line?.spans.map(({ text }) => text).join("") ?? "", remark: "" };
  ask({
    title: `Comment on ${place(comment)}`, detail: line ? comment.text : "To comment on one line, click its number.", field: "Comment", required: true, verb: "Add",
    send: async (remark) => keep(task, [...commentsOn(task), { ...comment, remark }]),
  });
}

/** @param {string} task @returns {View} */
export function commentsView(task) {
  const comments = commentsOn(task);
  const send = async () => {
    const { id } = await act([`comments ${task}`], "comments", { task, comments }, "Sent.");
    keep(task, []);
    location.hash = `#/task/${id}`;
  };
  return comments.length > 0 && h("div", { class: "panel comments" },
    comments.map((comment) => h("p", { class: "entry" }, h("code", null, place(comment)), comment.remark,
      h("span", { class: "actions" }, button("Remove", () => keep(task, comments.filter((other) => other !== comment)), { class: "link" })))),
    h("p", { class: "entry" }, button(`Send ${count(comments.length, "comment")} to the agent`, () => send().catch(showFailure), { class: "primary", blocked: state.busy.has(`comments ${task}`) })));
}
