// Fetches a proposal's diff page by page, and draws it.

import { button, showFailure } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { changed } from "./state.js";

// Nobody is made to page through more than this before they may approve.
const mostRequiredLines = 2400;
const signs = { added: "+", removed: "−" };

/**
 * What has arrived of one revision's diff, and the hunks of it that the person leaves out.
 * @typedef {Partial<DiffPage> & { revision: number, leftOut: Set<number>, error?: Error, loading?: boolean, drawn?: { key: string, table: View } }} Diff
 */

/** @type {Map<string, Diff>} */
const diffs = new Map();

/** Asks for a file's diff unless that has been done. @param {ChangedFile} file @returns {Diff} */
export function diffOf({ id, revision }) {
  if (diffs.get(id)?.revision !== revision) {
    /** @type {Diff} */
    const diff = { revision, leftOut: new Set() };
    diffs.set(id, diff);
    get(`diff/${id}`).then((page) => Object.assign(diff, page), (error) => Object.assign(diff, { error })).then(changed);
  }
  return diffs.get(id);
}

/** Takes in a first page that came with something else. @param {DiffPage} page */
export function learnDiff(page) {
  if (diffs.get(page.file.id)?.revision !== page.file.revision) diffs.set(page.file.id, { ...page, revision: page.file.revision, leftOut: new Set() });
}

/** @param {ChangedFile} file @returns {boolean} */
export function isOnShow(file) {
  const { lines, total } = diffOf(file);
  return lines !== undefined && lines.length >= Math.min(total, mostRequiredLines);
}

/** Returns the hunks to write, or nothing if all are. @param {ChangedFile} file @returns {number[] | undefined} */
export function keptHunks(file) {
  const diff = diffs.get(file.id);
  if (diff?.revision !== file.revision || diff.leftOut.size === 0) return undefined;
  return Array.from({ length: diff.hunks }, (_, i) => i + 1).filter((hunk) => !diff.leftOut.has(hunk));
}

/**
 * @param {ChangedFile} file
 * @param {(line: DiffLine) => void} [comment] is given while the file is under review. Its hunks can then be left out too.
 * @returns {View}
 */
export function diffView(file, comment) {
  const diff = diffOf(file);
  const retry = () => {
    diffs.delete(file.id);
    changed();
  };
  if (diff.error) return h("p", { class: "alert bad" }, `The diff cannot be read: ${diff.error.message} `, button("Try again", retry));
  if (!diff.lines) return h("p", { class: "entry muted" }, "Loading the diff…");
  const key = `${diff.lines.length} ${[...diff.leftOut]} ${Boolean(comment)}`;
  if (diff.drawn?.key !== key) {
    diff.drawn = { key, table: h("table", { class: "diff" }, h("tbody", null, diff.lines.map((line) => row(line, diff, comment)))) };
  }
  const hidden = diff.lines.filter((line) => line.hidden).length;
  const left = diff.total - diff.lines.length;
  return [
    hidden > 0 && h("p", { class: "alert warn" }, `Invisible or control characters are spelled out on ${count(hidden, "marked line")}.`),
    diff.drawn.table,
    left > 0 && h("p", { class: "entry" }, button(`Show more: ${count(left, "line")} left`, () => loadMore(file, diff), { blocked: diff.loading })),
  ];
}

/** @param {ChangedFile} file @param {Diff} diff */
async function loadMore(file, diff) {
  diff.loading = true;
  /** @type {DiffPage | void} */
  const page = await get(`diff/${file.id}?from=${diff.lines.length}`).catch(showFailure);
  if (page && page.file.revision === diff.revision) diff.lines = [...diff.lines, ...page.lines];
  diff.loading = false;
  changed();
}

/** @param {DiffLine} line @param {Diff} diff @param {(line: DiffLine) => void} [comment] @returns {View} */
function row(line, diff, comment) {
  const numbered = !line.continued && (line.old || line.new);
  const number = (/** @type {number} */ value) =>
    h("td", { class: "number", ...(comment && numbered && { title: "Comment on this line", onclick: () => comment(line) }) }, numbered && value);
  const code = line.spans.map(({ text, syntax, changed }) => (syntax || changed ? h(changed ? "mark" : "span", { class: syntax }, text) : text));
  return h("tr", { class: `${line.kind} ${line.hidden ? "marked" : ""} ${diff.leftOut.has(line.hunk) ? "left-out" : ""}` },
    number(line.old),
    number(line.new),
    h("td", { class: "sign" }, line.continued ? "↪" : signs[line.kind]),
    h("td", { class: "code" }, code, line.kind === "hunk" && comment && diff.hunks > 1 && hunkChoice(line.hunk, diff)));
}

/** @param {number} hunk @param {Diff} diff @returns {View} */
function hunkChoice(hunk, { leftOut, hunks }) {
  const onchange = () => {
    if (!leftOut.delete(hunk)) leftOut.add(hunk);
    changed();
  };
  return h("label", null, h("input", { type: "checkbox", checked: !leftOut.has(hunk), onchange }), `Take hunk ${hunk} of ${hunks}`);
}
