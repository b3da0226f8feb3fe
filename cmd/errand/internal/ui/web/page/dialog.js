// A modal question. It lies outside the live page, and keeps its text if the request fails.

import { h, render } from "./dom.js";

/**
 * Calls send with the text of the field, if it has one. A request that has been sent cannot be
 * taken back, so until it is answered the dialog stays open and says so.
 * @param {{ title: string, detail?: string, field?: string, value?: string, code?: boolean, required?: boolean, verb: string, send: (text: string) => Promise<unknown> }} question
 */
export function ask({ title, detail, field, value, code, required, verb, send }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  let sending = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (sending) return;
    sending = true;
    draw("");
    const problem = await send(event.target.elements.text?.value).then(() => "", (error) => error.message);
    sending = false;
    if (problem) draw(problem);
    else dialog.close();
  };
  const draw = (problem) => render(dialog, h("form", { onsubmit },
    h("h2", { id: "question" }, title),
    detail && h("p", { class: "muted" }, detail),
    field && h("label", null, field, h("textarea", { name: "text", rows: code ? 24 : 4, value, required, spellcheck: code && "false", onkeydown: submitOnChord })),
    problem && h("p", { class: "alert bad", role: "alert" }, problem),
    sending && h("p", { class: "alert plain", role: "status" }, "Working. It has begun, so it cannot be cancelled, and it goes on if you leave."),
    h("div", { class: "actions" },
      h("button", { type: "button", "aria-disabled": sending && "true", onclick: () => sending || dialog.close() }, "Cancel"),
      h("button", { class: "primary", "aria-disabled": sending && "true" }, verb))));
  draw("");
  dialog.className = code ? "code" : "";
  dialog.setAttribute("aria-labelledby", "question");
  dialog.oncancel = (event) => sending && event.preventDefault();
  dialog.onclose = () => (sending ? dialog.showModal() : dialog.remove()); // a browser lets a second Escape through
  dialog.showModal();
}

export function submitOnChord(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
