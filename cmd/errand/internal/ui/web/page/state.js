// What the page knows. Whoever changes it calls changed, and the page is drawn again.

// Drafts are kept for as long as the tab is, so that a reload loses nothing that was typed.
class Drafts extends Map {
  constructor() {
    super();
    for (const [key, value] of JSON.parse(sessionStorage.getItem("drafts") ?? "[]")) super.set(key, value);
    addEventListener("pagehide", () => sessionStorage.setItem("drafts", JSON.stringify([...this])));
  }
}

export const state = {
  // route is { view: "new" | "inbox" | "stats" | "status" | "task" | "campaigns" | "campaign", id }.
  route: {},
  settings: null,
  // user is the NATS user that the page acts as.
  user: "",
  // shared is set if they have signed in.
  shared: false,
  // tasks are the pages read so far, and next asks for another. Found has the same two for a search.
  tasks: null,
  next: "",
  search: "",
  found: null,
  // asOf counts the reading of the lists that is on show.
  asOf: 0,
  undecided: [],
  // owners are the tasks of the undecided proposals.
  owners: [],
  written: [],
  checks: [],
  agents: [],
  stats: null,
  status: null,
  campaigns: null,
  // campaign is the one on show, and changes its distinct diffs.
  campaign: null,
  changes: [],
  // task is the watched task, as watch.js folds it.
  task: null,
  // thread has the turns before it.
  thread: null,
  // later is the latest turn after it.
  later: null,
  // offline is the error that the latest refresh ended in.
  offline: null,
  // problem is why the current view has nothing to show.
  problem: "",
  // notice is what the latest action came to: { text, failed }.
  notice: null,
  // By id or name: what the person has unfolded, typed, chosen, and is waiting for.
  unfolded: new Set(),
  drafts: new Drafts(),
  busy: new Set(),
};

export const changes = new EventTarget();

export function changed() {
  changes.dispatchEvent(new Event("change"));
}

export function toggle(id) {
  if (!state.unfolded.delete(id)) state.unfolded.add(id);
  changed();
}
