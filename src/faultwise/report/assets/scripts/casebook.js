// An asset's table of cases, and the card of the one that is open.

import { beliefFacts, cardHeading } from "./card.js";
import { cases, figureColumns, limitWords, percentOf, RANK, sizeText, trendText } from "./cases.js";
import { data } from "./data.js";
import { byId, div, element, facts, fill, note, small, statusTag, wrapped } from "./dom.js";
import { episodesOfCase, episodeTable, inPeriod } from "./episodes.js";
import { isZoomed, period, PERIOD, periodWords } from "./period.js";
import { drawSignals } from "./signal.js";
import { Table, tally } from "./table.js";
import { isEndToEnd, shiftAt, when } from "./time.js";
import { startVerdicts } from "./verdicts.js";
import { go, link, moveTo, returnFocus, viewed, watch } from "./view.js";
import { lasting } from "./words.js";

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

export function startCases() {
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
