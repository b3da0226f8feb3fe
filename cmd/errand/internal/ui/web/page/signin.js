// Signing in to a shared page, and what the person may do there.

import { button, showFailure } from "./actions.js";
import { get, post } from "./api.js";
import { h } from "./dom.js";
import { changed, state } from "./state.js";

let refusal = "";

export const mustSignIn = () => state.offline?.status === 401 && state.offline.message === "sign in";

async function signIn(event) {
  event.preventDefault();
  try {
    localStorage.setItem("token", await post("sign-in", Object.fromEntries(new FormData(event.target))));
    location.reload();
  } catch (error) {
    refusal = error.message.replace(/^refused: /, "");
    changed();
  }
}

export function signInView() {
  return h("form", { class: "sign-in panel", onsubmit: signIn },
    h("h1", null, "Sign in to errand"),
    h("p", { class: "muted" }, "Use the name and password in your configuration file."),
    h("label", null, "Name", h("input", { name: "user", autocomplete: "username", required: true })),
    h("label", null, "Password", h("input", { name: "password", type: "password", autocomplete: "current-password", required: true })),
    refusal && h("p", { class: "alert bad", role: "alert" }, refusal),
    h("button", { type: "submit", class: "primary" }, "Sign in"));
}

export function signOutButton() {
  return state.shared && button("Sign out", () => post("sign-out", {}).then(() => location.reload(), showFailure), { class: "link" });
}

const verdicts = new Map();
const verdictLife = 10_000;

/** Says whether the person may approve a task's work, and who may. Until the toolhost has said, they may not. @param {string} task @returns {{ may: boolean, always?: boolean, text: string }} */
export function verdictOn(task) {
  if (!state.user) return { may: true, always: true, text: "" };
  const known = verdicts.get(task) ?? { may: false, text: "", asked: -Infinity };
  if (performance.now() - known.asked > verdictLife) {
    verdicts.set(task, Object.assign(known, { asked: performance.now() }));
    get(`may-approve/${task}`).catch((error) => ({ may: false, text: error.message })).then((verdict) => Object.assign(known, verdict)).then(changed);
  }
  return known;
}
