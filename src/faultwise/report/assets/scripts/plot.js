// Plots over a period, their ticks, and lanes of them. Shapes stretch with the page and words do
// not, so a plot prints as it is. A tick is a place and its lines of text.

import { byId, div, element, fill, shape } from "./dom.js";
import { period, periodKeys } from "./period.js";
import { axis, isEndToEnd, runAt, runOf, runSpan, shiftAt } from "./time.js";
import { go } from "./view.js";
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

function numberTicks(low, high, most, least = 0) {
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
function timeTicks(period, most, future = 0) {
  if (isEndToEnd && runOf(period) === null) return runTicks(period, most);
  const shift = shiftAt(period[0]);
  const [low, high] = [period[0] - shift, period[1] + future - shift];
  const ticks = axis.dated ? dateTicks(low, high, most) : numberTicks(low, high, most, axis.step);
  return ticks.map(([time, ...lines]) => [time + shift, ...lines]);
}

const HEIGHT = 100;
const TICK_SPACING = 76;
const LEAST_DRAG = 6;

export function extentOf(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low > high) return [0, 1];
  const room =
    high - low > 1e-12 * Math.abs(high) ? 0.07 * (high - low) : Math.abs(high) / 100 || 1;
  return [low - room, high + room];
}

// The axis of time, which plots share. `future` is how far it goes on beyond the period.
export class Scale {
  constructor(period, width, future = 0) {
    [this.from, this.to] = [period[0], period[1] + future];
    this.period = period;
    this.width = Math.max(Math.round(width), 100);
    this.pixel = (this.to - this.from) / this.width;
    this.most = Math.max(this.width / TICK_SPACING, 4);
    this.ticks = timeTicks(period, this.most, future);
  }

  // Far-off places are brought nearer, since browsers draw only so far.
  x(place) {
    return Math.min(Math.max((place - this.from) / this.pixel, -1e5), 1e5);
  }

  labels() {
    const namesRuns = isEndToEnd && runOf(this.period) === null;
    return div(
      namesRuns ? "times runs" : "times",
      this.ticks.map(([place, ...lines]) => {
        const label = element(
          "span",
          {},
          lines.map((line) => line && div("", line)),
        );
        label.style.left = `${(100 * this.x(place)) / this.width}%`;
        label.style.maxWidth = `${96 / this.most}%`;
        return label;
      }),
    );
  }
}

export class Plot {
  constructor(scale, [low, high] = [0, 1], description = "") {
    Object.assign(this, { scale, low, high });
    this.svg = shape("svg", {
      viewBox: `0 0 ${scale.width} ${HEIGHT}`,
      preserveAspectRatio: "none",
    });
    this.node = div("plot", this.svg);
    this.svg.setAttribute("role", "img");
    this.svg.setAttribute("aria-label", description);
    this.path(
      "grid",
      scale.ticks.map(([place]) => `M${scale.x(place).toFixed(1)},0V${HEIGHT}`),
    );
  }

  y(value) {
    return (HEIGHT * (this.high - value)) / (this.high - this.low);
  }

  point([place, value]) {
    return `${this.scale.x(place).toFixed(1)},${this.y(value).toFixed(2)}`;
  }

  path(kind, steps) {
    if (steps.length) this.svg.append(shape("path", { class: kind, d: steps.join("") }));
  }

  // Each stretch is a list of points. One point alone is drawn as a dot.
  line(kind, stretches) {
    const steps = (points) => `M${points.map((point) => this.point(point)).join(" ")}h0`;
    this.path(`line ${kind}`, stretches.filter((points) => points.length > 1).map(steps));
    this.path(`line dot ${kind}`, stretches.filter((points) => points.length === 1).map(steps));
  }

  // The points have a place, a low value and a high one.
  band(kind, stretches) {
    this.path(
      kind,
      stretches.map((points) => {
        const highs = points.map(([place, , high]) => [place, high]).reverse();
        return `M${[...points, ...highs].map((point) => this.point(point)).join(" ")}Z`;
      }),
    );
  }

