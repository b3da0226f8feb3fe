// The buttons that decide on proposals. Each names the very revisions that were drawn beside it.

import { act, button, showFailure } from "./actions.js";
import { get } from "./api.js";
import { ask } from "./dialog.js";
import { diffOf, isOnShow, keptHunks } from "./diff.js";
import { inOrder, names } from "./files.js";
import { count } from "./format.js";
import { verdictOn } from "./signin.js";
import { changed, state } from "./state.js";

const settleTime = 600;
let drawnRows = "";
let stillSince = 0;

const seen = (/** @type {ChangedFile} */ { id, revision }) => `${id}@${revision}`;
const idsOf = (/** @type {ChangedFile[]} */ files) => files.map(({ id }) => id);

/** When a row goes, another moves under the pointer. So deciding sleeps for a moment after the rows have changed. @param {ChangedFile[]} files */
export function settle(files) {
  const rows = files.map(seen).join();
  if (rows === drawnRows) return;
  [drawnRows, stillSince] = [rows, performance.now()];
  setTimeout(changed, settleTime + 1);
}

/** @param {ChangedFile[]} files @returns {boolean} */
function isBusy(files) {
  return performance.now() - stillSince < settleTime || files.some(({ id }) => state.busy.has(id));
}

/** Says what an approval did. @param {ChangedFile[]} asked @param {{ files: ChangedFile[], notice: string }} result @returns {string} */
function written(asked, { files, notice }) {
  const verbs = { deleted: "Deleted", action: "Carried out", commits: "Applied" };
  const done = Map.groupBy(inOrder(files.filter(({ state }) => state === "applied")), ({ kind }) => verbs[kind] ?? "Wrote");
  const told = [...done].map(([verb, each]) => `${verb} ${names(each)}.`).join(" ");
  return `${told || `Nothing had to be written: ${names(asked)} had that change already.`} ${notice}`.trim();
}

/** @param {ChangedFile[]} files @param {{ always?: boolean, despiteChecks?: boolean }} how @returns {Promise<unknown>} */
function approve(files, how) {
  const hunks = Object.fromEntries(files.map((file) => [seen(file), keptHunks(file)]).filter(([, kept]) => kept));
  return act(idsOf(files), "approve", { proposals: files.map(seen), hunks, ...how }, (result) => written(files, result));
}

/** @param {ChangedFile[]} files @param {ChangedFile[]} mustRead @returns {{ blocked: boolean, title: string | false }} */
function approvalProps(files, mustRead) {
  const conflicts = files.filter(({ state }) => state === "conflict").length;
  const why = (conflicts > 0 && `Settle ${count(conflicts, "conflict")} first`) ||
    (!mustRead.every(isOnShow) && "The whole diff must be on show first") ||
    (files.some((file) => keptHunks(file)?.length === 0) && "No hunk of a file is taken: reject it instead");
  return { blocked: Boolean(why) || isBusy(files), title: why };
}

/**
 * Past a failed check there are two buttons, so that writing all the same is a choice of its own.
 * @param {ChangedFile[]} files @param {string} label @param {boolean} primary @param {ChangedFile[]} mustRead @returns {View}
 */
export function approveButtons(files, label, primary, mustRead) {
  if (!verdictOn(files[0].task).may) return false;
  const props = approvalProps(files, mustRead);
  const named = (/** @type {string} */ words) => files.length === 1 && words;
  const plain = () => approve(files, {}).catch(showFailure);
  if (!files.some(({ blocked }) => blocked)) return button(label, plain, { ...props, class: primary && "primary", "aria-label": named(`Approve ${names(files)}`) });
  const despite = () => ask({
    title: `Write ${names(files)}, although a required check fails?`, detail: "The check is not run again. Its failure stays on record.",
    verb: "Write despite the failed check", send: () => approve(files, { despiteChecks: true }),
  });
  return [
    button("Approve despite the failed check…", despite, { ...props, "aria-label": named(`Approve ${names(files)} despite the failed check`) }),
    button("Check again", plain, { ...props, title: props.title || "It is written only if the check passes", "aria-label": named(`Check ${names(files)} again`) }),
  ];
}

/** @param {ChangedFile} file @returns {View} */
export function alwaysButton(file) {
  const question = {
    title: `Always allow ${file.path}?`, verb: "Approve and always allow", send: () => approve([file], { always: true }),
    detail: "This change is written now. Later changes to this path that a lead accepts are written without asking you.",
  };
  return verdictOn(file.task).always && diffOf(file).allowable && !file.blocked && !keptHunks(file) &&
    button("Always allow", () => ask(question), { ...approvalProps([file], [file]), "aria-label": `Always allow ${file.path}` });
}

/** @param {ChangedFile[]} files @param {string} reason @returns {Promise<unknown>} */
function reject(files, reason) {
  return act(idsOf(files), "reject", { proposals: idsOf(files), reason }, ({ notice }) => `Rejected ${names(files)}. ${notice}`.trim());
}

/** @param {ChangedFile[]} files @param {string} label @returns {View} */
export function rejectButton(files, label) {
  const question = { title: `Reject ${names(files)}?`, field: "Reason, which the agent hears", verb: "Reject", send: (/** @type {string} */ reason) => reject(files, reason) };
  return button(label, () => ask(question), { "aria-label": files.length === 1 && `Reject ${names(files)}` });
}

/** @param {ChangedFile} file @returns {View} */
export function editButton(file) {
  const edit = async () => ask({
    title: `Edit ${file.path}`, field: "The file as it is to be written", value: await get(`content/${file.id}`), code: true, verb: "Save",
    detail: "Saving writes nothing yet. The agent hears what you changed.",
    send: (content) => act([file.id], "amend", { proposal: seen(file), content }, "Saved. Approve it to write it."),
  });
  return verdictOn(file.task).may && diffOf(file).editable && button("Edit", () => edit().catch(showFailure), { "aria-label": `Edit ${file.path}` });
}

/** @param {ChangedFile} file @returns {View} */
export function conflictButtons(file) {
  const choice = (/** @type {string} */ label, /** @type {() => Promise<unknown>} */ send) =>
    button(label, () => send().catch(showFailure), { blocked: isBusy([file]), "aria-label": `${label}: ${file.path}` });
  const redo = async () => {
    const { id } = await act([file.id], "redo", { id: seen(file) }, "");
    location.hash = `#/task/${id}`;
  };
  return [
    choice("Take mine", () => reject([file], "the user keeps their own version")),
    verdictOn(file.task).may && diffOf(file).settleable && choice("Take the agent's", () => act([file.id], "amend", { proposal: seen(file) }, "Its diff now shows what you would lose. Approve it to write it.")),
    editButton(file),
    choice("Have the agent redo it", redo),
  ];
}
