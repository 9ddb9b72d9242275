// Places on the page's axis, and the log's own times. They differ where runs lie end to end.

import { data } from "./data.js";

export const { axis } = data;
export const isEndToEnd = axis.runs.some((run) => run.shift);
const DATE = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))?$/;

// The first position at which `isPast` holds, given that it holds from there on.
export function firstWhere(count, isPast) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export const runAt = (place) =>
  Math.max(firstWhere(axis.runs.length, (run) => axis.runs[run].start > place) - 1, 0);
export const runSpan = (run) => [axis.runs[run].start, axis.runs[run + 1]?.start ?? axis.end];

// The one run that a period lies in, or null.
export function runOf([from, to]) {
  const run = runAt(from);
  return to <= runSpan(run)[1] + axis.step / 1000 ? run : null;
}

export const shiftAt = (place) => axis.runs[runAt(place)].shift;

export function timeText(time, dated = axis.dated) {
  if (!dated) return String(+time.toPrecision(12));
  const date = new Date(Math.round(time * 1000));
  if (isNaN(date)) return "?";
  return date
    .toISOString()
    .replace("T", " ")
    .replace(/(:00)?\.000Z$|Z$/, "");
}

// With the word for what is counted, where that is not a date.
export const moment = (time, dated = axis.dated) =>
  (dated ? "" : `${axis.column ?? "row"} `) + timeText(time, dated);

// From one row to another, or at one.
export function when(first, last = first) {
  const { name, shift } = axis.runs[runAt(first)];
  const [from, to] = [first, last].map((place) => timeText(place - shift));
  const noun = axis.dated ? "" : `${axis.column ?? (from === to ? "row" : "rows")} `;
  return `${axis.runs.length > 1 ? `${name}, ` : ""}${noun}${from}${from === to ? "" : ` to ${to}`}`;
}

// NaN for what is no time. A date alone, as an end, takes in its whole day.
export function readTime(text, isEnd) {
  if (!axis.dated) return text.trim() ? +text.replaceAll(",", "") + (isEnd ? axis.step : 0) : NaN;
  const [, day, hour] = text.trim().match(DATE) ?? [];
  const time = Date.parse(`${day}T${hour ?? "00:00"}Z`) / 1000;
  if (!timeText(time).startsWith(day)) return NaN;
  return time + (!isEnd ? 0 : hour ? axis.step : 86400);
}
