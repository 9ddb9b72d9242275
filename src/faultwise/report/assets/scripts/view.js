// What is in view is kept in the address, so that Back, Forward and a reload do the usual thing.

import { byId, element } from "./dom.js";

let shown = new URLSearchParams(location.hash.slice(1));
let opener = null;
const watchers = [];

export const viewed = (key) => shown.get(key);

// Draws now, and again when one of the keys changes, or the page's width if "width" is among them.
export function watch(keys, draw) {
  watchers.push({ keys, draw });
  draw();
}

function redraw(hasChanged) {
  for (const { keys, draw } of watchers) if (keys.some(hasChanged)) draw();
}

function followAddress() {
  const before = shown;
  shown = new URLSearchParams(location.hash.slice(1));
  redraw((key) => before.get(key) !== shown.get(key));
}

function addressWith(changes) {
  const next = new URLSearchParams(shown);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) next.delete(key);
    else next.set(key, value);
  }
  return `#${next}`;
}

export function go(changes) {
  history.pushState({ changed: Object.keys(changes) }, "", addressWith(changes));
  followAddress();
}

// Undoes a `go`, unless the reader came here from elsewhere.
export function leave(key) {
  if (history.state?.changed.join() === key) history.back();
  else go({ [key]: null });
}

export function moveTo(id) {
  byId(id).focus({ preventScroll: true });
  byId(id).scrollIntoView();
}

export const returnFocus = (options) => opener?.focus(options);

// A link within the page. `target` is the id of what then takes the focus.
function follows(anchor, changes, target) {
  anchor.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    opener = anchor;
    go(changes);
    if (target) moveTo(target);
  };
  return anchor;
}

export const link = (changes, target, ...children) =>
  follows(element("a", { href: addressWith(changes) }, ...children), changes, target);

let drawnWidth = document.body.clientWidth;
addEventListener("resize", () => {
  if (document.body.clientWidth !== drawnWidth) redraw((key) => key === "width");
  drawnWidth = document.body.clientWidth;
});
addEventListener("popstate", () => {
  followAddress();
  returnFocus({ preventScroll: true });
});
for (const anchor of document.querySelectorAll("a[href^='#']")) {
  follows(anchor, {}, anchor.hash.slice(1));
}
