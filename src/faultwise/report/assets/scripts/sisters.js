// Links to a fleet's assets, and one signal on all of them, on one scale.

import { data } from "./data.js";
import { byId, element, fill, legendKey, small, wrapped } from "./dom.js";
import { PERIOD } from "./period.js";
import { drawLanes, extentOf, Plot } from "./plot.js";
import { pointAt, pointsOf, stretchesOf } from "./points.js";
import { during } from "./spans.js";
import { moreWords } from "./table.js";
import { axis, when } from "./time.js";
import { go, link, viewed, watch } from "./view.js";
import { counted, rounded, withUnit } from "./words.js";

const pages = new Map(data.assets.map(({ asset, page }) => [asset, page]));

// With the name of a case, the page opens at that case.
export function assetLink(asset, text = asset, name = null) {
  const href = `./${pages.get(asset)}${name ? `#${new URLSearchParams({ case: name })}` : ""}`;
  return pages.get(asset)
    ? element("a", { href }, wrapped(text))
    : element("span", {}, wrapped(text));
}

const { sisters } = data;
const sisterSignals = new Map(sisters?.signals.map((signal) => [signal.name, signal]));
const FIRST_LANES = 8;
const ADDED_LANES = 40;
const MEDIAN_POINTS = 300;

export function comparisonLink({ asset, signal, fault }) {
  const name = signal ?? fault;
  return sisterSignals.has(name) && link({ signal: name, asset }, "sisters", "sisters");
}

function seriesOf(signal, line, at) {
  const own = (column) => column.subarray(sisters.offsets[at], sisters.offsets[at + 1]);
  const [start, length, measured] = [sisters.start, sisters.length, signal[line]].map(own);
  return { asset: sisters.assets[at], exponent: signal.exponent, start, length, measured };
}

// Over the assets that have a value at each of some even places.
function medianOf(fleet, { period: [from, to] }) {
  const width = (to - from) / MEDIAN_POINTS;
  const start = Array.from({ length: MEDIAN_POINTS }, (_, at) => from + at * width);
  const measured = start.map((place) => {
    const values = fleet.map(
      (own) => own.measured[during(own, [place, place + width]).next().value],
    );
    const known = Float64Array.from(values.filter(Number.isFinite)).sort();
    return (known[(known.length - 1) >> 1] + known[known.length >> 1]) / 2;
  });
  return { exponent: fleet[0].exponent, start, length: start.map(() => width), measured };
}

// How far an asset's latest tenth in the period lies from the median.
function distanceOf(series, median, period) {
  const known = [...during(series, period)].filter((at) => Number.isFinite(series.measured[at]));
  const gaps = known.slice(-Math.ceil(known.length / 10)).map((at) => {
    const middle = during(median, [series.start[at] + series.length[at] / 2, Infinity]).next()
      .value;
    return series.measured[at] - median.measured[middle ?? MEDIAN_POINTS - 1] || 0;
  });
  return known.length ? Math.abs(gaps.reduce((sum, gap) => sum + gap, 0)) / gaps.length : -1;
}

function sisterLanes(scale, signal, line, limit) {
  const fleet = sisters.assets.map((_, at) => seriesOf(signal, line, at));
  const median = medianOf(fleet, scale);
  const distances = new Map(
    fleet.map((own) => [
      own,
      own.asset === viewed("asset") ? Number.MAX_VALUE : distanceOf(own, median, scale.period),
    ]),
  );
  const shown = fleet.sort((a, b) => distances.get(b) - distances.get(a)).slice(0, limit);
  const [middle, ...lines] = [median, ...shown].map((own) => pointsOf(own, scale));
  const extent = extentOf([middle, ...lines].flat().map((point) => point.measured));
  const stretches = (points) => stretchesOf(points, scale, (point) => point.measured);
  return shown.map(({ asset }, at) => {
    const plot = new Plot(scale, extent, `${signal.name} on ${asset}`);
    const describe = (place) => {
      const point = pointAt(lines[at], place, scale);
      return (
        point && [
          when(point.start, Math.max(point.end - axis.step, point.start)),
          withUnit(rounded(point.measured, 4), signal.unit),
        ]
      );
    };
    plot.values(4);
    plot.line("median", stretches(middle));
    plot.line(line, stretches(lines[at]));
    plot.listen({ describe });
    const lack = line === "measured" ? "no readings" : "nothing to compare";
    return [[assetLink(asset), !lines[at].length && small(` ${lack}`)], plot, "tall framed"];
  });
}

export function startSisters() {
  const [signals, lines] = [byId("signal"), byId("line")];
  let limit = FIRST_LANES;
  const draw = () => {
    const signal = sisterSignals.get(viewed("signal")) ?? sisters.signals[0];
    const isCompared = signal.difference.some(Number.isFinite);
    signals.value = signal.name;
    lines.value = isCompared && viewed("line") !== "measured" ? "difference" : "measured";
    lines.disabled = !isCompared;
    const words =
      lines.selectedOptions[0].text.toLowerCase() + (signal.unit ? `, ${signal.unit}` : "");
    fill(byId("sister-count"), `Sisters on ${signal.name}`);
    fill(
      byId("sister-legend"),
      legendKey(lines.value, words),
      legendKey("median", "the fleet's median"),
    );
    drawLanes(byId("sister-lanes"), (scale) => sisterLanes(scale, signal, lines.value, limit));
    fill(
      byId("sister-more"),
      moreWords(limit, sisters.assets.length, ADDED_LANES, () => {
        limit += ADDED_LANES;
        draw();
      }),
    );
  };
  const absent = data.assets.filter((own) => own.page).length - sisters.assets.length;
  fill(
    byId("sister-note"),
    sisters.omitted > 0 && `The page has no room for ${counted(sisters.omitted, "more signal")}. `,
    absent > 0 && `Left out, for times that do not fit this axis: ${counted(absent, "asset")}.`,
  );
  for (const name of [...sisterSignals.keys()].sort()) signals.add(new Option(name, name));
  signals.onchange = () => go({ signal: signals.value, asset: null });
  lines.onchange = () => go({ line: lines.value });
  watch(["signal", "line", "asset", ...PERIOD, "width"], draw);
}
