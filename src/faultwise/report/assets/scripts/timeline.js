// The chance of a fault, the time that nothing is known of, and a lane of episodes for each fault.

import { data } from "./data.js";
import { byId, wrapped } from "./dom.js";
import { episodes, episodesOfLane, isSecond, laneName, laneOf, whenOf } from "./episodes.js";
import { PERIOD } from "./period.js";
import { drawLanes, Plot } from "./plot.js";
import { barAt, barsOf, columnsOf } from "./spans.js";
import { when } from "./time.js";
import { go, watch } from "./view.js";
import { grouped, lasting, share, percentText } from "./words.js";

const MOST_LANES = 60;

function columnPlot(scale, name, kind, boxes, top, words) {
  const plot = new Plot(scale, [0, top], name);
  const describe = (place) => {
    const box = boxes.find(({ start, end }) => start <= place && place < end);
    return (
      box && [words(box.high), `near ${when(Math.round(place / data.axis.step) * data.axis.step)}`]
    );
  };
  plot.boxes(kind, boxes);
  plot.listen({ describe });
  return plot;
}

function chanceLane(scale) {
  const name = `Chance of ${data.model.learned ? "a" : "the likeliest"} fault`;
  const boxes = columnsOf(data.chance, scale, data.chance.percent);
  const plot = columnPlot(
    scale,
    name,
    "chance",
    boxes,
    100,
    (percent) => `up to ${percentText(percent)}`,
  );
  plot.values(2, [
    [0, "0%"],
    [100, "100%"],
  ]);
  return [name, plot, "tall"];
}

function absenceLane(scale, name, kind, spans) {
  const words = (part) => `${name}: ${share(part)}`;
  const boxes = columnsOf(spans, scale);
  return boxes.length > 0 && [name, columnPlot(scale, name, kind, boxes, 1, words), "quiet"];
}

function faultLane(scale, { name, listed, truths }) {
  const plot = new Plot(scale, [0, 1], `Episodes of ${name}`);
  const [first, second] = [false, true].map((kind) =>
    barsOf(
      episodes,
      listed.filter((episode) => isSecond(episode) === kind),
      scale,
      data.gaps,
    ),
  );
  const labelled = truths.flatMap((spans) => barsOf(spans, spans.start.keys(), scale));
  const barNear = (place) => barAt([...first, ...second], place, scale);
  plot.boxes("truth", labelled, 0.05, 0.95);
  plot.boxes("second", second, 0.22, 0.78);
  plot.boxes("bar", first, 0.22, 0.78);
  plot.listen({
    describe(place) {
      const { at, count } = barNear(place) ?? {};
      return (
        count && [
          `${laneName(laneOf(at))} ${percentText(episodes.percent[at])}`,
          `${whenOf(at)}, for ${lasting(episodes.duration[at])}`,
          count > 1 && `and ${grouped(count - 1)} more close by`,
        ]
      );
    },
    choose: (place) => barNear(place) && (() => go({ episode: barNear(place).at })),
  });
  return first.length + second.length + labelled.length > 0 && [wrapped(name), plot];
}

// Faults with episodes or labels. The last lane is shared if there are too many.
function faultsOf() {
  const faults = new Map(
    data.lanes.map((lane, at) => [
      laneName(lane),
      { name: laneName(lane), listed: episodesOfLane[at], truths: [] },
    ]),
  );
  for (const [name, spans] of data.truth) {
    faults.set(name, { name, listed: [], ...faults.get(name), truths: [spans] });
  }
  const all = [...faults.values()];
  if (all.length <= MOST_LANES) return all;
  const rest = all.splice(MOST_LANES - 1);
  const listed = rest.flatMap((fault) => fault.listed).sort((a, b) => a - b);
  const truths = rest.flatMap((fault) => fault.truths);
  return [...all, { name: `${grouped(rest.length)} other faults`, listed, truths }];
}

export function startTimeline() {
  const faults = faultsOf();
  byId("pale").hidden = !episodes.lane.some((_, episode) => isSecond(episode));
  watch([...PERIOD, "width"], () =>
    drawLanes(byId("timeline"), (scale) => [
      chanceLane(scale),
      absenceLane(scale, "Not assessed", "absent", data.unassessed),
      absenceLane(scale, "No rows in the log", "absent", data.gaps),
      ...faults.map((fault) => faultLane(scale, fault)),
    ]),
  );
}
