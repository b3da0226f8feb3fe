// Campaigns: the list, one campaign's table, and its distinct changes with their publishing.

import { act, button, showFailure } from "./actions.js";
import { get } from "./api.js";
import { ask } from "./dialog.js";
import { diffView, isOnShow, learnDiff } from "./diff.js";
import { h } from "./dom.js";
import { badge, cost, count, duration, isLive, tone, word } from "./format.js";
import { fileName, inOrder } from "./files.js";
import { changed, state, toggle } from "./state.js";

const states = ["published", "changed", "unchanged", "failed", "running", "pending"];
const foldedRows = 50;
const namedRepos = 12;

const repositories = (n) => count(n, "repository", "repositories");
const repoName = (url) => url.replace(/(\.git)?\/*$/, "").split(/[/:]/).slice(-2).join("/");
const commitOf = (repo) => `${repo.url}@${repo.commit}`;

export function campaignsView() {
  return [
    h("h1", null, "Campaigns"),
    state.campaigns?.length === 0 && h("p", { class: "muted" }, "None yet. Start one with ", h("code", null, "errand campaign run"), "."),
    state.campaigns?.map(({ name, title, status, counts }) => h("article", { key: name, class: "campaign panel" },
      h("p", { class: "facts" }, h("a", { href: `#/campaign/${name}` }, h("strong", null, name)), badge(word(status)), title),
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
  const asked = (label, text) => text && [h("dt", null, label), h("dd", null, h("pre", null, text))];
  const fresh = unreviewed(campaign);
  const current = new Map(repos.map((repo) => [commitOf(repo), repo]));
  return [
    h("header", { class: "task" },
      h("div", null, h("h1", null, name), h("p", { class: "facts" }, badge(word(campaign.status)), h("span", null, spending(campaign)), h("span", null, timeLeft(campaign)))),
      h("div", { class: "actions" },
        repos.some((repo) => word(repo.pullRequestState) === "open") && button("Look at the pull requests", look, { blocked: state.busy.has(name) }),
        isLive(campaign) && button("Stop campaign", stop))),
    (reason || word(campaign.status) === "interrupted") && h("p", { class: "alert warn" },
      `Not all were reached: ${reason || "the command that hosted it is gone"}. `, !isLive(campaign) && ["Carry on with ", h("code", null, `errand campaign run ${name}`), "."]),
    h("div", { class: "campaign panel" },
      shares(Object.fromEntries(Object.entries(byState).map(([each, inState]) => [each, inState.length]))),
      h("dl", null, asked("Asked", task.prompt), asked("Script", task.checkout.script), asked("Check", task.checkout.check), asked("Branch", task.checkout.branch))),
    table(campaign),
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
  const open = campaign.repos.filter((repo) => ["pending", "running"].includes(word(repo.state)));
  const done = campaign.repos.filter((repo) => repo.round === campaign.round).length - open.filter((repo) => repo.round === campaign.round).length;
  const elapsed = Date.parse(campaign.updatedAt) - Date.parse(campaign.startedAt);
  return isLive(campaign) && done > 0 && `About ${duration(Math.max(1000, (elapsed * open.length) / done))} left`;
}

// Of many repositories, those that need a look come first.
function table({ name, repos }) {
  const urgency = (repo) => (repo.error ? 0 : word(repo.state) === "running" ? 1 : 2);
  const whole = repos.length <= foldedRows || state.unfolded.has(`table ${name}`);
  const rows = whole ? repos : repos.toSorted((a, b) => urgency(a) - urgency(b)).slice(0, foldedRows);
  return h("section", { "aria-label": "Repositories" },
    h("div", { class: "panel scroll", tabindex: 0 }, h("table", { class: "stats repos" },
      h("thead", null, h("tr", null, ["Repository", "State", "By", "Cost", "Commit", "Notes"].map((heading) => h("th", { scope: "col" }, heading)))),
      h("tbody", null, rows.map(repoRow)))),
    !whole && h("p", null, button(`Show the other ${repositories(repos.length - foldedRows)}`, () => toggle(`table ${name}`))));
}

function repoRow(repo) {
  const pull = `pull request ${word(repo.pullRequestState)}`;
  return h("tr", { key: repo.url },
    h("th", { scope: "row", title: repo.url }, repo.task ? h("a", { href: `#/task/${repo.task}` }, repoName(repo.url)) : repoName(repo.url)),
    h("td", null, badge(word(repo.state))),
    h("td", null, repo.byAgent ? "agent" : repo.commit && "script"),
    h("td", null, repo.byAgent && cost(repo.unpriced ? undefined : repo.costUsd)),
    h("td", null, h("code", null, repo.commit.slice(0, 10))),
    h("td", { class: "note" },
      repo.pullRequestUrl && (/^https?:/.test(repo.pullRequestUrl) ? h("a", { href: repo.pullRequestUrl, target: "_blank", rel: "noreferrer noopener" }, pull) : pull),
      repo.unlisted && h("p", { class: "muted" }, "It is no longer in the list."),
      repo.error && h("p", { class: "failure" }, repo.error)));
}

// changeView offers to publish only the commits whose diff is on show, all of it.
function changeView(name, { commits, files }, repos) {
  const key = commits[0];
  const unread = !files.every(isOnShow);
  const waiting = repos.filter((repo) => word(repo.state) === "changed");
  const unproposed = repos.filter((repo) => word(repo.state) === "changed" || !repo.pullRequestUrl || repo.error);
  const publish = (label, chosen, pullRequests, look) => chosen.length > 0 && button(label, () => ask({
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
      (all ? repos : repos.slice(0, namedRepos)).map((repo) => repoName(repo.url)).join(", "),
      !all && [" ", button(`and ${repos.length - namedRepos} more`, () => toggle(key), { class: "link" })],
      commits.length > 1 && `. The lines around the change are those of ${repoName(key.replace(/@\w+$/, ""))}.`),
    files.map((file) => h("div", { key: file.id, class: "file" }, h("div", { class: "entry" }, fileName(file)), diffView(file))));
}

function published({ repos }) {
  const failed = repos.filter((repo) => repo.error);
  if (failed.length > 0) throw new Error(`${repositories(failed.length)} could not be published. ${repoName(failed[0].url)}: ${failed[0].error}`);
  return `Published ${repositories(repos.length)}.`;
}
