// A series, as series.py describes it, reduced to at most one point for each pixel.

import { endOf } from "./spans.js";
import { axis, firstWhere } from "./time.js";

const WIDEST_BRIDGED = 2; // pixels

function pointOf(series, members) {
  const unit = 10 ** series.exponent;
  // Measured and expected are means of the same rows, or the distance between them would mislead.
  const compared = members.filter((at) => Number.isFinite(series.difference?.[at]));
  const counted = compared.length ? compared : members;
  const weight = (at) => series.length[at] || axis.step;
  const total = counted.reduce((sum, at) => sum + weight(at), 0);
  const mean = (line) =>
    (unit * counted.reduce((sum, at) => sum + weight(at) * line?.[at], 0)) / total;
  const extreme = (pick, side, reach) =>
    unit *
    members.reduce(
      (most, at) => pick(most, series.measured[at] + side * (reach?.[at] ?? 0)),
      -side * Infinity,
    );
  const [start, end] = [series.start[members[0]], endOf(series, members.at(-1))];
  const [measured, difference] = [mean(series.measured), mean(series.difference)];
  return {
    start,
    end,
    measured,
    difference,
    place: (start + Math.max(end - axis.step, start)) / 2,
    expected: measured - difference,
    level: mean(series.level),
    low: extreme(Math.min, -1, series.below),
    high: extreme(Math.max, 1, series.above),
  };
}

// A neighbour on either side lets a line run to the edge, unless it lies beyond `window`.
export function pointsOf(series, scale, window = [-Infinity, Infinity]) {
  const [count, [from, to], groups] = [series.start.length, scale.period, []];
  let at = Math.max(firstWhere(count, (point) => series.start[point] > from) - 2, 0);
  for (let column = null; at < count && !(series.start[at - 1] >= to); at++) {
    const start = series.start[at];
    if (start < window[0] || start >= window[1] || !Number.isFinite(series.measured[at])) continue;
    if (Math.floor(scale.x(start)) !== column) groups.push([]);
    column = Math.floor(scale.x(start));
    groups.at(-1).push(at);
  }
  return groups.map((members) => pointOf(series, members));
}

// The stretches in which a line has values, split wherever time passes without one.
export function stretchesOf(points, scale, valuesOf) {
  const stretches = [];
  let last = null;
  for (const point of points) {
    const values = [valuesOf(point)].flat();
    if (!values.every(Number.isFinite)) continue;
    const bridged = last && Math.max(WIDEST_BRIDGED * scale.pixel, (last.end - last.start) / 2);
    if (!last || point.start - last.end > bridged) stretches.push([]);
    stretches.at(-1).push([point.place, ...values]);
    last = point;
  }
  return stretches;
}

export const pointAt = (points, place, scale) =>
  points.findLast(({ start, end }) => {
    const reach = Math.max(axis.step / 2, scale.pixel);
    return start - reach <= place && place < end + scale.pixel;
  });
