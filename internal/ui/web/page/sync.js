// Keeps the state up to date with the server, and catches up after a lost connection.

import { get } from "./api.js";
import { loadCampaign } from "./campaigns.js";
import { changed, state } from "./state.js";
import { isWatching, unwatch, watch } from "./watch.js";

// A refresh scans the store, so the pause grows with the time that one takes.
const shortestPause = 4000;
const pausePerCost = 20;
const turnDelay = 500;

let timer;
let due = Infinity;
let latest = 0;

function refreshIn(delay) {
  if (Date.now() + delay >= due) return;
  clearTimeout(timer);
  due = Date.now() + delay;
  timer = setTimeout(refresh, delay);
}

export async function refresh() {
  clearTimeout(timer);
  due = Infinity;
  const [turn, began, before] = [++latest, Date.now(), standing()];
  const overview = await get("overview").catch((error) => error);
  if (turn !== latest) return;
  if (overview instanceof Error) {
    state.offline = overview;
    if (!document.hidden) refreshIn(shortestPause);
  } else {
    const wasOffline = state.offline;
    Object.assign(state, { offline: null, settings: overview.settings, tasks: overview.tasks.tasks, undecided: overview.undecided.proposals });
    if (wasOffline || state.route.view?.startsWith("campaign") || (state.route.view === "task" && !isWatching() && (!hasSettled() || standing() !== before))) load();
    if (!document.hidden) refreshIn(Math.max(shortestPause, pausePerCost * (Date.now() - began)));
  }
  changed();
}

// standing changes when the task on show is resumed, or someone decides on one of its proposals.
function standing() {
  const { id } = state.route;
  return JSON.stringify([state.tasks?.find((task) => task.id === id)?.status, state.undecided.filter((proposal) => proposal.task === id)]);
}

function hasSettled() {
  return ["STATUS_FINISHED", "STATUS_INTERRUPTED"].includes(state.task?.report.status);
}

// load fetches what the current view shows. A hidden tab watches nothing, since a browser has only six connections to a host.
export async function load() {
  const { route } = state;
  unwatch();
  try {
    if (route.view === "task" && !document.hidden) watch(route.id, () => refreshIn(turnDelay));
    if (route.view === "new") state.agents = (await get("agents")).agents;
    if (route.view === "stats") state.stats = await get("stats");
    if (route.view === "campaigns") state.campaigns = await get("campaigns");
    if (route.view === "campaign") await loadCampaign(route.id);
    if (route === state.route) state.problem = "";
  } catch (error) {
    if (route === state.route) state.problem = error.message;
  }
  changed();
}

// catchUp follows an action. A watch ends with its task, perhaps on a reading from before the action, so it starts afresh.
export function catchUp() {
  if (state.route.view === "task") load();
  return refresh();
}
