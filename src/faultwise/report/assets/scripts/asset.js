// The page of one diagnosis.

import { startCases } from "./casebook.js";
import { data } from "./data.js";
import { byId, element, fill } from "./dom.js";
import { startEpisodeDialog, startEpisodeList } from "./episodes.js";
import { startModel } from "./model.js";
import { startPeriod } from "./period.js";
import { startScores } from "./scores.js";
import { startTimeline } from "./timeline.js";
import { lasting } from "./words.js";

startPeriod();
if (data.scores) startScores();
startTimeline();
if (data.excuses.length) {
  const line = ([reason, length]) => element("li", {}, `${lasting(length)}, for ${reason}`);
  fill(byId("excuses"), data.excuses.map(line));
}
if (data.episodeCount) startEpisodeList();
startModel();
if (data.cases.rows.length) startCases();
startEpisodeDialog();
document.body.dataset.ready = "";
