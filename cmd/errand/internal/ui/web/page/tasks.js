// The list of tasks: its pages, and its search.

import { showFailure } from "./actions.js";
import { get } from "./api.js";
import { changed, state } from "./state.js";

const searchDelay = 200;

// learnTasks takes in the first page. The later ones stay for as long as it reaches them.
export function learnTasks({ tasks, next }, list = state) {
  const joint = list.tasks?.findIndex(({ id }) => id === tasks.at(-1)?.id) ?? -1;
  if (!next || joint < 0) return void Object.assign(list, { tasks, next });
  const fresh = new Set(tasks.map(({ id }) => id));
  list.tasks = [...tasks, ...list.tasks.slice(joint + 1).filter(({ id }) => !fresh.has(id))];
}

// listed is what the sidebar shows: { tasks, next }.
export function listed() {
  return state.search ? (state.found ?? {}) : state;
}

const page = (search, from) => get(`tasks?${new URLSearchParams({ search, from })}`);

export async function loadOlder() {
  const [list, { next }] = [listed(), listed()];
  const older = await page(state.search, next).catch(showFailure);
  if (older && list.next === next) Object.assign(list, { tasks: [...list.tasks, ...older.tasks], next: older.next });
  changed();
}

let timer;

export function search(words) {
  Object.assign(state, { search: words.trim(), found: null });
  clearTimeout(timer);
  changed();
  if (state.search) timer = setTimeout(searchAgain, searchDelay);
}

export async function searchAgain() {
  const asked = state.search;
  const found = await page(asked, "").catch(showFailure);
  if (found && asked === state.search) learnTasks(found, (state.found ??= {}));
  changed();
}

// conversations keeps the latest turn of each.
export function conversations(tasks) {
  const continued = new Set(tasks.map((task) => task.continues));
  return tasks.filter((task) => !continued.has(task.id));
}
