// One signal on a card: its readings beside what was expected, and below that their difference.

import { data } from "./data.js";
import { div, element, fill, legendKey, note, small, wrapped } from "./dom.js";
import { extentOf, Plot, Scale } from "./plot.js";
import { pointAt, pointsOf, stretchesOf } from "./points.js";
import { barsOf, columnsOf, during } from "./spans.js";
import { axis, shiftAt, when } from "./time.js";
import { rounded, share, signed, withUnit } from "./words.js";

const USUAL = 2; // errors on either side
const MARGINS = 80; // pixels beside a plot, roughly
const UNSEEN = 0.003; // of a line, whose absence does not show
const STRIP = 0.05; // of a plot's height, that marks what was not assessed
const FARTHEST = 1; // of the period, that a trend is drawn beyond it
const relations = new Map(data.model.relations.map((relation) => [relation.signal, relation]));

function claim({ difference, words }, { unit, states }) {
  if (difference === null) return words;
  const size = Math.abs(difference);
  const gap = states.length
    ? `${share(size)} ${difference > 0 ? "more" : "less"} of the time than expected`
    : `${withUnit(rounded(size), unit)} ${difference > 0 ? "above" : "below"} expected`;
  return [words, `${size ? gap : "as expected"} on average, while in alarm`]
    .filter(Boolean)
    .join("; ");
}

function captionOf(chart, series) {
  const { reads = [], role } = relations.get(series.name) ?? {};
  const source = role === "rule" ? "How far this rule is from holding. It reads" : "Expected from";
  return element(
    "figcaption",
    {},
    element("b", {}, wrapped(series.name)),
    " ",
    claim(chart, series),
    reads.length > 0 && small(`${source} `, wrapped(reads.join(", "))),
  );
}

// Why a line is not there.
function absence(series, points, period) {
  if (!points.length) return "No readings in this period.";
  if (!series.difference) return "The model gives no expected value for this signal.";
  const missing = points.filter((point) => !Number.isFinite(point.expected));
  if (missing.length <= UNSEEN * points.length) return "";
  const isUnassessed = !during(data.unassessed, period).next().done;
  const cause = isUnassessed ? "rows were not assessed, or " : "";
  return `No expected line where ${cause}what explains it is missing or unusable.`;
}

function shade(plot, episodes) {
  const mostly = columnsOf(data.unassessed, plot.scale).filter((box) => box.high >= 0.5);
  const strip = [plot.low, plot.low + STRIP * (plot.high - plot.low)];
  plot.boxes("during", barsOf(data.episodes, episodes, plot.scale, data.gaps, 1));
  plot.boxes(
    "unassessed",
    mostly.map(({ start, end }) => ({ start, end })),
    ...strip,
  );
}

function readingPlot(series, points, scale, { episodes, course }) {
  const stretches = (valuesOf) => stretchesOf(points, scale, valuesOf);
  const limits = [course?.room?.low, course?.room?.high].filter(Number.isFinite);
  const levels = [...limits, ...series.thresholds, ...series.states.keys()];
  const values = points.flatMap(({ low, high, expected }) => [low, high, expected]);
  const plot = new Plot(scale, extentOf([...values, ...levels]), `${series.name}, as measured`);
  shade(plot, episodes);
  plot.values(5, series.states.length ? [...series.states.entries()] : undefined);
  plot.band(
    "range",
    stretches(({ low, high }) => [low, high]),
  );
  plot.line(
    "expected",
    stretches((point) => point.expected),
  );
  plot.line(
    "measured",
    stretches((point) => point.measured),
  );
  for (const limit of limits) plot.rule("limit", limit, `limit ${rounded(limit, 6)}`);
  for (const edge of series.thresholds)
    plot.rule("threshold", edge, `threshold ${rounded(edge, 6)}`);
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
  const plot = new Plot(
    scale,
    extentOf([
      -usual,
      usual,
      room,
      course?.size,
      ...points.flatMap((point) => [point.difference, course && point.level]),
      ...[...fitted, ...ahead].flat().map(([, value]) => value),
    ]),
    `${series.name}, measured less expected`,
  );
  shade(plot, episodes);
  plot.boxes(
    "usual",
    [scale].map(({ from, to }) => ({ start: from, end: to })),
    -usual,
    usual,
  );
  plot.values(course ? 5 : 4);
  plot.line(
    course ? "difference raw" : "difference",
    stretches((point) => point.difference),
  );
  if (!course) return plot;
  plot.line(
    "level",
    stretches((point) => point.level),
  );
  plot.line("trend", fitted);
  plot.line("trend ahead", ahead);
  if (course.size !== null) plot.line("size", [[[course.read[1], course.size]]]);
  if (Number.isFinite(room))
    plot.rule("limit", room, `at the limit, at high load: ${signed(room)}`);
  return plot;
}

