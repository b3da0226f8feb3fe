// One task: how it stands, what needs a decision, and its runs.

import { act, button, rewindButton, showFailure, stopButton, wholeTask } from "./actions.js";
import { alerts } from "./alerts.js";
import { cards, narration } from "./cards.js";
import { checkResult } from "./checks.js";
import { composer } from "./compose.js";
import { h } from "./dom.js";
import { amount, badge, cachedShare, cost, count, duration, isLive, standing, tokens } from "./format.js";
import { settle } from "./decide.js";
import { questionView } from "./questions.js";
import { approvals, changeList, needsPerson } from "./review.js";
import { verdictOn } from "./signin.js";
import { state } from "./state.js";
import { threadView } from "./thread.js";
import { timeline } from "./timeline.js";
import { now } from "./watch.js";

const titleLength = 140;

export function taskView() {
  const { task } = state;
  if (!task) return !state.problem && h("p", { class: "muted" }, "Loading…");
  const { report } = task;
  const proposals = [...task.proposals.values()];
  const [waiting, others] = [proposals.filter(needsPerson), proposals.filter((proposal) => !needsPerson(proposal))];
  settle(waiting);
  const aside = task.lines.get("") ?? [];
  return [
    threadView(),
    header(task),
    figures(task),
    alerts(task),
    report.rewound && h("p", { class: "alert plain" }, "This turn was rewound: its files were taken back, and the conversation goes on from before it."),
    report.questions.length > 0 && section("Needs your answer", report.questions.map(questionView)),
    tested(report, proposals),
    waiting.length > 0 && section("Needs your decision", approvals(waiting, (id) => task.runs.get(id), [...task.checks.values()])),
    task.steers.length > 0 && h("section", { class: "thread", "aria-label": "Earlier in this turn" }, h("article", null, task.steers)),
    task.answer && !report.command && section(isLive(report) ? "Answer so far" : "Answer", h("div", { class: "panel prose" }, task.answer)),
    task.runs.size > 0 && section("Timeline", timeline(task)),
    task.runs.size > 0 && cards(task),
    task.checks.size > 0 && section("Commands and checks", h("div", { class: "panel" }, [...task.checks.values()].map((check) => checkResult(check, !report.command && task.runs.get(check.run), Boolean(report.command), !task.runs.has(check.run) && task.streaming.get(check.run)?.output)))),
    others.length > 0 && changeList(report.id, others, !report.campaign),
    aside.length > 0 && section("Notes", h("div", { class: "panel notes" }, narration(aside))),
    !report.campaign && composer(task),
  ];
}

// tested says what ran after the task's last edit.
function tested(report, proposals) {
  const changesFile = ({ kind, inherited, state }) => kind !== "action" && !inherited && ["proposed", "awaiting approval", "conflict", "applied"].includes(state);
  if (!proposals.some(changesFile)) return false;
  const last = report.ranAfterLastEdit;
  if (!last) return h("p", { class: "alert warn" }, "The changes were not run since the last edit.");
  const ending = last.exitCode === undefined ? "has no exit status," : `exited ${last.exitCode}`;
  return h("p", { class: `alert ${last.exitCode === 0 ? "plain" : "warn"}` }, last.check && "Check ", h("code", null, last.check || last.command), ` ${ending} after the last edit.`);
}

function section(title, content) {
  return h("section", { "aria-label": title }, h("h2", null, title), content);
}

function header({ report, prompt }) {
  const [title] = prompt.trim().split("\n", 1);
  const long = title.length > titleLength || title !== prompt.trim();
  const leave = () => act([], "leave", { id: report.id }, "Its approvals stay in the inbox.").catch(showFailure);
  return h("header", { class: "task" },
    h("div", null,
      h("h1", null, title.length > titleLength ? `${title.slice(0, titleLength)}…` : title),
      h("p", { class: "facts" }, badge(standing(report)), h("code", null, report.id),
        report.submittedBy && h("span", null, `by ${report.submittedBy}`),
        report.campaign && h("a", { href: `#/campaign/${report.campaign}` }, `campaign ${report.campaign}`),
        report.repository && h("span", null, report.repository),
        report.branch && h("span", null, report.commit ? `commit ${report.commit.slice(0, 10)} on ${report.branch}` : `for the branch ${report.branch}`),
        !report.awaitsPerson && report.waiting,
        (!isLive(report) || report.awaitsPerson) && !report.rewound && !report.branch && verdictOn(report.id).may && rewindButton(report, prompt)),
      long && h("details", null, h("summary", null, "The whole prompt"), h("pre", { tabindex: 0 }, prompt))),
    isLive(report) && h("div", { class: "actions" },
      report.awaitsPerson && button("Decide later", leave, { title: "Let the task end. Its approvals stay in the inbox." }),
      stopButton(report.id, "the task", "Stop task", wholeTask)));
}

function figures(task) {
  const { report } = task;
  const runs = [...task.runs.values()];
  const spent = tokens(report);
  const [cached, wasted] = [Number(report.cachedTokens), Number(report.wastedTokens)];
  const redone = new Set(runs.flatMap((run) => run.redonePaths)).size;
  const end = isLive(report) ? now(task) : Date.parse(report.endedAt);
  const figure = (name, value, note, warn) => h("div", { class: warn && "warn" }, h("dt", null, name), h("dd", null, value, note && h("small", null, note)));
  return h("dl", { class: "figures panel" },
    figure("Runs ended", `${runs.filter((run) => run.endedAt).length} of ${runs.length}`),
    figure("Time", report.startedAt && end ? duration(end - Date.parse(report.startedAt)) : "–"),
    figure("Tokens", (report.tokensEstimated ? "about " : "") + amount(spent), cached > 0 && `${cachedShare(report)} of input cached`),
    figure("Cost", cost(report.costUsd), report.costUsd > 0 && "estimate"),
    figure("Wasted tokens", wasted > 0 ? `${Math.max(1, Math.round((100 * wasted) / spent))}%` : "none", wasted > 0 && amount(wasted), wasted > 0),
    figure("Redone by the lead", redone > 0 ? count(redone, "file") : "none", "", redone > 0));
}

