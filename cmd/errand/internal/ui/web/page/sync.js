// Keeps the state in step with the log: the server says what has changed, and the page reads that again.

import { get, stream } from "./api.js";
import { loadCampaign } from "./campaigns.js";
import { changed, state } from "./state.js";
import { learnTasks, searchAgain } from "./tasks.js";
import { callFor } from "./attention.js";
import { waitingCount } from "./review.js";
import { loadLater, loadThread } from "./thread.js";
import { isLive } from "./format.js";
import { isWatching, unwatch, watch } from "./watch.js";

// A busy store is read again no more often than it can answer.
const pausePerCost = 5;
const [shortestPause, longestPause] = [200, 2000];
const reconnectDelay = 1000;

let timer = null;
let pause = shortestPause;
let latest = 0;
// stale is set while the task on show has changed since its watch began.
let stale = false;

function refreshSoon() {
  timer ??= setTimeout(refresh, pause);
}

// refresh reads the lists, and the view unless that is a task.
export async function refresh() {
  clearTimeout(timer);
  timer = null;
  const [turn, began] = [++latest, Date.now()];
  const overview = await get("overview").catch((error) => error);
  pause = Math.min(longestPause, Math.max(shortestPause, pausePerCost * (Date.now() - began)));
  if (turn < state.asOf) return;
  state.asOf = turn;
  if (overview instanceof Error) {
    state.offline = overview;
  } else {
    Object.assign(state, {
      offline: null, settings: overview.settings, user: overview.user, shared: overview.shared,
      undecided: overview.undecided, owners: overview.owners.tasks, written: overview.written, checks: overview.checks.checks,
    });
    learnTasks(overview.tasks);
    callFor(waitingCount());
    if (state.route.view === "task") await loadLater();
    if (state.found) await searchAgain();
    if (["stats", "campaigns", "campaign"].includes(state.route.view)) await load();
  }
  changed();
}

// load fetches what the current view shows. A hidden tab watches nothing, since a browser has only six connections to a host.
export async function load() {
  const { route } = state;
  unwatch();
  stale = false;
  try {
    if (route.view === "task" && !document.hidden) watch(route.id, () => stale && load());
    if (route.view === "task") await loadLater();
    if (route.view === "new") state.agents = (await get("agents")).agents;
    if (route.view === "stats") state.stats = await get("stats");
    if (route.view === "status") state.status = await get("status");
    if (route.view === "campaigns") state.campaigns = await get("campaigns");
    if (route.view === "campaign") await loadCampaign(route.id);
    if (route === state.route && route.view !== "task") state.problem = "";
  } catch (error) {
    if (route === state.route) state.problem = error.message;
  }
  changed();
}

// catchUp follows an action, so that its result is on show before its buttons wake.
export function catchUp() {
  if (state.route.view === "task") load();
  return refresh();
}

function hear({ connected, changed: ids = undefined, problem = undefined }) {
  if (document.hidden) return;
  if (!connected) {
    state.offline = problem ?? { message: "the broker does not answer" };
    return changed();
  }
  const named = state.offline || ids?.includes("") || ids?.includes(state.route.id);
  if (state.route.view === "task" && named) {
    if (isWatching()) stale = true;
    else load();
  }
  if (state.thread?.some(({ report }) => state.offline || ids?.includes("") || ids?.includes(report.id))) loadThread(state.thread.at(-1).report.id);
  // That a command has gone is in no log, so what it was running is looked at now and then.
  if (ids || state.offline || state.tasks?.some(isLive) || (state.campaign && isLive(state.campaign))) refreshSoon();
}

// One visible tab follows the news for all of them.
const tabs = new BroadcastChannel("news");
tabs.onmessage = ({ data }) => hear(data);
let following;

export function follow() {
  following?.abort();
  if (document.hidden) return;
  const { signal } = (following = new AbortController());
  const tell = (news) => {
    hear(news);
    tabs.postMessage(news);
  };
  navigator.locks.request("news", { signal }, async () => {
    while (!signal.aborted) {
      const { message, status } = await stream("news", signal, tell).then(() => ({ message: "errand does not answer" }), (error) => error);
      if (signal.aborted) return;
      tell({ connected: false, problem: { message: status ? message : "errand does not answer", status } });
      await new Promise((resolve) => setTimeout(resolve, reconnectDelay));
    }
  }).catch(() => {}); // the tab was hidden while it waited for its turn
}
