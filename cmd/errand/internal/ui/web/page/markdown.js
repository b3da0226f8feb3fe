// Builds an answer from the tree that the server parsed.

import { h } from "./dom.js";

export function markdown({ tag, text, href, start, children = [] }) {
  if (!tag) return text;
  const props = tag === "a" ? { href, title: href, target: "_blank", rel: "noreferrer noopener" } : { start };
  return h(tag, props, children.map(markdown));
}
