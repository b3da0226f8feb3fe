// Follows one task. Each connection replays it from the start, so nothing is missed or shown twice.

import { stream } from "./api.js";
import { markdown } from "./markdown.js";
import { exchanges, loadThread } from "./thread.js";
import { changed, state } from "./state.js";

const reconnectDelay = 500;

let connection = null;

export function isWatching() {
  return connection !== null;
}

export function unwatch() {
  connection?.abort();
  connection = null;
}

// watch calls onEnd when the task has ended, or the connection has broken.
export async function watch(id, onEnd) {
  unwatch();
  const own = (connection = new AbortController());
  const task = {
    report: null, prompt: "", answer: null, steers: [], skew: 0,
    runs: new Map(), proposals: new Map(), checks: new Map(), lines: new Map(), why: new Map(), long: new Map(), streaming: new Map(),
  };
  try {
    await stream(`watch/${id}`, own.signal, (frame) => {
      if (frame.update.report.continues && !state.thread) loadThread(frame.update.report.continues);
      fold(task, frame);
      Object.assign(state, { task, problem: "" });
      changed();
    });
  } catch (error) {
    if (own.signal.aborted) return;
    if (error.status === 404) Object.assign(state, { task: null, problem: "There is no such task. It may have been pruned." });
    else if (error.status) state.problem = error.message;
    else return void setTimeout(() => connection === own && watch(id, onEnd), reconnectDelay);
  }
  if (connection !== own) return;
  connection = null;
  changed();
  onEnd();
}

function fold(task, frame) {
  const { report, lines, streaming } = frame.update;
  task.report = report;
  task.skew = Date.parse(frame.now) - Date.now();
  task.prompt = frame.prompt ?? task.prompt;
  if (frame.answer) task.answer = markdown(frame.answer);
  if (frame.steers) task.steers = exchanges(frame.steers);
  for (const file of frame.files) task.proposals.set(file.id, file);
  for (const list of ["runs", "checks"]) {
    for (const entry of report[list]) task[list].set(entry.id, entry);
  }
  for (const [run, why] of Object.entries(frame.why ?? {})) task.why.set(run, why);
  for (const line of lines) {
    if (!task.lines.has(line.run)) task.lines.set(line.run, []);
    task.lines.get(line.run).push(line);
    if (line.whole) {
      line.position = task.long.get(line.run) ?? 0;
      task.long.set(line.run, line.position + 1);
    }
  }
  task.streaming = new Map(streaming.map((delta) => [delta.run, delta]));
}

// now is the server's time.
export function now(task) {
  return Date.now() + task.skew;
}
