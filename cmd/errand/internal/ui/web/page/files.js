// Lists of files: their names, kinds and flags, and summaries of many.

import { button } from "./actions.js";
import { h } from "./dom.js";
import { badge, count } from "./format.js";
import { state, toggle } from "./state.js";

/** A change with more files than this is summed up by folder. */
export const maxListed = 30;
const namedInWarning = 10;

/** Lists a move once, and puts conflicts first, then source, and generated files last. @param {ChangedFile[]} files @returns {ChangedFile[]} */
export function inOrder(files) {
  const byPath = (/** @type {ChangedFile} */ a, /** @type {ChangedFile} */ b) => (a.kind === "action" ? 0 : Number(a.path > b.path) - Number(a.path < b.path));
  return files.filter((file) => !file.twin).sort((a, b) => a.rank - b.rank || byPath(a, b));
}

/** @param {ChangedFile[]} files @returns {string} */
export function names(files) {
  if (files.length === 1) return files[0].kind === "commits" ? files[0].detail : files[0].path;
  return count(files.length, files.some(({ kind }) => kind === "action" || kind === "commits") ? "change" : "file");
}

/** Counts files by kind, such as "3 new, 12 deleted". @param {ChangedFile[]} files @returns {string} */
export function kinds(files) {
  return [...Map.groupBy(files, ({ kind }) => kind)].map(([kind, each]) => {
    if (kind === "commits") return each.map(({ detail }) => detail).join(", ");
    return kind === "action" ? count(each.length, kind) : `${each.length} ${kind}`;
  }).join(", ");
}

/** @param {ChangedFile[]} files @returns {View} */
function size(files) {
  const sum = (/** @type {"added" | "removed"} */ field) => files.reduce((total, file) => total + (file[field] ?? 0), 0);
  return sum("added") + sum("removed") > 0 && h("span", { class: "size" }, h("ins", null, `+${sum("added")}`), h("del", null, `−${sum("removed")}`));
}

/** @param {ChangedFile} file @returns {View} */
export function fileName(file) {
  const { path, kind, detail, flags = [], folded, amended } = file;
  return [
    h("span", { class: `kind ${kind}` }, kind),
    h("code", { class: "path" }, path),
    h("span", { class: "muted" }, [kind === "action" ? "it cannot be undone" : detail, folded && "generated", amended && "as you changed it"].filter(Boolean).join(", ")),
    flags.map((flag) => h("span", { class: `badge ${flag === "conflict" ? "bad" : "warn"}` }, flag)),
    size([file]),
  ];
}

/** Sums a change up. A short one is listed, and of a long one the deleted and flagged files are named. @param {ChangedFile[]} files @returns {View} */
export function overview(files) {
  const flagged = Map.groupBy(files.flatMap(({ kind, flags = [], path }) => [...(kind === "deleted" ? [kind] : []), ...flags].map((flag) => ({ flag, path }))), ({ flag }) => flag);
  const warning = (/** @type {string} */ flag, /** @type {{ path: string }[]} */ each) => h("li", { class: "flagged" },
    h("strong", null, `${flag}: `), each.slice(0, namedInWarning).map(({ path }) => path).join(", "), each.length > namedInWarning && ` and ${each.length - namedInWarning} more`);
  const entry = (/** @type {ChangedFile} */ file) => h("li", { key: file.id, onclick: () => document.getElementById(file.id)?.scrollIntoView() }, fileName(file));
  return files.length > 1 && h("div", { class: "overview" },
    h("p", null, h("strong", null, kinds(files)), " ", size(files)),
    h("ul", null, files.length > maxListed ? [...flagged].map(([flag, each]) => warning(flag, each)) : files.map(entry)));
}

/** Draws a folder's files only once it is opened. @param {string} key @param {ChangedFile[]} files @param {(file: ChangedFile) => View} draw @returns {View} */
export function byFolder(key, files, draw) {
  return [...Map.groupBy(files, ({ path }) => path.split("/").slice(0, -1).slice(0, 2).join("/") || ".")].map(([folder, inside]) => {
    const fold = `${key} ${folder}`;
    const unfolded = state.unfolded.has(fold);
    return h("div", { key: fold, class: "file" },
      h("div", { class: "entry" },
        h("code", { class: "path" }, `${folder}/`), h("span", { class: "muted" }, `${count(inside.length, "file")}: ${kinds(inside)}`), size(inside),
        inside.some(({ kind }) => kind === "deleted") && badge("deletes"),
        h("div", { class: "actions" }, button(unfolded ? "Hide files" : "Show files", () => toggle(fold), { class: "link", "aria-expanded": String(unfolded) }))),
      unfolded && inside.map((file) => draw(file)));
  });
}
