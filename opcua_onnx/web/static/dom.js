// Views describe elements, and `patch` changes only what differs, so that a selection, the focus and a scroll
// position outlive each poll. Text only ever becomes text nodes: nothing from the plant is parsed as markup.

const SVG = new Set(["svg", "path"]);
const opened = new Set(); // the keys of the open sections, also of those that are not on the page at present

// h("span.a.b", {title: "…"}, children…). A child that is null, undefined or false is left out.
// An element with `data-key` is the same one wherever it moves among its siblings. One with `data-own` fills itself.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const first = rest[0];
  const given = first?.constructor === Object && !first.tag ? rest.shift() : {};
  const attributes = classes.length ? { class: classes.join(" "), ...given } : given;
  return { tag, attributes, children: rest, kind: `${tag} ${classes[0]} ${given["data-key"]}` };
}

// A part that opens. `body` is called only while it is open.
export function section(key, title, body) {
  const isOpen = opened.has(key);
  return h("details", { "data-key": key, ...(isOpen && { open: "" }) }, h("summary", title), isOpen && body());
}

export function toggle(details) {
  if (!opened.delete(details.dataset.key)) opened.add(details.dataset.key);
}

export function patch(parent, children) {
  const wanted = children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);
  const spare = new Map();
  for (let node = parent.lastChild; node; node = node.previousSibling) {
    (spare.get(node.kind) ?? spare.set(node.kind, []).get(node.kind)).push(node);
  }
  const nodes = wanted.map(({ tag, kind = "" }) => spare.get(kind)?.pop() ?? Object.assign(create(tag), { kind }));
  for (const unused of spare.values()) for (const node of unused) node.remove();
  let place = parent.firstChild;
  nodes.forEach((node, index) => {
    const child = wanted[index];
    if (node === place) place = node.nextSibling;
    else parent.insertBefore(node, place);
    if (child.tag) update(node, child);
    else if (node.data !== String(child)) node.data = String(child);
  });
}

function create(tag) {
  if (!tag) return document.createTextNode("");
  return SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function update(element, { attributes, children }) {
  const before = element.given ?? {};
  for (const name in before) if (!(name in attributes)) element.removeAttribute(name);
  for (const name in attributes) if (attributes[name] !== before[name]) element.setAttribute(name, attributes[name]);
  element.given = attributes;
  if (!("data-own" in attributes)) patch(element, children);
}
