// Round numbers and round times at which to mark an axis. A tick is a place and its lines of text.

import { axis, runAt, runOf, runSpan, isEndToEnd, shiftAt } from "./time.js";
import { rounded } from "./words.js";

const DAY = 86400;
const MONTH = 30.44 * DAY;
const MONDAY = 4 * DAY;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const TIME_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500].map((count) => count / 1000),
  ...[1, 60].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12, 24, 48, 96, 168, 336].map((count) => count * 3600),
  ...[1, 2, 3, 6, 12, 24, 60, 120, 600, 1200, 12000].map((count) => count * MONTH),
];

function multiples(low, high, step) {
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, at) => (first + at) * step);
}

export function numberTicks(low, high, most, least = 0) {
  const rough = Math.max((high - low) / most, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((count) => count * power).find((size) => size >= rough * 0.999);
  return multiples(low, high, step).map((value) => [value, rounded(value, 12)]);
}

function dateLines(time, step) {
  const date = new Date(Math.round(time * 1000));
  const [year, month] = [String(date.getUTCFullYear()), MONTHS[date.getUTCMonth()]];
  const day = `${date.getUTCDate()} ${month}`;
  if (step >= 12 * MONTH) return [year];
  if (step >= DAY) return [step >= MONTH ? month : day, year];
  return [date.toISOString().slice(11, step < 1 ? 23 : step < 60 ? 19 : 16), `${day} ${year}`];
}

// The second line is given only where it changes.
function dateTicks(low, high, most) {
  const step = TIME_STEPS.find((size) => (high - low) / size <= most) ?? TIME_STEPS.at(-1);
  const times =
    step < MONTH
      ? multiples(low - MONDAY, high - MONDAY, step).map((time) => time + MONDAY)
      : multiples(low / MONTH - 1, high / MONTH + 1, Math.round(step / MONTH))
          .map((months) => Date.UTC(1970, months) / 1000)
          .filter((time) => low <= time && time <= high);
  const lines = times.map((time) => dateLines(time, step));
  return lines.map(([fine, coarse], at) => [
    times[at],
    fine,
    coarse !== lines[at - 1]?.[1] && coarse,
  ]);
}

function runTicks([from, to], most) {
  const ticks = [];
  for (let run = runAt(from); run <= runAt(to); run++) {
    const [start, end] = runSpan(run);
    const middle = (Math.max(start, from) + Math.min(end, to)) / 2;
    const isClear = middle - (ticks.at(-1)?.[0] ?? -Infinity) >= (to - from) / most;
    if (start < to && isClear) ticks.push([middle, axis.runs[run].name]);
  }
  return ticks;
}

// `future` extends the period beyond its run.
export function timeTicks(period, most, future = 0) {
  if (isEndToEnd && runOf(period) === null) return runTicks(period, most);
  const shift = shiftAt(period[0]);
  const [low, high] = [period[0] - shift, period[1] + future - shift];
  const ticks = axis.dated ? dateTicks(low, high, most) : numberTicks(low, high, most, axis.step);
  return ticks.map(([time, ...lines]) => [time + shift, ...lines]);
}
