// The page of a backtest.

import { data } from "./data.js";
import { byId, fill, small, statusTag, wrapped } from "./dom.js";
import { PERIOD, period, periodWords, startPeriod } from "./period.js";
import { drawLanes, Plot } from "./plot.js";
import { barAt, barsOf } from "./spans.js";
import { moreWords, Table, tally } from "./table.js";
import { axis, moment } from "./time.js";
import { watch } from "./view.js";
import { counted, lasting, rounded, share } from "./words.js";

const LANES = 40;
const ahead = (length) => (axis.dated ? lasting(length) : rounded(length, 6));
const spanOf = (own) =>
  "time" in own ? [own.time - own.warning, own.time] : [own.first, own.last];

function inView(items) {
  const [from, to] = period();
  return items.filter((own) => spanOf(own)[0] < to && spanOf(own)[1] >= from);
}

// Each bar has the item that it stands for.
function itemBars(items, scale) {
  const sorted = items.toSorted((a, b) => spanOf(a)[0] - spanOf(b)[0]);
  const ends = sorted.map(spanOf);
  const spans = {
    start: ends.map(([from]) => from),
    length: ends.map(([from, to]) => to - from + scale.pixel / 10),
  };
  return barsOf(spans, sorted.keys(), scale).map((bar) => ({ ...bar, item: sorted[bar.at] }));
}

const failureTip = (own) => [
  `${own.component || "A failure"}, ${moment(own.time)}`,
  own.case === null ? "no warning" : `${ahead(own.warning)} ahead, by ${own.case}`,
];

function assetLane(scale, asset) {
  const [failures, needless] = [data.failures, data.needless].map((items) =>
    inView(items.filter((own) => own.asset === asset)),
  );
  const plot = new Plot(scale, [0, 1], `Warnings and failures of ${asset}`);
  const warned = failures.filter((own) => own.case !== null);
  const [warnings, others] = [warned, needless].map((items) => itemBars(items, scale));
  const marks = failures.map((item) => ({ start: item.time, end: item.time, item }));
  plot.boxes("needless", others, 0.12, 0.34);
  plot.boxes("warning", warnings, 0.46, 0.78);
  plot.line(
    "failure",
    warned.map(({ time }) => [[time, 0.62]]),
  );
  plot.line(
    "missed",
    failures
      .filter((own) => own.case === null)
      .map(({ time }) => [
        [time, 0.4],
        [time, 0.84],
      ]),
  );
  plot.listen({
    describe(place) {
      const [mark, warning, other] = [marks, warnings, others].map((bars) =>
        barAt(bars, place, scale),
      );
      const more = other?.count > 1 ? `, and ${counted(other.count - 1, "other")}` : "";
      const lines = [...((mark ?? warning) ? failureTip((mark ?? warning).item) : [])];
      if (other) lines.push(`Needless: ${other.item.case}${more}`);
      return lines.length > 0 && lines;
    },
  });
  return [wrapped(asset || "The asset"), plot, "roomy"];
}

function startAssetLanes() {
  let limit = LANES;
  const draw = () => {
    const assets = [
      ...new Set(inView([...data.failures, ...data.needless]).map((own) => own.asset)),
    ];
    drawLanes(byId("timeline"), (scale) =>
      assets.slice(0, limit).map((asset) => assetLane(scale, asset)),
    );
    fill(
      byId("lane-more"),
      moreWords(limit, assets.length, LANES, () => {
        limit += LANES;
        draw();
      }),
    );
  };
  watch([...PERIOD, "width"], draw);
}

function startList(id, noun, items, columns) {
  const table = new Table(columns, { size: 20 });
  fill(byId(`${id}-list`), table.node);
  watch(PERIOD, () => {
    const listed = inView(items);
    fill(byId(`${id}-count`), tally(listed.length, items.length, noun, periodWords()));
    table.show(listed);
  });
}

const textColumn = (head, field) => ({
  head,
  key: (own) => own[field],
  cell: (own) => wrapped(own[field]),
});
const timeColumn = (head, field) => ({
  head,
  key: (own) => own[field],
  cell: (own) => moment(own[field]),
});

startPeriod();
startAssetLanes();
startList("failure", "failure", data.failures, [
  textColumn("Asset", "asset"),
  timeColumn("Failed", "time"),
  textColumn("Component", "component"),
  {
    head: "Warning",
    figure: true,
    key: (own) => own.warning,
    cell: (own) => (own.case === null ? "none" : ahead(own.warning)),
  },
  {
    head: "By the case",
    key: (own) => own.case,
    cell: (own) =>
      own.case !== null && [wrapped(own.case), own.any_case && small("any case was counted")],
  },
  { head: "By chance", figure: true, key: (own) => own.chance, cell: (own) => share(own.chance) },
]);
startList("needless", "needless case", data.needless, [
  textColumn("Asset", "asset"),
  textColumn("Fault", "fault"),
  timeColumn("First", "first"),
  timeColumn("Latest", "last"),
  { head: "Status", key: (own) => +own.open, cell: statusTag },
]);
document.body.dataset.ready = "";
