// The columns of a table of cases, and the reader's verdicts, which the browser keeps. A case is a
// row of the table that `diagnose --cases` writes.

import { data } from "./data.js";
import { byId, element, small, wrapped } from "./dom.js";
import { moment } from "./time.js";
import { counted, lasting, signed, percentText, withUnit } from "./words.js";

const verdicts = new Map();
const storageKey = (own) => `faultwise verdict ${JSON.stringify([own.asset, own.case])}`;
let isUnsaved = false;

// A browser may refuse to store anything for a page that is a file.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    isUnsaved = true;
    return null;
  }
}

function tell(state) {
  const count = [...verdicts.values()].filter(Boolean).length;
  byId("verdict-count").textContent = count ? `${counted(count, "verdict")}${state}` : "";
}

function verdictBox(own) {
  const box = element("input", { value: verdicts.get(own) ?? "", autocomplete: "off" });
  box.setAttribute("list", "verdicts");
  box.setAttribute("aria-label", `Verdict on ${own.case}`);
  const printed = element("span", { className: "printed" }, box.value);
  box.oninput = () => {
    const [text, key] = [box.value.trim().replace(/\s+/g, " "), storageKey(own)];
    verdicts.set(own, (printed.textContent = text));
    withStorage((storage) => (text ? storage.setItem(key, text) : storage.removeItem(key)));
    tell(", not yet saved");
  };
  return [box, printed];
}

const verdictOf = (own) => verdicts.get(own) || null;

// As logs/writing.py does: an apostrophe goes before whatever a spreadsheet would run.
const asText = (text) =>
  text
    .replace(/(;\s*"*)([=@]|[-+][^0-9]|[-+][0-9.]+[-+*/^&(])/g, "$1'$2")
    .replace(/^[-=+@]/, "'$&");
const quoted = (cell) => (/[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);

function saveCases() {
  const [heads, ...rows] = data.cases.cells;
  const lines = [
    [...heads, "verdict"],
    ...rows.map((cells, at) => [...cells, asText(verdictOf(data.cases.rows[at]) ?? "")]),
  ].map((cells) => `${cells.map(quoted).join(",")}\r\n`);
  // The mark at the start tells Excel that this is UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  const page = decodeURIComponent(location.pathname).match(/([^/]*?)(\.html?)?$/i)[1];
  const download = `${page}-cases.csv`;
  element("a", { href, download }).click();
  isUnsaved = false;
  tell(` saved in ${download}`);
}

export function startVerdicts(faults) {
  for (const own of data.cases.rows) {
    verdicts.set(
      own,
      withStorage((storage) => storage.getItem(storageKey(own))),
    );
  }
  isUnsaved = false;
  byId("verdicts").append(...faults.map((fault) => new Option("", fault)));
  byId("save").onclick = saveCases;
  addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
  tell(", kept by this browser");
}

export const cases = data.cases.rows;
const ranks = new Map(cases.map((own, at) => [own, at + 1]));
const magnitude = (value) => (value === null ? null : Math.abs(value));
const DAYS_APART = 2 * 86400;

// To the day, if it is one of several times that `reach` over days.
const roughly = (time, dated, reach) =>
  moment(time, dated).slice(0, dated && reach > DAYS_APART ? 10 : undefined);

function sinceText({ first, last, dated }) {
  const [[day, hour], [lastDay]] = [first, last].map((time) => moment(time, dated).split(" "));
  return !dated ? moment(first, dated) : day === lastDay ? hour : day;
}

export const percentOf = (own) => (own.mode === "silent" ? -1 : own.percent);
export const sizeText = (own) => own.size !== null && withUnit(signed(own.size), own.unit);
export const trendText = (own) =>
  own.trend !== null &&
  `${withUnit(signed(own.trend, 2), own.unit)} a\u00a0${own.dated ? "day" : "row"}`;

export function limitWords({
  limit_at: at,
  limit_earliest: earliest,
  limit_latest: latest,
  last,
  dated,
}) {
  if (at === null) return [];
  if (at <= last) return ["reached"];
  const reach = (latest ?? Infinity) - earliest;
  const text = (time) => (time === null ? "never" : roughly(Math.max(time, last), dated, reach));
  return [text(at), small(`80%: ${text(earliest)} to ${text(latest)}`)];
}

export const RANK = {
  head: "Rank",
  rising: true,
  key: (own) => ranks.get(own),
  cell: (own) => String(ranks.get(own)),
};

// `isUnclear` says whether a case's trend may be none at all.
export const figureColumns = (isUnclear = () => false) => [
  {
    head: "Total time",
    figure: true,
    key: (own) => own.duration,
    cell: (own) => [lasting(own.duration, own.dated), small(counted(own.episodes, "episode"))],
  },
  {
    head: "Latest",
    figure: true,
    key: (own) => own.last,
    cell: (own) => [moment(own.last, own.dated), small(`since ${sinceText(own)}`)],
  },
  cases.some(sizeText) && {
    head: "Size",
    figure: true,
    key: (own) => magnitude(own.size),
    cell: (own) => [
      sizeText(own),
      own.signal && own.signal !== own.fault && small("in ", wrapped(own.signal)),
    ],
  },
  cases.some(trendText) && {
    head: "Trend",
    figure: true,
    key: (own) => magnitude(own.trend),
    cell: (own) => [trendText(own), isUnclear(own) && small("not clear")],
  },
  cases.some((own) => own.limit_at !== null) && {
    head: "At its limit",
    figure: true,
    rising: true,
    key: (own) => own.limit_at,
    cell: limitWords,
  },
  { head: "Sure", figure: true, key: percentOf, cell: (own) => percentText(percentOf(own)) },
  { head: "Verdict", key: verdictOf, cell: verdictBox },
];
