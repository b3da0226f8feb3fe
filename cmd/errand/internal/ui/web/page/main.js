// Starts the page: routes by the address's fragment, and draws whenever the state changes.

import { afterEachAction, button, notify } from "./actions.js";
import { adoptToken } from "./api.js";
import { campaignsView, campaignView } from "./campaigns.js";
import { newTaskView } from "./compose.js";
import { h, render } from "./dom.js";
import { isLive } from "./format.js";
import { inboxView } from "./review.js";
import { mustSignIn, signInView } from "./signin.js";
import { sidebar } from "./sidebar.js";
import { changed, changes, state } from "./state.js";
import { statsView } from "./stats.js";
import { statusView } from "./status.js";
import { catchUp, follow, load, refresh } from "./sync.js";
import { taskView } from "./task.js";

afterEachAction(catchUp);

const views = { new: newTaskView, inbox: inboxView, stats: statsView, status: statusView, task: taskView, campaigns: campaignsView, campaign: campaignView };
const clockTick = 500;
const lookEveryWhileHidden = 10_000;
// A process that comes or goes is in no log.
const rollCallEvery = 5000;

function draw() {
  const { route, offline, problem, notice } = state;
  if (mustSignIn()) return render(document.getElementById("app"), signInView());
  render(document.getElementById("app"),
    button("Skip to content", () => document.querySelector("main").focus(), { class: "skip" }),
    sidebar(),
    h("main", { key: `${route.view} ${route.id}`, tabindex: -1 },
      offline && h("p", { class: "alert bad offline", role: "alert" }, offlineText(offline)),
      problem && !offline && h("p", { class: "alert bad", role: "alert" }, problem),
      state.settings && views[route.view]?.()),
    h("div", { class: "notices", role: "status" },
      notice && h("p", { class: `alert ${notice.failed ? "bad" : "good"}` }, h("span", null, notice.text), notice.failed && button("Dismiss", () => notify("")))));
}

function offlineText({ status, message }) {
  return status === 401 ? `No access: ${message}.` : `Not connected: ${message}. The page catches up when it is back.`;
}

// navigate shows the view that the address names. With none, it opens a task under way, or else the form.
async function navigate() {
  if (adoptToken()) follow();
  if (!location.hash || !state.settings) await refresh();
  if (!location.hash) {
    const live = state.tasks?.find(isLive);
    history.replaceState(null, "", live ? `#/task/${live.id}` : "#/new");
  }
  const [, view = "new", id] = location.hash.match(/^#\/(inbox|stats|status|campaigns|(?:task|campaign)(?=\/[\w-]))(?:\/([\w-]+))?$/) ?? [];
  Object.assign(state, { route: { view, id }, task: null, thread: null, later: null, campaign: null, changes: [], problem: "" });
  draw();
  scrollTo(0, 0);
  const first = document.querySelector(view === "new" && state.settings ? "textarea" : "main, .sign-in input");
  if (first instanceof HTMLElement) first.focus({ preventScroll: true });
  load();
}

let frame = 0;
changes.addEventListener("change", () => {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    draw();
  });
});
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => {
  follow();
  load();
  if (!document.hidden) refresh();
});
setInterval(() => state.task && isLive(state.task.report) && !state.offline && changed(), clockTick);
setInterval(() => state.route.view === "status" && !document.hidden && !state.offline && load(), rollCallEvery);
// A hidden tab follows no news, and still has to know when to call the person.
setInterval(() => document.hidden && refresh(), lookEveryWhileHidden);
navigate();
follow();
