// The table of a campaign's repositories, with its search.

import { button } from "./actions.js";
import { h } from "./dom.js";
import { badge, cost, count, word } from "./format.js";
import { changed, state, toggle } from "./state.js";

const foldedRows = 50;

export const repositories = (n) => count(n, "repository", "repositories");

// pullWords says how a repository's pull request stands.
function pullWords(repo) {
  if (!repo.pullRequestUrl) return [];
  const [ci, review] = [word(repo.ci), word(repo.review)];
  return [
    ci !== "unspecified" && (ci === "none" ? "no CI" : `CI ${ci}`),
    !["unspecified", "none"].includes(review) && review,
    repo.conflict && "conflict",
  ].filter(Boolean);
}

function matches(repo, search) {
  const said = [repo.url, repo.name, word(repo.state), repo.pullRequestUrl && word(repo.pullRequestState), ...pullWords(repo), repo.error].join(" ").toLowerCase();
  return search.toLowerCase().split(/\s+/).every((part) => new RegExp(`(?<![a-z])${part.replace(/\W/g, "\\$&")}`).test(said));
}

// Of many repositories, those that need a look come first.
export function reposTable({ name, repos }) {
  const searchKey = `search ${name}`;
  const found = repos.filter((repo) => matches(repo, state.drafts.get(searchKey) ?? ""));
  const urgency = (repo) => (repo.error && word(repo.state) !== "skipped" ? 0 : word(repo.state) === "running" ? 1 : 2);
  const whole = found.length <= foldedRows || state.unfolded.has(`table ${name}`);
  const rows = whole ? found : found.toSorted((a, b) => urgency(a) - urgency(b)).slice(0, foldedRows);
  const search = (event) => {
    state.drafts.set(searchKey, event.target.value);
    changed();
  };
  return h("section", { "aria-label": "Repositories" },
    h("header", null, h("h2", null, repositories(found.length)),
      h("input", { type: "search", value: state.drafts.get(searchKey) ?? "", placeholder: "Name or state", "aria-label": "Search repositories", oninput: search })),
    h("div", { class: "panel scroll", tabindex: 0 }, h("table", { class: "stats repos" },
      h("thead", null, h("tr", null, ["Repository", "State", "By", "Cost", "Commit", "Notes"].map((heading) => h("th", { scope: "col" }, heading)))),
      h("tbody", null, rows.map(repoRow)))),
    !whole && h("p", null, button(`Show the other ${repositories(found.length - foldedRows)}`, () => toggle(`table ${name}`))));
}

function repoRow(repo) {
  const pull = `pull request ${word(repo.pullRequestState)}`;
  return h("tr", { key: `${repo.url} ${repo.issue}` },
    h("th", { scope: "row", title: repo.url }, repo.task ? h("a", { href: `#/task/${repo.task}` }, repo.name) : repo.name),
    h("td", null, badge(word(repo.state))),
    h("td", null, repo.byAgent ? "agent" : repo.commit && "script"),
    h("td", null, repo.byAgent && cost(repo.unpriced ? undefined : repo.costUsd)),
    h("td", null, h("code", null, repo.commit.slice(0, 10))),
    h("td", { class: "note" },
      repo.pullRequestUrl && h("p", { class: "facts" },
        /^https?:/.test(repo.pullRequestUrl) ? h("a", { href: repo.pullRequestUrl, target: "_blank", rel: "noreferrer noopener" }, pull) : pull,
        pullWords(repo).map(badge),
        repo.waiting.length > 0 && h("span", null, `unpublished ${repo.waiting.join(" and ")}`)),
      repo.answer && h("p", null, repo.answer),
      [repo.publishedBy && `Published by ${repo.publishedBy}.`, repo.note, repo.unlisted && "It is no longer in the list."].map((note) => note && h("p", { class: "muted" }, note)),
      repo.error && h("p", { class: word(repo.state) === "skipped" ? "muted" : "failure" }, repo.error)));
}
