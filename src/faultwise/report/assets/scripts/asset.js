// The page of one diagnosis: its cases, the card of the open one, and each label's scores.

import {
  cases,
  figureColumns,
  limitWords,
  percentOf,
  RANK,
  sizeText,
  startVerdicts,
  trendText,
} from "./cases.js";
import { data } from "./data.js";
import { byId, div, element, facts, fill, note, small, statusTag, wrapped } from "./dom.js";
import {
  beliefFacts,
  cardHeading,
  episodesOfCase,
  episodeTable,
  inPeriod,
  startEpisodeDialog,
  startEpisodeList,
} from "./episodes.js";
import { startModel } from "./model.js";
import { isZoomed, PERIOD, period, periodWords, startPeriod } from "./period.js";
import { drawSignals } from "./signal.js";
import { Table, tally } from "./table.js";
import { isEndToEnd, shiftAt, when } from "./time.js";
import { startTimeline } from "./timeline.js";
import { go, link, moveTo, returnFocus, viewed, watch } from "./view.js";
import { grouped, lasting, rounded, share } from "./words.js";

const caseCards = new Map(
  cases.map((own, at) => [own, { ...data.caseCards[at], episodes: episodesOfCase[at] }]),
);
const hasAssets = new Set(cases.map((own) => own.asset)).size > 1 || isEndToEnd;

function isUnclear(own) {
  const { trend } = caseCards.get(own);
  return trend && Math.abs(trend.slope) <= trend.slope_error;
}

function listCases(table) {
  const isListed = (own) => inPeriod(caseCards.get(own).episodes).length > 0;
  const listed = isZoomed() ? cases.filter(isListed) : cases;
  fill(byId("case-count"), tally(listed.length, cases.length, "case", periodWords()));
  byId("whole").hidden = !isZoomed();
  table.show(listed);
}

function closeCase() {
  go({ case: "" });
  byId("cases").focus({ preventScroll: true });
  returnFocus();
}

function showCase(panel, own) {
  const [card, charts] = [caseCards.get(own), div("")];
  const [listed, shift] = [inPeriod(card.episodes), shiftAt(card.read[0])];
  const shown = [Math.max(period()[0], card.window[0]), Math.min(period()[1], card.window[1])];
  fill(
    panel,
    cardHeading(own.fault, card, closeCase),
    facts([
      ["When", when(own.first + shift, own.last + shift), " ", statusTag(own)],
      ["Total time", lasting(own.duration)],
      ["Latest size", sizeText(own)],
      ["Trend", trendText(own), isUnclear(own) && small("not clear")],
      ["At its limit", ...limitWords(own)],
      ...beliefFacts(percentOf(own), card),
    ]),
    charts,
    element("h4", {}, tally(listed.length, own.episodes, "episode", periodWords())),
    episodeTable(false).show(listed),
  );
  if (shown[0] >= shown[1]) return fill(charts, note("This period has no rows of its asset."));
  const course = own.signal !== null && {
    ...card,
    fault: own.fault,
    size: own.size,
    limitAt: own.limit_at,
  };
  drawSignals(charts, card, { period: shown, episodes: card.episodes, course: course || null });
}

function startCases() {
  const panel = byId("case");
  const table = new Table(
    [
      RANK,
      {
        head: "Fault",
        key: (own) => own.fault,
        cell: (own) => [
          link({ case: own.case }, "case", wrapped(own.fault)),
          small(statusTag(own), " ", own.mode),
        ],
      },
      hasAssets && { head: "Asset", key: (own) => own.asset, cell: (own) => wrapped(own.asset) },
      ...figureColumns(isUnclear),
    ],
    { size: 12, sortedBy: "Rank" },
  );
  startVerdicts(data.model.labels);
  fill(byId("case-list"), table.node);
  watch(PERIOD, () => listCases(table));
  watch(["case", ...PERIOD, "width"], () => {
    const first = data.scores ? null : cases[0];
    const own = viewed("case") === null ? first : cases.find((one) => one.case === viewed("case"));
    panel.hidden = !own;
    if (own) showCase(panel, own);
  });
  panel.onkeydown = ({ key }) => key === "Escape" && closeCase();
  if (viewed("case") && !panel.hidden) moveTo("case");
}

const scoreColumn = (head, field) => ({
  head,
  figure: true,
  rising: true,
  key: (own) => own[field],
  cell: (own) => own[field]?.toFixed(2) ?? "–",
});

function startScores() {
  const table = new Table(
    [
      { head: "Label", key: (own) => own.label, cell: (own) => wrapped(own.label) },
      scoreColumn("F1", "f1"),
      scoreColumn("Precision", "precision"),
      scoreColumn("Recall", "recall"),
      { head: "Rows", figure: true, key: (own) => own.rows, cell: (own) => grouped(own.rows) },
      {
        head: "Episodes named",
        figure: true,
        rising: true,
        key: (own) => (own.healthy ? null : own.named / own.episodes),
        cell: (own) => !own.healthy && `${grouped(own.named)} of ${grouped(own.episodes)}`,
      },
      {
        head: "Delay (rows)",
        figure: true,
        key: (own) => (own.healthy ? null : own.delay),
        cell: (own) => !own.healthy && (own.delay === null ? "–" : rounded(own.delay, 6)),
      },
      {
        head: "Most often taken for",
        key: (own) => own.mistake?.[0] ?? null,
        cell: ({ mistake }) => mistake && wrapped(`${mistake[0]} (${share(mistake[1])})`),
      },
    ],
    { size: 30, sortedBy: "F1" },
  );
  fill(byId("score-list"), table.show(data.scores));
}

startPeriod();
if (data.scores) startScores();
startTimeline();
if (data.unassessedReasons.length) {
  const line = ([reason, length]) => element("li", {}, `${lasting(length)}, for ${reason}`);
  fill(byId("unassessed-reasons"), data.unassessedReasons.map(line));
}
if (data.episodeCount) startEpisodeList();
startModel();
if (data.cases.rows.length) startCases();
startEpisodeDialog();
document.body.dataset.ready = "";
