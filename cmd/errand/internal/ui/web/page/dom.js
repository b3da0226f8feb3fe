// Views describe elements with h, and render changes only what differs. Elements
// stay in place across updates, and with them focus, selection and typed text.
// A string only ever becomes a text node.

// h describes an element. A prop is an attribute, a handler (onclick), a style
// object, or the key that identifies the element among its siblings.
export function h(tag, props, ...children) {
  return { tag, props: props ?? {}, children: identify(children, "") };
}

// identify flattens children. One with no key goes by its position, which a false sibling does not shift.
function identify(children, prefix) {
  return children.flatMap((child, position) => {
    if (Array.isArray(child)) return identify(child, `${prefix}${position}.`);
    if (!child) return [];
    return [{ id: `${child.tag}:${child.props?.key ?? prefix + position}`, view: child }];
  });
}

const mounted = new WeakMap();

export function render(root, ...children) {
  const focused = document.activeElement;
  patchChildren(root, identify(children, ""));
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function patchChildren(parent, children) {
  const before = mounted.get(parent) ?? new Map();
  const after = new Map(children.map(({ id, view }) => [id, { view, node: patch(before.get(id), view) }]));
  for (const [id, { node }] of before) {
    if (!after.has(id)) node.remove();
  }
  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  mounted.set(parent, after);
}

function patch(earlier, view) {
  if (earlier?.view === view) return earlier.node;
  if (!view.tag) {
    const node = earlier?.node ?? document.createTextNode("");
    node.textContent = view;
    return node;
  }
  const element = earlier?.node ?? document.createElement(view.tag);
  const was = earlier?.view.props ?? {};
  for (const name of Object.keys({ ...was, ...view.props })) {
    if (name !== "key" && was[name] !== view.props[name]) setProp(element, name, view.props[name]);
  }
  patchChildren(element, view.children);
  return element;
}

function setProp(element, name, value) {
  if (name.startsWith("on")) element[name] = value;
  else if (name === "style") Object.assign(element.style, value);
  else if (name === "value" && element.localName === "textarea") {
    if (element.value !== value) element.value = value;
  } else if (value === false || value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

// table takes each row's first cell as its heading.
export function table(heads, rows) {
  return h("div", { class: "panel scroll", tabindex: 0 }, h("table", { class: "stats" },
    h("thead", null, h("tr", null, heads.map((head) => h("th", { scope: "col" }, head)))),
    h("tbody", null, rows.map(([first, ...rest]) => h("tr", null, h("th", { scope: "row" }, first), rest.map((cell) => h("td", null, cell)))))));
}
