// The columns of a table of cases. A case is a row of the table that `diagnose --cases` writes.

import { data } from "./data.js";
import { small, wrapped } from "./dom.js";
import { moment } from "./time.js";
import { verdictBox, verdictOf } from "./verdicts.js";
import { counted, lasting, signed, sureness, withUnit } from "./words.js";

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
  { head: "Sure", figure: true, key: percentOf, cell: (own) => sureness(percentOf(own)) },
  { head: "Verdict", key: verdictOf, cell: verdictBox },
];
