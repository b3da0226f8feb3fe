// Numbers, times and states in words.

import { h } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function count(n, noun, plural = `${noun}s`) {
  return `${n.toLocaleString("en")} ${n === 1 ? noun : plural}`;
}

export function amount(n) {
  return compact.format(n);
}

// tokens sums a run's or a task's. Protobuf's JSON has 64-bit numbers as strings.
export function tokens({ inputTokens, outputTokens }) {
  return Number(inputTokens) + Number(outputTokens);
}

export const cachedShare = ({ cachedTokens, inputTokens }) => `${Math.floor((100 * Number(cachedTokens)) / Math.max(1, Number(inputTokens)))}%`;

export function cost(usd) {
  if (usd > 0 && usd < 0.0001) return "under $0.0001";
  return usd === undefined ? "unknown" : `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
}

export function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (ms < 10_000) return `${Number((Math.max(0, ms) / 1000).toFixed(ms < 1000 ? 2 : 1))}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
}

export function when(timestamp) {
  const date = new Date(timestamp);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString([], { timeStyle: "short" }) : date.toLocaleDateString([], { month: "short", day: "numeric" });
}

// word turns an enum's name, such as PROPOSAL_STATE_AWAITING_APPROVAL, into "awaiting approval".
export function word(name) {
  return name.replace(/^(OUTCOME|STATUS|PROPOSAL_STATE|CHECK_STATE|REPO_STATE|PULL_REQUEST_STATE|CI_STATE|REVIEW_STATE|LINE_KIND)_/, "").replaceAll("_", " ").toLowerCase();
}

// standing is a run's or a task's outcome once it has one, and until then its status.
export function standing({ outcome, status, awaitsPerson }) {
  if (outcome !== "OUTCOME_UNSPECIFIED") return word(outcome);
  return awaitsPerson ? "awaiting approval" : word(status);
}

export function isLive({ status }) {
  return status === "STATUS_QUEUED" || status === "STATUS_RUNNING";
}

// fellShort is true of a run or a task that ended without delivering, though nobody stopped it.
export function fellShort({ outcome }) {
  return ["empty", "partial", "failed"].includes(word(outcome));
}

const tones = {
  changed: "ask", published: "good", running: "live", waiting: "live", merged: "ask", "awaiting approval": "ask", delivered: "good", applied: "good", passed: "good",
  "CI passed": "good", "CI failed": "bad", approved: "good", "changes requested": "warn", stopped: "warn",
  "changes dropped": "warn", deletes: "bad", empty: "warn", partial: "warn", interrupted: "warn", writing: "warn", failed: "bad", conflict: "bad",
};

export function tone(state) {
  return tones[state] ?? "plain";
}

export function badge(state) {
  return h("span", { class: `badge ${tone(state)}` }, state);
}

export function runTitle(run) {
  return run.agent === "lead" ? "Lead" : run.description || run.agent;
}

// runName is for the middle of a sentence.
export function runName(run) {
  return run.agent === "lead" ? "the lead" : `“${runTitle(run)}”`;
}
