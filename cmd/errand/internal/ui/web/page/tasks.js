// The list of tasks: its pages, and its search.

import { showFailure } from "./actions.js";
import { get } from "./api.js";
import { changed, state } from "./state.js";

const searchDelay = 200;

function withMatches({ page: { tasks, next }, matches }) {
  return { next, tasks: tasks.map((task) => ({ ...task, match: matches[task.id] })) };
}

// learnTasks takes in the first page. The later ones stay for as long as it reaches them.
/** @param {{ tasks?: any[], next?: string }} list */
export function learnTasks(page, list = state) {
  const { tasks, next } = withMatches(page);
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
  const older = await page(state.search, next).then(withMatches, showFailure);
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

// conversations keeps the latest turn of each. Tasks come newest first.
export function conversations(tasks) {
  const inPlace = tasks.filter((task) => !task.rewound || !task.continues);
  const continued = new Set(inPlace.map((task) => task.continues));
  const latest = inPlace.filter((task) => !continued.has(task.id));
  // A search may find turns that are not next to each other.
  return state.search ? [...Map.groupBy(latest, (task) => task.conversation || task.id).values()].map(([first]) => first) : latest;
}
