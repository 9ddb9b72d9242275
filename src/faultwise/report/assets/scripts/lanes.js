// Named plots, one above another, under an axis of time that stays in view.

import { div, fill } from "./dom.js";
import { period } from "./period.js";
import { Scale } from "./plot.js";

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
