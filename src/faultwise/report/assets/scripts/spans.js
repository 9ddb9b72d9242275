// Spans of time as shapes. Spans are two columns, `start` and `length`, in order of their starts.

import { firstWhere } from "./time.js";

const THINNEST = 3; // pixels
const NO_SPANS = { start: [], length: [] };

export const endOf = (spans, at) => spans.start[at] + spans.length[at];
export const overlaps = (spans, at, [from, to]) => spans.start[at] < to && endOf(spans, at) > from;

// The positions in a period, of spans that do not overlap each other.
export function* during(spans, [from, to]) {
  const count = spans.start.length;
  let at = firstWhere(count, (span) => endOf(spans, span) > from);
  for (; at < count && spans.start[at] < to; at++) yield at;
}

function* piecesOf(start, end, gaps) {
  for (const gap of during(gaps, [start, end])) {
    if (gaps.start[gap] > start) yield [start, gaps.start[gap]];
    start = endOf(gaps, gap);
  }
  if (start <= end) yield [start, end];
}

// None is too thin to see or crosses a gap. Those that would touch become one, for the longest.
export function barsOf(spans, positions, scale, gaps = NO_SPANS, thinnest = THINNEST) {
  const [bars, least, [from, to]] = [[], thinnest * scale.pixel, scale.period];
  for (const at of positions) {
    if (!overlaps(spans, at, scale.period)) continue;
    const visible = [Math.max(spans.start[at], from), Math.min(endOf(spans, at), to)];
    for (const [first, last] of piecesOf(...visible, gaps)) {
      const [start, bar] = [Math.min(first, to - least), bars.at(-1)];
      const end = Math.max(last, start + least);
      if (bar && start < bar.end) {
        bar.end = Math.max(bar.end, end);
        bar.count += at !== bar.latest;
        bar.latest = at;
        if (spans.length[at] > spans.length[bar.at]) bar.at = at;
      } else bars.push({ start, end, at, latest: at, count: 1 });
    }
  }
  return bars;
}

// The bar at a place, or else the nearest within a finger's reach.
export function barAt(bars, place, scale) {
  const distance = (bar) => Math.max(bar.start - place, place - bar.end, 0);
  const near = bars.filter((bar) => distance(bar) <= 2 * THINNEST * scale.pixel);
  return near.sort((a, b) => distance(a) - distance(b))[0];
}

// Boxes as high as the greatest `weight` in each pixel or, without one, as the share that is covered.
export function columnsOf(spans, scale, weight) {
  const heights = new Float64Array(scale.width);
  for (const at of during(spans, scale.period)) {
    const left = Math.max(scale.x(spans.start[at]), 0);
    const right = Math.min(scale.x(endOf(spans, at)), scale.width);
    for (let x = Math.floor(left); x < right; x++) {
      const covered = Math.min(right, x + 1) - Math.max(left, x);
      heights[x] = weight ? Math.max(heights[x], weight[at]) : heights[x] + covered;
    }
  }
  const boxes = [];
  for (const [x, height] of heights.entries()) {
    const [start, high] = [scale.from + x * scale.pixel, +height.toFixed(2)];
    if (x && heights[x - 1].toFixed(2) === height.toFixed(2))
      boxes.at(-1).end = start + scale.pixel;
    else boxes.push({ start, end: start + scale.pixel, low: 0, high });
  }
  return boxes.filter((box) => box.high > 0);
}