  // Each box has a start and an end, and may have a low and a high value of its own.
  boxes(kind, boxes, low = this.low, high = this.high) {
    this.band(
      kind,
      boxes.map((box) =>
        [box.start, box.end].map((place) => [place, box.low ?? low, box.high ?? high]),
      ),
    );
  }

  // A level line, with its name.
  rule(kind, value, text) {
    this.line(kind, [
      [
        [this.scale.from, value],
        [this.scale.to, value],
      ],
    ]);
    if (text) this.label(`named ${kind} ${this.y(value) < HEIGHT / 2 ? "under" : ""}`, value, text);
  }

  label(className, value, text) {
    const label = element("span", { className }, text);
    label.style.top = `${this.y(value)}%`;
    this.node.append(label);
  }

  values(most, ticks = numberTicks(this.low, this.high, most)) {
    this.path(
      "grid",
      ticks.map(([value]) => `M0,${this.y(value).toFixed(2)}H${this.scale.width}`),
    );
    for (const [value, text] of ticks) this.label("value", value, text);
  }

  placeOf({ clientX }) {
    const { left, width } = this.svg.getBoundingClientRect();
    const part = Math.min(Math.max((clientX - left) / width, 0), 1);
    return this.scale.from + part * (this.scale.to - this.scale.from);
  }

  // `describe` gives the lines of a tip for a place, and `choose` what a click there does, if any.
  listen({ describe, choose = () => null, zooms = true }) {
    const marquee = div("marquee");
    let [press, dragged] = [null, false];
    const hasMoved = (event) => press && Math.abs(event.clientX - press.clientX) >= LEAST_DRAG;
    const ends = (event) => [press, event].map((at) => this.placeOf(at)).sort((a, b) => a - b);
    const release = () => {
      press = null;
      marquee.remove();
      showTip(null);
    };
    this.node.onpointerdown = (event) => {
      if (event.button) return;
      press = { clientX: event.clientX };
      this.node.setPointerCapture(event.pointerId);
    };
    this.node.onpointermove = (event) => {
      showTip(describe(this.placeOf(event)), event);
      this.node.classList.toggle("chooses", Boolean(choose(this.placeOf(event))));
      if (!(zooms && hasMoved(event))) return;
      const [left, right] = ends(event).map(
        (place) => (100 * this.scale.x(place)) / this.scale.width,
      );
      Object.assign(marquee.style, { left: `${left}%`, width: `${right - left}%` });
      this.node.append(marquee);
    };
    this.node.onpointerup = (event) => {
      dragged = hasMoved(event) && ends(event);
      release();
      if (dragged && zooms) go(periodKeys(...dragged));
    };
    this.node.onclick = (event) => dragged || choose(this.placeOf(event))?.();
    this.node.onpointercancel = this.node.onpointerleave = release;
  }
}

function showTip(lines, event) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  // An open dialog covers everything outside it.
  (document.querySelector("dialog[open]") ?? document.body).append(tip);
  fill(
    tip,
    lines.map((line) => line && div("", line)),
  );
  const left = Math.min(
    event.clientX + 12,
    document.documentElement.clientWidth - tip.offsetWidth - 4,
  );
  const top = Math.max(event.clientY - tip.offsetHeight - 10, 0);
  Object.assign(tip.style, { left: `${left}px`, top: `${top}px` });
}

// `lanesOf` takes the scale, and gives each lane's name, plot and kind.
export function drawLanes(parent, lanesOf) {
  const room = div("");
  const head = div("lane head", div(""), room);
  fill(parent, head, ...[...parent.children].slice(1));
  const scale = new Scale(period(), room.clientWidth);
  const lane = ([name, plot, kind = ""]) => div(`lane ${kind}`, div("name", name), plot.node);
  fill(room, scale.labels());
  fill(parent, head, lanesOf(scale).filter(Boolean).map(lane));
}
