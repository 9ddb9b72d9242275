// The model's signals and faults, as tables that can be searched.

import { data } from "./data.js";
import { byId, div, element, fill, small, wrapped } from "./dom.js";
import { matching, searchWords, Table, tally } from "./table.js";
import { rounded, withUnit } from "./words.js";

const MOST_NAMED = 8;
const WIDEST_ON_PAPER = 900; // pixels, which shrink a graph's words to 7 points
const WAYS = new Map([
  ["+", "▲ high"],
  ["-", "▼ low"],
  ["~", "~ unsteady"],
  ["either", "high or low"],
  ["now", "at once"],
  ["later", "in later steps"],
]);

const folded = (summary, ...content) =>
  element("details", {}, element("summary", {}, summary), ...content);

function listed(names) {
  const [first, rest] = [names.slice(0, MOST_NAMED), names.slice(MOST_NAMED)];
  return [
    ...wrapped(first.join(", ")),
    rest.length > 0 && folded(`${rest.length} more`, rest.join(", ")),
  ];
}

function explanation({ signal, role, reads, formula }) {
  if (role === "input") return "An input, which is taken as given";
  const words = role === "rule" ? "A rule on " : "Explained by ";
  const text = role === "rule" ? formula : `${signal} = ${formula}`;
  return [
    words,
    ...wrapped(reads.join(", ") || "no other signal"),
    folded("Formula", element("code", {}, text)),
  ];
}

function sizeColumn(head, field) {
  const applies = ({ role }) => role !== "input" && (role !== "state" || field === "scale");
  const key = (own) =>
    applies(own) && own[field] !== null && own[field] < 1e12 ? own[field] : null;
  const cell = (own) =>
    applies(own) && (key(own) === null ? "never" : withUnit(rounded(own[field], 2), own.unit));
  return { head, figure: true, key, cell };
}

function signatureLines({ marks }) {
  if (!marks.length) return "No one signal moves clearly";
  return [...WAYS].map(([way, words]) => {
    const names = marks.filter((mark) => mark[1] === way).map(([name]) => name);
    return names.length > 0 && div("", element("b", {}, `${words}: `), listed(names));
  });
}

const RELATIONS = [
  { head: "Signal", key: (own) => own.signal, cell: (own) => wrapped(own.signal) },
  { head: "Explanation", cell: explanation },
  sizeColumn("To within", "scale"),
  sizeColumn("Drift seen", "drift"),
  sizeColumn("Jump seen", "jump"),
];
const READINGS = [
  { head: "Signal", key: ([name]) => name, cell: ([name]) => wrapped(name) },
  { head: "States", cell: ([, states]) => states },
];
const SIGNATURES = [
  {
    head: "Fault",
    key: (own) => own.fault,
    cell: (own) => [...wrapped(own.fault), small(own.kind)],
  },
  { head: "Shows in", cell: signatureLines },
  {
    head: "Looks like",
    key: (own) => own.lookalikes[0] ?? null,
    cell: (own) => own.lookalikes.length > 0 && listed(own.lookalikes),
  },
];

// Those that this log's alarms concern come first.
function leading(items, field, names) {
  const places = new Map([...new Set(names)].map((name, at) => [name, at]));
  const place = (own) => places.get(own[field]) ?? names.length;
  return items.toSorted((a, b) => place(a) - place(b));
}

export function startModel() {
  const { learned, readings } = data.model;
  const relations = leading(
    data.model.relations,
    "signal",
    data.series.map((own) => own.name),
  );
  const signatures = leading(
    data.model.signatures,
    "fault",
    data.lanes.map((own) => own.fault),
  );
  const box = byId("model-search");
  const parts = [
    learned
      ? ["signal", RELATIONS, relations, (own) => [own.signal, ...own.reads].join(" ")]
      : ["signal", READINGS, readings, (own) => own.join(" ")],
    [
      "signature",
      SIGNATURES,
      signatures,
      (own) => [own.fault, ...own.marks.map(([name]) => name)].join(" "),
    ],
  ];
  const lists = parts.map(([noun, columns, items, textOf]) => {
    const table = new Table(columns, { size: 8 });
    fill(byId(`${noun}-list`), table.node);
    return () => {
      // Those that are named by the search come before those that only mention it.
      const named = matching(box, items, (own) => columns[0].key(own));
      const found = [...new Set([...named, ...matching(box, items, textOf)])];
      fill(byId(`${noun}-count`), tally(found.length, items.length, noun, searchWords(box)));
      table.show(found);
    };
  });
  box.oninput = () => lists.forEach((list) => list());
  box.oninput();
  const graph = document.querySelector(".graph");
  graph?.classList.toggle("wide", graph.querySelector("svg").width.baseVal.value > WIDEST_ON_PAPER);
}
