// Campaigns: the list, one campaign's table, and its distinct changes with their publishing.

import { act, button, showFailure } from "./actions.js";
import { get } from "./api.js";
import { ask } from "./dialog.js";
import { diffView, isOnShow, learnDiff } from "./diff.js";
import { h } from "./dom.js";
import { badge, cost, duration, isLive, tone, when, word } from "./format.js";
import { repositories, reposTable } from "./repos.js";
import { fileName, inOrder } from "./files.js";
import { verdictOn } from "./signin.js";
import { changed, state, toggle } from "./state.js";

const states = ["published", "changed", "unchanged", "skipped", "failed", "running", "pending"];
const namedRepos = 12;

const commitOf = (repo) => `${repo.url}${Number(repo.issue) > 0 ? `#${repo.issue}` : ""}@${repo.commit}`;
const standing = ({ status, stopped }) => badge(stopped ? "stopped" : word(status));

export function campaignsView() {
  return [
    h("h1", null, "Campaigns"),
    state.campaigns?.length === 0 && h("p", { class: "muted" }, "None yet. Start one with ", h("code", null, "errand campaign run"), "."),
    state.campaigns?.map(({ name, title, status, stopped, counts }) => h("article", { key: name, class: "campaign panel" },
      h("p", { class: "facts" }, h("a", { href: `#/campaign/${name}` }, h("strong", null, name)), standing({ status, stopped }), title),
      shares(counts))),
  ];
}

function shares(counts) {
  const seen = states.filter((each) => counts[each] > 0);
  return [
    h("div", { class: "shares" }, seen.map((each) => h("i", { class: tone(each), style: { flexGrow: counts[each] } }))),
    h("div", { class: "facts" }, seen.map((each) => h("span", { class: `status ${tone(each)}` }, `${counts[each]} ${each}`))),
  ];
}

// loadCampaign reads the changes only when a round is over or on request: they take a read of every repository.
export async function loadCampaign(name) {
  const campaign = await get(`campaign/${name}`);
  if (state.route.id !== name) return;
  state.campaign = campaign;
  if (!isLive(campaign) && unreviewed(campaign) > 0) await loadChanges(name);
}

async function loadChanges(name) {
  const changes = await get(`campaign/${name}/changes`);
  for (const page of changes.flatMap(({ files }) => files)) learnDiff(page);
  if (state.route.id === name) state.changes = changes.map(({ commits, files }) => ({ commits, files: inOrder(files.map(({ file }) => file)) }));
  changed();
}

function unreviewed({ repos }) {
  const shown = new Set(state.changes.flatMap(({ commits }) => commits));
  return repos.filter((repo) => repo.commit && !repo.unlisted && !shown.has(commitOf(repo))).length;
}

export function campaignView() {
  const { campaign } = state;
  if (!campaign) return !state.problem && h("p", { class: "muted" }, "Loading…");
  const { name, repos, request: { task }, reason } = campaign;
  const byState = Object.groupBy(repos, (repo) => word(repo.state));
  const stop = () => ask({ title: `Stop ${name}?`, detail: "The repositories under way are stopped too. Results so far are kept.", verb: "Stop", send: () => act([], "campaign/stop", { id: name }, "Stopping.") });
  const look = () => act([name], "campaign/refresh", { id: name }, "The pull requests are up to date.").catch(showFailure);
  const carryOn = () => act([name], "campaign/carry-on", { id: name }, "Carrying on.").catch(showFailure);
  const follow = () => ask({
    title: `Follow the pull requests of ${name}?`, verb: "Follow",
    detail: "Agents mend red CI, answer reviews and resolve conflicts, within the campaign's budget. Each commit and reply waits to be published.",
    send: () => act([name], "campaign/follow", { id: name }, "Following."),
  });
  const anyOpen = repos.some((repo) => word(repo.pullRequestState) === "open");
  const asked = (label, text) => text && [h("dt", null, label), h("dd", null, h("pre", null, text))];
  const fresh = unreviewed(campaign);
  const current = new Map(repos.map((repo) => [commitOf(repo), repo]));
  return [
    h("header", { class: "task" },
      h("div", null, h("h1", null, name), h("p", { class: "facts" }, standing(campaign), campaign.owner && h("span", null, `by ${campaign.owner}`), h("span", null, spending(campaign)), h("span", null, timeLeft(campaign)))),
      h("div", { class: "actions" },
        anyOpen && button("Look at the pull requests", look, { blocked: state.busy.has(name) }),
        anyOpen && !isLive(campaign) && button("Follow them", follow),
        !isLive(campaign) && (byState.pending || byState.running) && button("Carry on", carryOn, { class: "primary", blocked: state.busy.has(name) }),
        isLive(campaign) && button("Stop campaign", stop))),
    (reason || word(campaign.status) === "interrupted") && h("p", { class: "alert warn" },
      `${campaign.failed ? "It failed" : "Not all were reached"}: ${reason || "the command that hosted it is gone"}.`),
    h("div", { class: "campaign panel" },
      shares(Object.fromEntries(Object.entries(byState).map(([each, inState]) => [each, inState.length]))),
      h("dl", null, asked("Asked", task.prompt), asked("If", task.checkout.condition), asked("Script", task.checkout.script), asked("Check", task.checkout.check), asked("Branch", task.checkout.branch))),
    reposTable(campaign),
    (fresh > 0 || state.changes.length > 0) && h("section", { "aria-label": "Changes" },
      h("header", null, h("h2", null, "Changes"), fresh > 0 && button(`Show the changes of ${repositories(fresh)}`, () => loadChanges(name).catch(showFailure))),
      state.changes.map((change) => changeView(name, change, change.commits.map((commit) => current.get(commit)).filter(Boolean)))),
  ];
}

