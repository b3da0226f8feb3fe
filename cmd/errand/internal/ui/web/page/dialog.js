// A modal question. It lies outside the live page, and keeps its text if the request fails.

import { h, render } from "./dom.js";

// ask calls send with the text of the field, if it has one.
export function ask({ title, detail, field, required, verb, send }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  let sending = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (sending) return;
    sending = true;
    try {
      await send(event.target.elements.text?.value);
      dialog.close();
    } catch (error) {
      draw(error.message);
    }
    sending = false;
  };
  const draw = (problem) => render(dialog, h("form", { onsubmit },
    h("h2", { id: "question" }, title),
    detail && h("p", { class: "muted" }, detail),
    field && h("label", null, field, h("textarea", { name: "text", rows: 4, required, onkeydown: submitOnChord })),
    problem && h("p", { class: "alert bad", role: "alert" }, problem),
    h("div", { class: "actions" },
      h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button", { class: "primary" }, verb))));
  draw("");
  dialog.setAttribute("aria-labelledby", "question");
  dialog.onclose = () => dialog.remove();
  dialog.showModal();
}

export function submitOnChord(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
