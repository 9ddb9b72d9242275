// Each label's scores, the worst first.

import { data } from "./data.js";
import { byId, fill, wrapped } from "./dom.js";
import { Table } from "./table.js";
import { grouped, rounded, share } from "./words.js";

const scoreColumn = (head, field) => ({
  head,
  figure: true,
  rising: true,
  key: (own) => own[field],
  cell: (own) => own[field]?.toFixed(2) ?? "–",
});

export function startScores() {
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
