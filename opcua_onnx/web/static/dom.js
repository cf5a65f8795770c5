// Views describe elements, and `patch` changes only what differs, so that a selection, the focus and an open
// section outlive each poll. Text only ever becomes text nodes: nothing from the plant is parsed as markup.

const SVG = new Set(["svg", "path"]);

// h("span.a.b", {title: "…"}, children…). A child that is null, undefined or false is left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const first = rest[0];
  const given = first?.constructor === Object && !first.tag ? rest.shift() : {};
  const attributes = classes.length ? { class: classes.join(" "), ...given } : given;
  return { tag, attributes, children: rest };
}

export function patch(parent, children) {
  const wanted = children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);
  let node = parent.firstChild;
  for (const child of wanted) {
    const kind = child.tag ? `${child.tag} ${child.attributes["data-key"] ?? ""}` : "";
    if (node?.kind !== kind) {
      const made = Object.assign(create(child.tag), { kind });
      node ? node.replaceWith(made) : parent.append(made);
      node = made;
    }
    if (child.tag) update(node, child);
    else if (node.data !== String(child)) node.data = String(child);
    node = node.nextSibling;
  }
  while (node) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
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
  patch(element, children);
}
