// Proposals: those that need a person, and those that were decided.

import { act, button, showFailure, undoButton } from "./actions.js";
import { checkResult } from "./checks.js";
import { ask } from "./dialog.js";
import { diffOf, diffView, isOnShow } from "./diff.js";
import { h } from "./dom.js";
import { badge, count, runTitle, word } from "./format.js";
import { changed, state, toggle } from "./state.js";

// A run with more files than this is summed up, and shows only the diffs that a model typed.
const maxListed = 30;
const settleTime = 600;

// That a file is not on the allow-list goes without saying.
const notableReason = ({ reason, reasonCode }) => (reasonCode === "REASON_CODE_NOT_ALLOWED" ? "" : reason);

export function needsPerson(proposal) {
  return ["awaiting approval", "conflict", "writing", "running"].includes(word(proposal.state));
}

export function inboxView() {
  settle(state.undecided.filter(needsPerson));
  const byTask = Map.groupBy(state.undecided.filter(needsPerson), (proposal) => proposal.task);
  return [
    h("h1", null, "Inbox"),
    state.tasks && byTask.size === 0 && h("p", { class: "muted" }, "Nothing is waiting for you."),
    [...byTask].map(([id, proposals]) => {
      const task = state.tasks.find((each) => each.id === id);
      return h("section", { key: id },
        h("h2", null, h("a", { href: `#/task/${id}` }, task?.prompt ?? id)),
        task?.submittedBy && h("p", { class: "muted" }, `Submitted by ${task.submittedBy}`),
        approvals(proposals, (run) => task?.runs.find((each) => each.id === run), state.checks));
    }),
    state.written.length > 0 && h("section", { "aria-label": "Written lately" },
      h("h2", null, "Written lately"), h("div", { class: "panel" }, oncePerMove(state.written).map((file) => foldedFile(file, true)))),
  ];
}

// approvals shows proposals run by run. findRun may not know a run of an old task.
export function approvals(proposals, findRun, knownChecks) {
  return [...Map.groupBy(proposals, (proposal) => proposal.run)].map(([id, all]) => {
    const run = findRun(id);
    const files = oncePerMove(all);
    const listed = files.length > maxListed ? files.filter((file) => !file.byCommand) : files;
    const running = knownChecks.filter((check) => check.task === files[0].task && !check.command && word(check.state) === "running");
    const checks = latestOfEach([...[files[0], ...listed].flatMap((file) => diffOf(file).checks ?? []), ...running]);
    const reasons = new Set(files.map(notableReason));
    const shared = reasons.size === 1 && notableReason(files[0]);
    const look = ![...checks.values()].some((check) => word(check.state) === "failed") && "primary";
    return h("article", { key: id, class: "approval panel" },
      h("header", { class: "entry" },
        h("h3", null, run ? runTitle(run) : id),
        files.length > 1 && h("div", { class: "actions" }, rejectButton(files, "Reject all"), approveButton(files, `Approve all ${count(files.length, noun(files))}`, look, listed))),
      [...checks.values()].map((check) => checkResult(check)),
      shared && h("p", { class: "reason shared" }, shared),
      listed.length < files.length && byFolder(id, files.filter((file) => file.byCommand), foldedFile),
      listed.map((file) => pending(file, files.length === 1 && look, shared)));
  });
}

// latestOfEach keeps one result of each check. Files that were accepted at different times remember different ones.
function latestOfEach(checks) {
  const begun = (check) => Date.parse(check.startedAt) || 0;
  return new Map(checks.toSorted((a, b) => begun(a) - begun(b)).map((check) => [check.name, check]));
}

// When a row goes, another moves under the pointer. So approving sleeps for a moment after the rows have changed.
let drawnRows = "";
let stillSince = 0;

export function settle(proposals) {
  const rows = proposals.map(({ id, revision }) => `${id}@${revision}`).join();
  if (rows === drawnRows) return;
  [drawnRows, stillSince] = [rows, performance.now()];
  setTimeout(changed, settleTime + 1);
}

// oncePerMove keeps a move's new half, which has the diff of both and is decided with the other.
function oncePerMove(proposals) {
  const present = new Set(proposals.map(({ id }) => id));
  return proposals.filter(({ movedTo, partner }) => !movedTo || !present.has(partner));
}

// byFolder draws a folder's files only once it is opened.
function byFolder(key, files, draw) {
  return [...Map.groupBy(files, ({ path }) => path.split("/").slice(0, -1).slice(0, 2).join("/") || ".")].map(([folder, inside]) => {
    const fold = `${key} ${folder}`;
    const unfolded = state.unfolded.has(fold);
    const sum = (field) => inside.reduce((total, file) => total + file[field], 0);
    return h("div", { key: fold, class: "file" },
      h("div", { class: "entry" },
        fileName({ path: `${folder}/`, addedLines: sum("addedLines"), removedLines: sum("removedLines") }),
        h("span", { class: "muted" }, count(inside.length, "file")),
        h("div", { class: "actions" }, button(unfolded ? "Hide files" : "Show files", () => toggle(fold), { class: "link", "aria-expanded": String(unfolded) }))),
      unfolded && inside.map((file) => draw(file)));
  });
}

