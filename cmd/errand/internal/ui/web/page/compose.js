// The forms that submit a task, and that carry its conversation on.

import { act, button, showFailure } from "./actions.js";
import { submitOnChord } from "./dialog.js";
import { h } from "./dom.js";
import { isLive } from "./format.js";
import { changed, state } from "./state.js";

export function newTaskView() {
  const { allow = [] } = state.settings ?? {};
  const start = (prompt) => submit("new", { prompt, agent: state.drafts.get("agent"), model: chosenModel("new"), plan: plans("new") });
  return [
    h("h1", null, "New task"),
    form("new", { label: "What should be done?", rows: 7, verb: "Start", send: start }, agentChoice(), modelField("new", state.settings?.model), planChoice("new")),
    h("p", { class: "muted" },
      allow.length > 0 ? `Accepted changes to ${allow.join(", ")} are written without asking.` : "Changes wait for your approval, unless the workspace's allow-list covers them."),
  ];
}

// composer steers a task while its agent runs, and follows it up afterwards. What is typed outlasts that change.
export function composer({ report, runs }) {
  const [main] = runs.values();
  const { later } = state;
  if (report.rewound) return report.continues && h("p", null, h("a", { href: `#/task/${report.continues}` }, "Go to the turn before it"));
  if (later) return h("p", null, h("a", { href: `#/task/${later.id}` }, `This conversation goes on: ${later.prompt}`));
  const { id } = report;
  const steer = async (message) => {
    await act([id], "steer", { id, message }, "");
    state.drafts.delete(id);
  };
  const followUp = (prompt, plan = plans(id, report.plan)) => submit(id, { prompt, continues: id, model: chosenModel(id), plan });
  const carryOut = () => followUp("I approve the plan. Carry it out.", false).catch(showFailure);
  if (main?.endedAt && main.unheard.length > 0 && !state.drafts.has(id)) state.drafts.set(id, main.unheard.join("\n")); // it was never heard
  const hears = isLive(report) && !main?.endedAt;
  if (report.status === "STATUS_INTERRUPTED") return false;
  if (hears) {
    const send = (message) => (message.startsWith("!") ? followUp(message) : steer(message));
    return form(id, { label: "Steer it: it hears this before its next step", rows: 1, verb: "Send", send, docked: true });
  }
  return form(id, { label: "Follow up, or run a command with !", rows: 1, verb: "Follow up", send: followUp, docked: true },
    planChoice(id, report.plan), report.plan && report.outcome === "OUTCOME_DELIVERED" && button("Approve the plan", carryOut, { blocked: state.busy.has(id) }));
}

const plans = (key, usually = false) => state.drafts.get(`plan ${key}`) ?? usually;

function planChoice(key, usually = false) {
  const onchange = (event) => state.drafts.set(`plan ${key}`, event.target.checked);
  return h("label", { class: "choice" }, h("input", { type: "checkbox", name: "plan", checked: plans(key, usually), onchange }), "Only plan");
}

function remember(key) {
  return (event) => {
    state.drafts.set(key, event.target.value);
    changed();
  };
}

function form(key, { label, rows, verb, send, docked = false }, ...choices) {
  const onsubmit = (event) => {
    event.preventDefault();
    if (!state.busy.has(key)) send(state.drafts.get(key)).catch(showFailure).then(changed);
  };
  return h("form", { key: `compose ${key}`, class: `compose ${docked ? "docked" : ""}`, onsubmit },
    h("label", null, label, h("textarea", { name: "prompt", rows, required: true, value: state.drafts.get(key) ?? "", oninput: remember(key), onkeydown: submitOnChord })),
    choices,
    h("div", { class: "actions" },
      h("span", { class: "muted" }, "Ctrl+Enter"),
      h("button", { class: "primary", "aria-disabled": state.busy.has(key) && "true" }, verb)));
}

export async function submit(key, request) {
  const { id } = await act([key], "submit", request, "");
  state.drafts.delete(key);
  location.hash = `#/task/${id}`;
}

export const chosenModel = (key) => state.drafts.get(`model ${key}`);

export function modelField(key, usual) {
  return h("label", { class: "model" }, "Model",
    h("input", { name: "model", placeholder: usual || "the server's default", value: chosenModel(key) ?? "", oninput: remember(`model ${key}`), spellcheck: "false" }));
}

function agentChoice() {
  const lead = { name: "lead", description: "Splits the work among sub-agents and reviews their changes." };
  const agents = [lead, ...state.agents.filter((agent) => agent.name !== lead.name)];
  const chosen = state.drafts.get("agent") ?? "";
  return h("fieldset", { class: "agents" },
    h("legend", null, "Agent"),
    agents.map((agent) => {
      const value = agent === lead ? "" : agent.name;
      return h("label", { key: agent.name },
        h("input", { type: "radio", name: "agent", value, checked: value === chosen, onchange: remember("agent") }),
        h("strong", null, agent.name),
        h("span", { class: "muted" }, agent.description));
    }));
}
