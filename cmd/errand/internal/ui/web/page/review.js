// Proposals: those that need a person, and those that were decided.

import { button, undoButton } from "./actions.js";
import { notifyButton } from "./attention.js";
import { checkResult } from "./checks.js";
import { askForComment, commentsView } from "./comments.js";
import { alwaysButton, approveButtons, conflictButtons, editButton, rejectButton, settle } from "./decide.js";
import { diffOf, diffView } from "./diff.js";
import { h } from "./dom.js";
import { byFolder, fileName, inOrder, maxListed, names, overview } from "./files.js";
import { badge, runTitle, word } from "./format.js";
import { questionView } from "./questions.js";
import { verdictOn } from "./signin.js";
import { state, toggle } from "./state.js";

/** A merge stays in view while the lead reviews it, since the person may just have approved what it replaces. @param {ChangedFile} file */
export function needsPerson({ state, merged }) {
  return ["awaiting approval", "conflict", "writing", "running"].includes(state) || (merged && state === "proposed");
}

const openQuestions = () => (state.tasks ?? []).flatMap((task) => task.questions);

export function waitingCount() {
  return state.undecided.filter((file) => needsPerson(file) && !file.twin).length + openQuestions().length;
}

export function inboxView() {
  const waiting = state.undecided.filter(needsPerson);
  settle(waiting);
  const heading = (id, task) => [
    h("h2", null, h("a", { href: `#/task/${id}` }, task?.prompt ?? id)),
    task?.submittedBy && h("p", { class: "muted" }, `Submitted by ${task.submittedBy}`),
  ];
  const lately = (title, files) => files.length > 0 && h("section", { "aria-label": title },
    h("h2", null, title), h("div", { class: "panel" }, files.map((file) => foldedFile(file, true))));
  const { failed = [], written = [] } = Object.groupBy(state.written.filter(({ twin }) => !twin), (file) => (file.state === "failed" ? "failed" : "written"));
  return [
    h("h1", null, "Inbox"),
    state.tasks && waitingCount() === 0 && h("p", { class: "muted" }, "Nothing is waiting for you. ", notifyButton()),
    state.tasks?.filter((task) => task.questions.length > 0).map((task) => h("section", { key: `asks ${task.id}` }, heading(task.id, task), task.questions.map(questionView))),
    [...Map.groupBy(waiting, (file) => file.task)].map(([id, files]) => {
      const task = state.owners.find((each) => each.id === id);
      return h("section", { key: id }, heading(id, task), approvals(files, (run) => task?.runs.find((each) => each.id === run), state.checks));
    }),
    lately("Failed lately", failed),
    lately("Written lately", written),
  ];
}

/** Shows one task's proposals run by run. With commits they are one change, since those go with their files. @param {ChangedFile[]} proposals */
export function approvals(proposals, findRun, knownChecks) {
  const together = proposals.some(({ kind }) => kind === "commits");
  const changes = [...Map.groupBy(inOrder(proposals), (file) => (together ? proposals[0].run : file.run))];
  return [changes.map(([id, files]) => change(id, findRun(id), files, knownChecks)), commentsView(proposals[0].task)];
}

/** Of a large change it opens only the diffs that a model typed, and those that met the person's own edits. @param {ChangedFile[]} files */
function change(id, run, files, knownChecks) {
  const isOpen = (file) => files.length === 1 || (!file.folded && (files.length <= maxListed || !file.byCommand || file.merged || file.state === "conflict"));
  const { open = [], closed = [] } = Object.groupBy(files, (file) => (isOpen(file) ? "open" : "closed"));
  const running = knownChecks.filter((check) => check.task === files[0].task && !check.command && word(check.state) === "running");
  const checks = latestOfEach([...[files[0], ...open].flatMap((file) => diffOf(file).checks?.checks ?? []), ...running]);
  const shared = new Set(files.map(({ reason }) => reason)).size === 1 && files[0].reason;
  return h("article", { key: id, class: "approval panel" },
    h("header", { class: "entry" },
      h("h3", null, run ? runTitle(run) : id),
      files.length > 1 && h("div", { class: "actions" }, rejectButton(files, "Reject all"), approveButtons(files, `Approve all ${names(files)}`, true, open))),
    verdictOn(files[0].task).text && h("p", { class: "reason shared" }, verdictOn(files[0].task).text),
    overview(files),
    [...checks.values()].map((check) => checkResult(check)),
    shared && h("p", { class: "reason shared" }, shared),
    open.map((file, at) => pending(file, files.length > 1 && `${at + 1} of ${files.length}`, shared)),
    files.length > maxListed ? byFolder(id, closed, foldedFile) : closed.map((file) => foldedFile(file)));
}

// latestOfEach keeps one result of each check. Files that were accepted at different times remember different ones.
function latestOfEach(checks) {
  const begun = (check) => Date.parse(check.startedAt) || 0;
  return new Map(checks.toSorted((a, b) => begun(a) - begun(b)).map((check) => [check.name, check]));
}

/** @param {ChangedFile} file */
function pending(file, position, shared) {
  const conflict = file.state === "conflict";
  return h("div", { key: file.id, id: file.id, class: "file" },
    h("div", { class: "entry" },
      position && h("span", { class: "muted" }, position),
      fileName(file),
      !conflict && file.state !== "awaiting approval" && badge(file.state === "proposed" ? "the lead is reviewing it" : file.state),
      h("div", { class: "actions" }, conflict ? conflictButtons(file) : [
        button("Comment", () => askForComment(file), { "aria-label": `Comment on ${file.path}` }), editButton(file),
        rejectButton([file], "Reject"), alwaysButton(file), approveButtons([file], "Approve", !position, [file]),
      ])),
    file.reason && file.reason !== shared && h("p", { class: "reason" }, file.reason),
    file.merged && h("p", { class: "reason" }, "This is not the diff that was here before: it is that change on top of the file as it is now."),
    diffView(file, conflict ? undefined : (line) => askForComment(file, line)));
}

// changeList lists a task's proposals that ask nothing of a person.
export function changeList(task, proposals, undoable) {
  const files = inOrder(proposals);
  const draw = (file) => foldedFile(file, undoable);
  const applied = files.filter(({ state }) => state === "applied");
  return h("section", { "aria-label": "Changes" },
    h("header", null, h("h2", null, "Changes"), undoable && applied.length > 1 && verdictOn(task).may && undoButton(task, "all of this task's changes", "Undo all")),
    h("div", { class: "panel" }, files.length > maxListed ? [overview(files), byFolder(task, files, draw)] : files.map(draw)));
}

/** @param {ChangedFile} file */
function foldedFile(file, undoable = false) {
  const unfolded = state.unfolded.has(file.id);
  const waiting = file.state === "awaiting approval";
  return h("div", { key: file.id, id: file.id, class: "file" },
    h("div", { class: "entry" },
      fileName(file),
      !waiting && badge(file.state),
      file.decidedBy && h("span", { class: "muted" }, `by ${file.decidedBy}`),
      h("div", { class: "actions" },
        button(unfolded ? "Hide diff" : "Show diff", () => toggle(file.id), { class: "link", "aria-expanded": String(unfolded) }),
        waiting && rejectButton([file], "Reject"),
        undoable && file.state === "applied" && file.kind !== "action" && verdictOn(file.task).may && undoButton(file.id, file.path))),
    !waiting && file.reason && h("p", { class: "reason" }, file.reason),
    unfolded && [!waiting && diffOf(file).checks?.checks.map((check) => checkResult(check)), diffView(file, waiting ? (line) => askForComment(file, line) : undefined)]);
}
