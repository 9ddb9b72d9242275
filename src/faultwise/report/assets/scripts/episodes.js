// The lists of episodes, and the card that shows one. An episode is a position in the columns.

import { data } from "./data.js";
import { button, byId, div, element, facts, fill, note, small, wrapped } from "./dom.js";
import { PERIOD, period, periodKeys, periodWords } from "./period.js";
import { drawSignals } from "./signal.js";
import { endOf, overlaps } from "./spans.js";
import { Table, tally } from "./table.js";
import { axis, when } from "./time.js";
import { leave, link, viewed, watch } from "./view.js";
import { counted, lasting, percentText } from "./words.js";

export const { episodes } = data;
const episodeCards = new Map(data.episodeCards);

function groupedBy(column, count) {
  const groups = Array.from({ length: count }, () => []);
  column.forEach((group, episode) => groups[group]?.push(episode));
  return groups;
}

export const episodesOfLane = groupedBy(episodes.lane, data.lanes.length);
export const episodesOfCase = groupedBy(episodes.case, data.caseCards.length);
export const laneName = ({ fault, silent }) => (silent ? `${fault} (silent)` : fault);
export const laneOf = (episode) => data.lanes[episodes.lane[episode]];
export const isSecond = (episode) => episodes.percent[episode] < 0 && !laneOf(episode).silent;
export const whenOf = (episode) =>
  when(episodes.start[episode], endOf(episodes, episode) - episodes.tail[episode]);

export function inPeriod(listed) {
  const shown = period();
  return listed.filter((episode) => overlaps(episodes, episode, shown));
}

export function episodeTable(hasFaults) {
  return new Table(
    [
      {
        head: "When",
        cell: (episode) => link({ episode }, null, whenOf(episode)),
        key: (episode) => episodes.start[episode],
      },
      hasFaults && {
        head: "Fault",
        cell: (episode) => [
          ...wrapped(laneName(laneOf(episode))),
          " ",
          episodes.case[episode] < 0 && small("in no case"),
        ],
        key: (episode) => laneName(laneOf(episode)),
      },
      {
        head: "Lasted",
        figure: true,
        cell: (episode) => lasting(episodes.duration[episode]),
        key: (episode) => episodes.duration[episode],
      },
      {
        head: "Sure",
        figure: true,
        cell: (episode) =>
          isSecond(episode) ? small("second fault") : percentText(episodes.percent[episode]),
        key: (episode) => (episodes.percent[episode] < 0 ? null : episodes.percent[episode]),
      },
    ],
    { size: hasFaults ? 8 : 5, sortedBy: "Lasted" },
  );
}

export function startEpisodeList() {
  const [filter, table] = [byId("fault"), episodeTable(true)];
  const everyEpisode = [...episodes.lane.keys()];
  const omitted = data.episodeCount - everyEpisode.length;
  const list = () => {
    const listed = inPeriod(episodesOfLane[filter.value] ?? everyEpisode);
    const fault = filter.value && filter.selectedOptions[0].text;
    fill(
      byId("episode-count"),
      tally(listed.length, data.episodeCount, "episode", fault, periodWords()),
    );
    table.show(listed);
  };
  for (const [at, lane] of data.lanes.entries()) filter.add(new Option(laneName(lane), at));
  fill(
    byId("episode-list"),
    table.node,
    omitted > 0 && note(`The page has no room for the shortest ${counted(omitted, "episode")}.`),
  );
  filter.onchange = list;
  watch(PERIOD, list);
}

function showEpisode(dialog, episode) {
  const [card, charts] = [episodeCards.get(episode), div("")];
  const [start, length] = [episodes.start[episode], episodes.length[episode]];
  const missing = length - episodes.duration[episode];
  const around = card?.window ?? [
    start - length - 10 * axis.step,
    start + 2 * length + 10 * axis.step,
  ];
  const owner = data.cases.rows[episodes.case[episode]];
  fill(
    byId("episode-card"),
    cardHeading(laneOf(episode).fault, card, () => leave("episode")),
    facts([
      ["When", whenOf(episode)],
      [
        "Lasted",
        lasting(episodes.duration[episode]),
        missing > axis.step / 2 && small(`without ${lasting(missing)} that the log lacks`),
      ],
      ...beliefFacts(episodes.percent[episode], card),
    ]),
    !card &&
      note(
        "The page has no room for the signals of so short an episode. The diagnosis table gives its reasons.",
      ),
    charts,
    div(
      "links",
      link({ episode: null, ...periodKeys(...around) }, "health", "Set the page to this period"),
      owner && link({ episode: null, case: owner.case }, "case", "Open its case"),
    ),
  );
  if (!dialog.open) dialog.showModal();
  if (card) drawSignals(charts, card, { period: card.window, episodes: [episode], zooms: false });
}

export function startEpisodeDialog() {
  const dialog = byId("episode");
  dialog.oncancel = (event) => {
    event.preventDefault();
    leave("episode");
  };
  // A drag that selects text may end on the backdrop too.
  dialog.onclick = ({ target }) => {
    if (target === dialog && getSelection().isCollapsed) leave("episode");
  };
  watch(["episode", "width"], () => {
    const episode = parseInt(viewed("episode"));
    if (episode in episodes.lane) showEpisode(dialog, episode);
    else dialog.close();
  });
}

const kinds = new Map(data.model.kinds);
const SILENCE = "It has no readings while the other signals have";

export function cardHeading(fault, card, close) {
  const meaning = card?.mode === "silent" ? SILENCE : kinds.get(fault);
  return [
    div(
      "heading",
      element("h3", {}, wrapped(fault), " ", small(card?.mode)),
      button("Close", close),
    ),
    meaning && note(`${meaning}.`),
  ];
}

export function beliefFacts(percent, { alternatives = [], companions = [], remark } = {}) {
  const total = alternatives.reduce((sum, [, own]) => sum + own, percent);
  return [
    ["How sure", percentText(percent)],
    [
      "What else it might be",
      alternatives.map(([name, own]) => `${name} (${percentText(own)})`).join(", "),
      total > 100 && small("Several faults can be present at once"),
    ],
    ["Present with it", companions.join(", ")],
    ["Why", remark],
  ];
}
