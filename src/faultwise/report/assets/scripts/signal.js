// One signal on a card: its readings beside what was expected, and below that their difference.

import { data } from "./data.js";
import { div, element, fill, legendKey, note, small, wrapped } from "./dom.js";
import { extentOf, Plot, Scale } from "./plot.js";
import { pointAt, pointsOf, stretchesOf } from "./points.js";
import { barsOf, columnsOf, during } from "./spans.js";
import { axis, shiftAt, when } from "./time.js";
import { rounded, share, signed, withUnit } from "./words.js";

const USUAL = 2; // errors on either side
const STRIP = 0.05; // of a plot's height, that marks what was not assessed
const FARTHEST = 1; // of the period, that a trend is drawn beyond it
const relations = new Map(data.model.relations.map((relation) => [relation.signal, relation]));

function claim({ difference, words }, { unit, states }) {
  if (difference === null) return words;
  const size = Math.abs(difference);
  const gap = states.length
    ? `${share(size)} ${difference > 0 ? "more" : "less"} of the time than expected`
    : `${withUnit(rounded(size), unit)} ${difference > 0 ? "above" : "below"} expected`;
  return [words, `${size ? gap : "as expected"} on average, while in alarm`].filter(Boolean).join("; ");
}

function captionOf(chart, series) {
  const { reads = [], role } = relations.get(series.name) ?? {};
  const source = role === "rule" ? "How far this rule is from holding. It reads" : "Expected from";
  return element("figcaption", {},
    element("b", {}, wrapped(series.name)), " ", claim(chart, series),
    reads.length > 0 && small(`${source} `, wrapped(reads.join(", "))));
}

// Why a line is not there.
function absence(series, points, period) {
  if (!points.length) return "No readings in this period.";
  if (!series.difference) return "The model gives no expected value for this signal.";
  if (points.every((point) => Number.isFinite(point.expected))) return "";
  const isUnassessed = !during(data.unassessed, period).next().done;
  const cause = isUnassessed ? "rows were not assessed, or " : "";
  return `No expected line where ${cause}what explains it is missing or unusable.`;
}

function shade(plot, episodes) {
  const mostly = columnsOf(data.unassessed, plot.scale).filter((box) => box.high >= 0.5);
  const strip = [plot.low, plot.low + STRIP * (plot.high - plot.low)];
  plot.boxes("during", barsOf(data.episodes, episodes, plot.scale, data.gaps, 1));
  plot.boxes("unassessed", mostly.map(({ start, end }) => ({ start, end })), ...strip);
}

function readingPlot(series, points, scale, { episodes, course }) {
  const stretches = (valuesOf) => stretchesOf(points, scale, valuesOf);
  const limits = [course?.room?.low, course?.room?.high].filter(Number.isFinite);
  const levels = [...limits, ...series.thresholds, ...series.states.keys()];
  const values = points.flatMap(({ low, high, expected }) => [low, high, expected]);
  const plot = new Plot(scale, extentOf([...values, ...levels]), `${series.name}, as measured`);
  shade(plot, episodes);
  plot.values(5, series.states.length ? [...series.states.entries()] : undefined);
  plot.band("range", stretches(({ low, high }) => [low, high]));
  plot.line("expected", stretches((point) => point.expected));
  plot.line("measured", stretches((point) => point.measured));
  for (const limit of limits) plot.rule("limit", limit, `limit ${rounded(limit, 6)}`);
  for (const edge of series.thresholds) plot.rule("threshold", edge, `threshold ${rounded(edge, 6)}`);
  return plot;
}

// The trend where it was fitted, and from there on to the limit.
function trendLines({ trend, read: [first, last], limitAt }, scale) {
  const shift = shiftAt(first);
  const on = (place) => [place, trend.level + trend.slope * (place - shift - trend.centre)];
  const visible = (from, to) => {
    const ends = [Math.max(from, scale.from), Math.min(to, scale.to)];
    return ends[0] < ends[1] ? [ends.map(on)] : [];
  };
  return [visible(first, last), limitAt === null ? [] : visible(last, limitAt + shift)];
}

