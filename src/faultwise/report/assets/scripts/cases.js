// The columns of a table of cases. A case is a row of the table that `diagnose --cases` writes.

import { data } from "./data.js";
import { element, small, wrapped } from "./dom.js";
import { axis, moment, timeText } from "./time.js";
import { verdictBox, verdictOf } from "./verdicts.js";
import { counted, lasting, signed, sureness, withUnit } from "./words.js";

export const cases = data.cases.rows;
const ranks = new Map(cases.map((own, at) => [own, at + 1]));
const magnitude = (value) => (value === null ? null : Math.abs(value));
const dayText = (time) => (axis.dated ? timeText(time).slice(0, axis.step < 60 ? 16 : 10) : moment(Math.round(time)));

export const percentOf = (own) => (own.mode === "silent" ? -1 : Math.round(100 * own.probability));
export const sizeText = (own) => own.size !== null && withUnit(signed(own.size), own.unit);
export const trendText = (own) =>
  own.trend !== null && `${withUnit(signed(own.trend, 2), own.unit)} a\u00a0${axis.dated ? "day" : "row"}`;

export function limitWords({ limit_at: at, limit_earliest: earliest, limit_latest: latest, last }) {
  if (at === null) return [];
  if (at <= last) return ["reached"];
  const ends = [earliest, latest].map((time) => (time === null ? "never" : dayText(Math.max(time, last))));
  return [dayText(at), small(`80%: ${ends.join(" to ")}`)];
}

export const statusTag = (own) =>
  element("span", { className: own.open ? "tag open" : "tag" }, own.open ? "open" : "closed");

export const RANK = {
  head: "Rank", rising: true, key: (own) => ranks.get(own), cell: (own) => String(ranks.get(own)),
};

// `isUnclear` says whether a case's trend may be none at all.
export const figureColumns = (isUnclear = () => false) => [
  {
    head: "Total time", figure: true, key: (own) => own.duration,
    cell: (own) => [lasting(own.duration), small(counted(own.episodes, "episode"))],
  },
  {
    head: "Latest", figure: true, key: (own) => own.last,
    cell: (own) => [moment(own.last), small(`since ${dayText(own.first)}`)],
  },
  cases.some(sizeText) && {
    head: "Size", figure: true, key: (own) => magnitude(own.size),
    cell: (own) => [sizeText(own), own.signal && own.signal !== own.fault && small("in ", wrapped(own.signal))],
  },
  cases.some(trendText) && {
    head: "Trend", figure: true, key: (own) => magnitude(own.trend),
    cell: (own) => [trendText(own), isUnclear(own) && small("not clear")],
  },
  cases.some((own) => own.limit_at !== null) && {
    head: "At its limit", figure: true, rising: true, key: (own) => own.limit_at, cell: limitWords,
  },
  { head: "Sure", figure: true, key: percentOf, cell: (own) => sureness(percentOf(own)) },
  { head: "Verdict", key: verdictOf, cell: verdictBox },
];