function pending(proposal, look, shared) {
  return h("div", { key: proposal.id, class: "file" },
    h("div", { class: "entry" },
      fileName(proposal),
      word(proposal.state) !== "awaiting approval" && badge(word(proposal.state)),
      proposal.replaces && badge("merged"),
      h("div", { class: "actions" },
        rejectButton([proposal], "Reject"), diffOf(proposal).allowable && !failedCheck([proposal]) && alwaysButton(proposal), approveButton([proposal], "Approve", look))),
    ![shared, ""].includes(notableReason(proposal)) && h("p", { class: "reason" }, proposal.reason),
    proposal.replaces && h("p", { class: "reason" }, "This is not the diff that was here before: it is that change on top of the file as it is now."),
    diffView(proposal));
}

const linkMode = 0o120000;

export function fileName({ path, addedLines, removedLines, movedFrom, binary, baseMode, newMode, action, addsSecret, addsMask }) {
  if (action) return [h("code", { class: "path" }, path), h("span", { class: "muted" }, "an action, which cannot be undone")];
  const link = baseMode === linkMode || newMode === linkMode;
  const mode = !link && newMode && newMode !== baseMode && `mode ${(newMode & 0o777).toString(8)}`;
  const kinds = [movedFrom && `moved from ${movedFrom}`, link && "link", mode, binary && "binary"].filter(Boolean).join(", ");
  return [h("code", { class: "path" }, path), kinds && h("span", { class: "muted" }, kinds),
    addsSecret && h("strong", null, "adds a secret"), addsMask && h("strong", null, "has a mask in place of a secret"), h("span", { class: "size" }, h("ins", null, `+${addedLines}`), h("del", null, `−${removedLines}`))];
}

function noun(proposals) {
  return proposals.some(({ action }) => action) ? "change" : "file";
}

function names(proposals) {
  return proposals.length === 1 ? proposals[0].path : count(proposals.length, noun(proposals));
}

// approve names the very proposals that were drawn beside its button, at the revisions that were drawn.
function approve(proposals, always) {
  const ids = proposals.map(({ id }) => id);
  const written = (result) => {
    const done = oncePerMove(result.proposals.filter((proposal) => word(proposal.state) === "applied"));
    const verb = proposals.some(({ action }) => action) ? "Carried out" : "Wrote";
    return `${result.notice} ${done.length > 0 ? `${verb} ${names(done)}.` : `Nothing had to be written: ${names(proposals)} had that change already.`}`.trim();
  };
  return act(ids, "approve", { proposals: proposals.map(({ id, revision }) => `${id}@${revision}`), always, despiteChecks: !always && failedCheck(proposals) }, written);
}

// A check that was only stopped is run again by an ordinary approval.
function failedCheck(proposals) {
  return proposals.some((proposal) => (proposal.checks ?? diffOf(proposal).checks)?.some((check) => word(check.state) === "failed"));
}

function approvalProps(proposals, listed = proposals) {
  const unseen = !listed.every(isOnShow);
  return { blocked: unseen || performance.now() - stillSince < settleTime || proposals.some(({ id }) => state.busy.has(id)), title: unseen && "The whole diff must be on show first" };
}

function approveButton(proposals, label, look, listed) {
  const despite = failedCheck(proposals) ? " despite the failed check" : "";
  return button(label + despite, () => approve(proposals, false).catch(showFailure), {
    ...approvalProps(proposals, listed), class: look, "aria-label": proposals.length === 1 && `Approve ${names(proposals)}${despite}`,
  });
}

function alwaysButton(proposal) {
  const question = {
    title: `Always allow ${proposal.path}?`, verb: "Approve and always allow", send: () => approve([proposal], true),
    detail: "This change is written now. Later changes to this path that a lead accepts are written without asking you.",
  };
  return button("Always allow", () => ask(question), { ...approvalProps([proposal]), "aria-label": `Always allow ${proposal.path}` });
}

function rejectButton(proposals, label) {
  const ids = proposals.map(({ id }) => id);
  const send = (reason) => act(ids, "reject", { proposals: ids, reason }, (result) => `${result.notice ?? ""} Rejected ${names(proposals)}.`.trim());
  const question = { title: `Reject ${names(proposals)}?`, field: "Reason, which a running lead hears", verb: "Reject", send };
  return button(label, () => ask(question), { "aria-label": proposals.length === 1 && `Reject ${names(proposals)}` });
}

// changeList lists a task's proposals that ask nothing of a person.
export function changeList(task, proposals, undoable) {
  const files = oncePerMove(proposals);
  const draw = (file) => foldedFile(file, undoable);
  const applied = files.filter((proposal) => word(proposal.state) === "applied");
  return h("section", { "aria-label": "Changes" },
    h("header", null, h("h2", null, "Changes"), undoable && applied.length > 1 && undoButton(task, "all of this task's changes", "Undo all")),
    h("div", { class: "panel" }, files.length > maxListed ? byFolder(task, files, draw) : files.map(draw)));
}

function foldedFile(proposal, undoable) {
  const unfolded = state.unfolded.has(proposal.id);
  return h("div", { key: proposal.id, class: "file" },
    h("div", { class: "entry" },
      fileName(proposal),
      badge(word(proposal.state)),
      proposal.decidedBy && h("span", { class: "muted" }, `by ${proposal.decidedBy}`),
      h("div", { class: "actions" },
        button(unfolded ? "Hide diff" : "Show diff", () => toggle(proposal.id), { class: "link", "aria-expanded": String(unfolded) }),
        undoable && word(proposal.state) === "applied" && !proposal.action && undoButton(proposal.id, proposal.path))),
    proposal.reason && h("p", { class: "reason" }, proposal.reason),
    unfolded && [diffOf(proposal).checks?.map((check) => checkResult(check)), diffView(proposal)]);
}
