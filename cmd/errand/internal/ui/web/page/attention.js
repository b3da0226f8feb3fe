// Calls the person to a tab that they are not looking at.

import { button } from "./actions.js";
import { changed } from "./state.js";

let known = Infinity;

/** Puts the count in the title, and sends a desktop notice when it grows. @param {number} waiting */
export function callFor(waiting) {
  document.title = waiting > 0 ? `(${waiting}) errand` : "errand";
  if (waiting > known && !document.hasFocus() && globalThis.Notification?.permission === "granted") {
    new Notification("errand needs you", { tag: "errand" }).onclick = () => focus();
  }
  known = waiting;
}

/** @returns {View} */
export function notifyButton() {
  return globalThis.Notification?.permission === "default" && button("Notify me when something waits", () => Notification.requestPermission().then(changed), { class: "link" });
}