function differencePlot(series, points, scale, { episodes, course }) {
  const stretches = (valuesOf) => stretchesOf(points, scale, valuesOf);
  const usual = USUAL * series.scale;
  const [fitted, ahead] = course?.trend ? trendLines(course, scale) : [[], []];
  const room = course?.room?.[course.size > 0 ? "above" : "below"];
  const plot = new Plot(scale, extentOf([
    -usual, usual, room, course?.size,
    ...points.flatMap((point) => [point.difference, course && point.level]),
    ...[...fitted, ...ahead].flat().map(([, value]) => value),
  ]), `${series.name}, measured less expected`);
  shade(plot, episodes);
  plot.boxes("usual", [scale].map(({ from, to }) => ({ start: from, end: to })), -usual, usual);
  plot.values(course ? 5 : 4);
  plot.line(course ? "difference raw" : "difference", stretches((point) => point.difference));
  if (!course) return plot;
  plot.line("level", stretches((point) => point.level));
  plot.line("trend", fitted);
  plot.line("trend ahead", ahead);
  if (course.size !== null) plot.line("size", [[[course.read[1], course.size]]]);
  if (Number.isFinite(room)) plot.rule("limit", room, `at the limit, at high load: ${signed(room)}`);
  return plot;
}

function tipOf(series, point) {
  const figure = (value) => withUnit(rounded(+value.toFixed(Math.min(Math.max(-series.exponent, 0), 100)), 9), series.unit);
  return [
    when(point.start, Math.max(point.end - axis.step, point.start)),
    `measured ${series.states[point.measured] ?? figure(point.measured)}`,
    Number.isFinite(point.expected) && `expected ${figure(point.expected)}`,
  ];
}

// `course` is that of a case whose size this signal gives.
function drawSignal(figure, chart, { period, window, zooms, ...subject }) {
  const [series, { course }] = [data.series[chart.series], subject];
  const beyond = course?.limitAt && period[1] >= window[1]
    ? course.limitAt + shiftAt(window[0]) - period[1] : 0;
  const future = Math.min(Math.max(1.1 * beyond, 0), FARTHEST * (period[1] - period[0]));
  const scale = new Scale(period, figure.clientWidth - 80, future);
  const points = pointsOf(series, scale, window);
  const inView = points.filter(({ start, end }) => start < period[1] && end > period[0]);
  const isCompared = inView.some((point) => Number.isFinite(point.expected));
  const unit = series.unit ? `, ${series.unit}` : "";
  const plots = [readingPlot, ...(isCompared ? [differencePlot] : [])]
    .map((plotOf) => plotOf(series, inView.length ? points : [], scale, subject));
  const describe = (place) => {
    const point = pointAt(points, place, scale);
    return point && tipOf(series, point);
  };
  for (const plot of plots) plot.listen({ describe, zooms });
  const longest = Math.max(...plots.flatMap((plot) =>
    [...plot.node.querySelectorAll(".value")].map((label) => label.textContent.length)), 0);
  figure.style.setProperty("--values", `${Math.min(Math.max(longest, 5), 14) + 1.5}ch`);
  fill(figure,
    captionOf(chart, series),
    div("panels",
      div("legend", legendKey("measured", `measured${unit}`), isCompared && legendKey("expected", "expected")),
      plots[0].node,
      isCompared && [
        div("legend", legendKey(course ? "raw" : "difference", `measured less expected${unit}`),
          course && [legendKey("level", "smoothed"), course.trend && legendKey("trend", "trend"), legendKey("size", "latest size")]),
        plots[1].node,
      ],
      scale.labels()),
    note(absence(series, inView, period)));
}

// The parent must be on the page, for the charts to know their widths.
export function drawSignals(parent, card, { course, ...subject }) {
  const figures = card.signals.map((_, at) => element("figure", { className: course && !at ? "main" : "" }));
  fill(parent, figures.length > 0 && div("legend",
    legendKey("during", "in alarm"),
    data.unassessed.start.length > 0 && legendKey("unassessed", "not assessed"),
    legendKey("range", "range of readings"),
    data.model.learned && legendKey("usual", "usual difference")), figures[0]?.className && figures[0],
    div("charts", figures.filter((figure) => !figure.className)));
  for (const [at, figure] of figures.entries()) {
    drawSignal(figure, card.signals[at], { ...subject, window: card.window, course: at ? null : course });
  }
}