function spending({ costUsd, request }) {
  const limit = request.task.limits?.costUsd;
  return `Cost: ${cost(costUsd)}${limit > 0 ? ` of ${cost(limit)}` : ""}`;
}

function timeLeft(campaign) {
  if (isLive(campaign) && campaign.idleUntil) return `It looks again at ${when(campaign.idleUntil)}`;
  const open = campaign.repos.filter((repo) => ["pending", "running"].includes(word(repo.state)));
  const done = campaign.repos.filter((repo) => repo.round === campaign.round).length - open.filter((repo) => repo.round === campaign.round).length;
  const elapsed = Date.parse(campaign.updatedAt) - Date.parse(campaign.startedAt);
  return isLive(campaign) && done > 0 && `About ${duration(Math.max(1000, (elapsed * open.length) / done))} left`;
}

// changeView offers to publish only the commits whose diff is on show, all of it.
function changeView(name, { commits, files }, repos) {
  const key = commits[0];
  const unread = !files.every(isOnShow);
  const waiting = repos.filter((repo) => word(repo.state) === "changed");
  const unproposed = repos.filter((repo) => repo.hasForge && word(repo.pullRequestState) !== "open" && (word(repo.state) === "changed" || !repo.pullRequestUrl));
  const publish = (label, chosen, pullRequests, look) => chosen.length > 0 && verdictOn(chosen[0].task).may && button(label, () => ask({
    title: `${label} for ${repositories(chosen.length)}?`, verb: label,
    detail: `This pushes the commits shown here to the branch ${state.campaign.request.task.checkout.branch}.`,
    send: () => act([key], "campaign/publish", { campaign: name, commits: chosen.map(commitOf), pullRequests }, published),
  }), { class: look, blocked: unread || state.busy.has(key), title: unread && "Show every line first" });
  const all = state.unfolded.has(key) || repos.length <= namedRepos;
  return repos.length > 0 && h("article", { key, class: `panel ${waiting.length > 0 ? "approval" : ""}` },
    h("header", { class: "entry" },
      h("h3", null, repositories(repos.length)),
      waiting.length === 0 && badge("published"),
      h("div", { class: "actions" }, publish("Push", waiting, false), publish("Open pull requests", unproposed, true, "primary"))),
    h("p", { class: "reason" },
      (all ? repos : repos.slice(0, namedRepos)).map((repo) => repo.name).join(", "),
      !all && [" ", button(`and ${repos.length - namedRepos} more`, () => toggle(key), { class: "link" })],
      commits.length > 1 && `. The lines around the change are those of ${repos[0].name}.`),
    waiting.length > 0 && verdictOn(waiting[0].task).text && h("p", { class: "reason" }, verdictOn(waiting[0].task).text),
    files.map((file) => h("div", { key: file.id, class: "file" }, h("div", { class: "entry" }, fileName(file)), diffView(file))));
}

function published({ repos }) {
  const failed = repos.filter((repo) => repo.error);
  if (failed.length > 0) throw new Error(`${repositories(failed.length)} could not be published. ${failed[0].name}: ${failed[0].error}`);
  return `Published ${repositories(repos.length)}.`;
}
