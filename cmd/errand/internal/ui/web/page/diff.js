// Fetches and draws a proposal's diff.

import { button } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { lexer } from "./syntax.js";
import { changed, state, toggle } from "./state.js";

const foldedLines = 400;
const signs = { added: "+", removed: "−" };

const diffs = new Map();

// diffOf returns what has arrived of a proposal's latest revision: nothing yet, { error }, or { checks, rows, hidden }.
export function diffOf({ id, revision }) {
  if (diffs.get(id)?.revision !== revision) {
    const diff = { revision };
    diffs.set(id, diff);
    get(`diff/${id}`).then(
      (file) => Object.assign(diff, { checks: file.proposal.checks, allowable: file.allowable, ...drawn(file) }),
      (error) => Object.assign(diff, { error }),
    ).then(changed);
  }
  return diffs.get(id);
}

export function drawn({ proposal, lines }) {
  const lex = lexer(proposal.path);
  return { rows: lines.map((line) => row(line, lex)), hidden: lines.filter((line) => line.hidden).length };
}

// isWhole is true once every line of a diff is in the page.
export function isWhole(id, { rows }) {
  return rows !== undefined && (rows.length <= foldedLines || state.unfolded.has(`rest ${id}`));
}

export function isOnShow(proposal) {
  return isWhole(proposal.id, diffOf(proposal));
}

export function diffView(proposal) {
  const diff = diffOf(proposal);
  const retry = () => {
    diffs.delete(proposal.id);
    changed();
  };
  if (diff.error) return h("p", { class: "alert bad" }, `The diff cannot be read: ${diff.error.message} `, button("Try again", retry));
  if (!diff.rows) return h("p", { class: "entry muted" }, "Loading the diff…");
  return linesView(proposal.id, diff);
}

export function linesView(id, diff) {
  const whole = isWhole(id, diff);
  if (diff.whole !== whole) {
    Object.assign(diff, { whole, table: h("table", { class: "diff" }, h("tbody", null, whole ? diff.rows : diff.rows.slice(0, foldedLines))) });
  }
  return [
    diff.hidden > 0 && h("p", { class: "alert warn" }, `Invisible or control characters are spelled out on ${count(diff.hidden, "marked line")}.`),
    diff.table,
    !whole && h("p", { class: "entry" }, button(`Show the other ${count(diff.rows.length - foldedLines, "line")}`, () => toggle(`rest ${id}`))),
  ];
}

// code cuts a line wherever a colour or a changed word begins or ends.
function code({ text, changed = [] }, coloured) {
  const cuts = [...new Set([0, text.length, ...changed, ...coloured.flatMap(([start, end]) => [start, end])])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, i) => {
    const start = cuts[i];
    const kind = coloured.find(([from, to]) => from <= start && start < to)?.[2];
    const differs = changed.some((from, at) => at % 2 === 0 && from <= start && start < changed[at + 1]);
    return kind || differs ? h(differs ? "mark" : "span", { class: kind }, text.slice(start, end)) : text.slice(start, end);
  });
}

function row(line, lex) {
  return h("tr", { class: `${line.kind} ${line.hidden ? "marked" : ""}` },
    h("td", { class: "number" }, line.old),
    h("td", { class: "number" }, line.new),
    h("td", { class: "sign" }, signs[line.kind]),
    h("td", { class: "code" }, code(line, line.kind === "note" ? [] : lex(line.text))));
}
