// The one period that every list and chart shows, and the bar that sets it.

import { byId } from "./dom.js";
import { axis, isEndToEnd, readTime, runOf, runSpan, shiftAt, timeText, when } from "./time.js";
import { go, viewed, watch } from "./view.js";

export const PERIOD = ["from", "to"];

function withinLog(from, to) {
  const width = Math.min(Math.max(to - from, axis.step), axis.end - axis.start);
  const start = Math.min(Math.max(from, axis.start), axis.end - width);
  return [start, start + width];
}

export function period() {
  const [from, to] = PERIOD.map((key) => parseFloat(viewed(key)));
  return from < to && isFinite(to - from) ? withinLog(from, to) : [axis.start, axis.end];
}

export const isZoomed = () => period()[0] > axis.start || period()[1] < axis.end;

export function periodWords() {
  const [from, to] = period();
  if (!isZoomed()) return "";
  const last = Math.max(to - axis.step, from);
  return runOf([from, to]) === null ? `${when(from)} to ${when(last)}` : when(from, last);
}

// A period as the keys of the address, in whole rows.
export function periodKeys(...ends) {
  const onRow = (place) => axis.start + Math.round((place - axis.start) / axis.step) * axis.step;
  const [from, to] = withinLog(...ends.map(onRow));
  return to - from > axis.end - axis.start - axis.step ? { from: null, to: null } : { from, to };
}

function movePeriod(scale, shift) {
  const [from, to] = period();
  const middle = (from + to) / 2 + shift * (to - from);
  const half = Math.min(scale * (to - from), axis.end - axis.start) / 2;
  go(periodKeys(middle - half, middle + half));
}

function typePeriod() {
  const [run, shift] = [runOf(period()), shiftAt(period()[0])];
  const [first, last] = isEndToEnd ? runSpan(run) : [axis.start, axis.end];
  const typed = PERIOD.map((id, isEnd) =>
    byId(id).value.trim() ? readTime(byId(id).value, isEnd) + shift : [first, last][isEnd],
  );
  const [from, to] = [Math.max(typed[0], first), Math.min(typed[1], last)];
  const trouble = isNaN(from + to)
    ? `Write ${axis.dated ? "a date such as" : "a number such as"} ${timeText(first - shift)}`
    : from >= to && `Give a start before the end, within ${when(first, last - axis.step)}`;
  byId("trouble").textContent = trouble || "";
  if (!trouble) go({ from, to });
}

function showPeriod() {
  const [[from, to], run] = [period(), runOf(period())];
  const canType = !isEndToEnd || run !== null;
  for (const [at, place] of [from, Math.max(to - axis.step, from)].entries()) {
    const value = canType ? timeText(place - shiftAt(from)) : "";
    Object.assign(byId(PERIOD[at]), {
      value,
      disabled: !canType,
      placeholder: canType ? "" : "choose a run",
    });
  }
  byId("run").value = run ?? "";
  byId("trouble").textContent = "";
}

export function startPeriod() {
  const [bar, runs] = [byId("period"), byId("run")];
  for (const [run, { name }] of axis.runs.entries()) runs.add(new Option(name, run));
  runs.hidden = axis.runs.length === 1;
  runs.onchange = () => {
    const [from, to] = runs.value ? runSpan(+runs.value) : [null, null];
    go({ from, to });
  };
  byId("zone").textContent = axis.dated ? axis.zone : (axis.column ?? "rows");
  for (const id of PERIOD) byId(id).onchange = typePeriod;
  for (const move of bar.querySelectorAll("button")) {
    move.onclick = () => movePeriod(+(move.dataset.scale ?? 1), +(move.dataset.shift ?? 0));
  }
  // What else stays in view, and what is scrolled to, must clear the bar.
  const measure = () =>
    document.documentElement.style.setProperty("--bar", `${bar.offsetHeight}px`);
  new ResizeObserver(measure).observe(bar);
  watch(PERIOD, showPeriod);
  measure();
}
