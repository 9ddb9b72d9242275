// The page of a fleet.

import { cases, figureColumns, RANK, startVerdicts } from "./cases.js";
import { data } from "./data.js";
import { byId, element, fill, small, statusTag } from "./dom.js";
import { isZoomed, PERIOD, period, periodWords, startPeriod } from "./period.js";
import { assetLink, comparisonLink, startSisters } from "./sisters.js";
import { matching, searchWords, Table, tally } from "./table.js";
import { watch } from "./view.js";

function startFleetCases() {
  const [closed, box] = [byId("closed"), byId("case-search")];
  const table = new Table(
    [
      RANK,
      {
        head: "Asset",
        key: (own) => own.asset,
        cell: (own) => [assetLink(own.asset), small(comparisonLink(own))],
      },
      {
        head: "Fault",
        key: (own) => own.fault,
        cell: (own) => [
          assetLink(own.asset, own.fault, own.case),
          small(
            statusTag(own),
            " ",
            own.shared && [element("span", { className: "tag" }, "shared"), " "],
            own.mode,
          ),
        ],
      },
      ...figureColumns(),
    ],
    { size: 20, sortedBy: "Rank" },
  );
  const list = () => {
    const [from, to] = isZoomed() ? period() : [-Infinity, Infinity];
    const wanted = cases.filter((own) => own.open || closed.checked);
    const timely = wanted.filter((own) => own.first < to && own.last >= from);
    const listed = matching(box, timely, (own) => `${own.asset} ${own.fault} ${own.mode}`);
    const noun = closed.checked ? "case" : "open case";
    fill(
      byId("case-count"),
      tally(listed.length, wanted.length, noun, searchWords(box), periodWords()),
    );
    table.show(listed);
  };
  startVerdicts([]);
  fill(byId("case-list"), table.node);
  closed.onchange = box.oninput = list;
  watch(PERIOD, list);
}

function startAssets() {
  const box = byId("asset-search");
  const table = new Table([
    { head: "Asset", key: (own) => own.asset, cell: (own) => assetLink(own.asset) },
    { head: "Status", key: (own) => own.status, cell: (own) => own.status },
    { head: "Why", cell: (own) => [own.why, own.notes.map((remark) => small(remark))] },
  ]);
  fill(byId("asset-list"), table.node);
  box.oninput = () => {
    const listed = matching(box, data.assets, (own) => `${own.asset} ${own.status}`);
    fill(byId("asset-count"), tally(listed.length, data.assets.length, "asset", searchWords(box)));
    table.show(listed);
  };
  box.oninput();
}

startPeriod();
if (cases.length) startFleetCases();
if (data.sisters) startSisters();
startAssets();
document.body.dataset.ready = "";