function tipOf(series, point) {
  if (!point) return null;
  const figure = (value) =>
    withUnit(rounded(+value.toFixed(Math.min(Math.max(-series.exponent, 0), 100)), 9), series.unit);
  return [
    when(point.start, Math.max(point.end - axis.step, point.start)),
    `measured ${series.states[point.measured] ?? figure(point.measured)}`,
    Number.isFinite(point.expected) && `expected ${figure(point.expected)}`,
  ];
}

const legend = (...keys) =>
  div(
    "legend",
    keys.map((key) => key && legendKey(...key)),
  );

function differenceLegend(unit, course) {
  if (!course) return legend(["difference", `measured less expected${unit}`]);
  return legend(
    ["raw", `measured less expected${unit}`],
    ["level", "size, as the model estimates it"],
    course.trend && ["trend", "trend"],
    ["size", "latest size"],
  );
}

// How far a chart that reaches the end of its asset's log goes on, towards the limit.
function futureOf(course, [from, to], [first, last]) {
  const beyond = course?.limitAt && to >= last ? course.limitAt + shiftAt(first) - to : 0;
  return Math.min(Math.max(1.1 * beyond, 0), FARTHEST * (to - from));
}

// Room for the longest label on the axes of values.
function marginOf(figure) {
  const lengths = [...figure.querySelectorAll(".value")].map((label) => label.textContent.length);
  return `${Math.min(Math.max(...lengths, 5), 14) + 1.5}ch`;
}

// `course` is that of a case whose size this signal gives.
function drawSignal(figure, chart, subject) {
  const { period, window, zooms, course } = subject;
  const stored = data.series[chart.series];
  const series = { ...stored, level: new Map(stored.sizes).get(course?.fault) };
  const scale = new Scale(period, figure.clientWidth - MARGINS, futureOf(course, period, window));
  const points = pointsOf(series, scale, window);
  const inView = points.filter(({ start, end }) => start < period[1] && end > period[0]);
  const isCompared = inView.some((point) => Number.isFinite(point.expected));
  const unit = series.unit ? `, ${series.unit}` : "";
  const describe = (place) => tipOf(series, pointAt(points, place, scale));
  const drawn = (plotOf) => {
    const plot = plotOf(series, inView.length ? points : [], scale, subject);
    plot.listen({ describe, zooms });
    return plot.node;
  };
  const panels = [
    legend(["measured", `measured${unit}`], isCompared && ["expected", "expected"]),
    drawn(readingPlot),
    isCompared && [differenceLegend(unit, course), drawn(differencePlot)],
    scale.labels(),
  ];
  const lack = note(absence(series, inView, period));
  fill(figure, captionOf(chart, series), div("panels", panels), lack);
  figure.style.setProperty("--values", marginOf(figure));
}

// The parent must be on the page, for the charts to know their widths.
export function drawSignals(parent, { signals, window }, subject) {
  const figures = signals.map(() => element("figure"));
  const main = subject.course ? figures[0] : null;
  const others = figures.filter((figure) => figure !== main);
  const keys = legend(
    ["during", "in alarm"],
    data.unassessed.start.length > 0 && ["unassessed", "not assessed"],
    ["range", "range of readings"],
    data.model.learned && ["usual", "usual difference"],
  );
  main?.classList.add("main");
  fill(parent, figures.length > 0 && keys, main, div("charts", others));
  for (const [at, figure] of figures.entries()) {
    const course = figure === main ? subject.course : null;
    drawSignal(figure, signals[at], { ...subject, window, course });
  }
}
