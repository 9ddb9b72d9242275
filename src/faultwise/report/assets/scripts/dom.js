// Making elements. A child that is a string is always text, and one that is false is left out.

export const byId = (id) => document.getElementById(id);

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return parent;
}

export const element = (tag, properties, ...children) =>
  fill(Object.assign(document.createElement(tag), properties), ...children);

export const div = (className, ...children) => element("div", { className }, ...children);
export const small = (...children) => element("small", {}, ...children);
export const note = (...children) => element("p", { className: "note" }, ...children);
export const button = (text, onclick) => element("button", { type: "button", onclick }, text);
export const legendKey = (kind, text) => element("span", { className: `key ${kind}` }, text);
export const statusTag = ({ open }) =>
  element("span", { className: open ? "tag open" : "tag" }, open ? "open" : "closed");

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return fill(made, ...children);
}

// A name in full, which may wrap between its words. Like names often differ only in one letter.
export const wrapped = (name) =>
  name.split(/(?<=[_./])/).flatMap((part, at) => (at ? [element("wbr"), part] : [part]));

// Pairs of a heading and its content. One with no content is left out.
export function facts(pairs) {
  const fact = ([head, ...content]) =>
    content[0] && div("", element("dt", {}, head), element("dd", {}, ...content));
  return element("dl", { className: "facts" }, pairs.map(fact));
}
