// What the cards of cases and of episodes share.

import { data } from "./data.js";
import { button, div, element, note, small, wrapped } from "./dom.js";
import { sureness } from "./words.js";

const kinds = new Map(data.model.kinds);
const SILENCE = "It has no readings while the other signals have";

export function cardHeading(fault, card, close) {
  const meaning = card?.mode === "silent" ? SILENCE : kinds.get(fault);
  return [
    div(
      "heading",
      element("h3", {}, wrapped(fault), " ", small(card?.mode)),
      button("Close", close),
    ),
    meaning && note(`${meaning}.`),
  ];
}

export function beliefFacts(percent, { rivals = [], companions = [], remark } = {}) {
  const total = rivals.reduce((sum, [, own]) => sum + own, percent);
  return [
    ["How sure", sureness(percent)],
    [
      "What else it might be",
      rivals.map(([name, own]) => `${name} (${sureness(own)})`).join(", "),
      total > 100 && small("Several faults can be present at once"),
    ],
    ["Present with it", companions.join(", ")],
    ["Why", remark],
  ];
}
