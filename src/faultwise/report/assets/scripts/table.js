// A table that sorts by any heading, and grows on request.
// A column has a `head` and a `cell`, and may have a `key` to sort by. A `figure` is set to the
// right. Figures and times sort from the greatest down, unless the column is `rising`.

import { button, element, fill, note } from "./dom.js";
import { counted, grouped } from "./words.js";

const MOST_ADDED = 500;
const COLLATOR = new Intl.Collator("en", { numeric: true });

export class Table {
  // `sortedBy` is a head. Without one, the items keep the order in which they are given.
  constructor(columns, { size = 10, sortedBy } = {}) {
    this.columns = columns.filter(Boolean);
    this.size = size;
    this.sorter = this.columns.find((column) => column.head === sortedBy);
    this.isReversed = false;
    this.heads = this.columns.map((column) => this.heading(column));
    this.body = element("tbody");
    this.footer = note();
    this.table = element(
      "table",
      { className: "list" },
      element("thead", {}, element("tr", {}, this.heads)),
      this.body,
    );
    this.node = element("div", {}, this.table, this.footer);
  }

  heading(column) {
    const sort = () => {
      this.isReversed = this.sorter === column && !this.isReversed;
      this.sorter = column;
      this.show(this.items, this.limit);
    };
    const className = column.figure ? "figure" : "";
    // A heading that is repeated on a later sheet of paper would lose a button.
    const sorts = [
      button(column.head, sort),
      element("span", { className: "printed" }, column.head),
    ];
    return element("th", { scope: "col", className }, column.key ? sorts : column.head);
  }

  // Items with no key come last, either way.
  sorted(items) {
    const keys = items.map(this.sorter.key);
    const isText = keys.some((key) => typeof key === "string");
    const isRising = (isText || Boolean(this.sorter.rising)) !== this.isReversed;
    const compare = isText ? COLLATOR.compare : (a, b) => a - b;
    const order = [...items.keys()].sort((a, b) =>
      keys[a] === null || keys[b] === null
        ? (keys[a] === null) - (keys[b] === null)
        : (isRising ? 1 : -1) * compare(keys[a], keys[b]),
    );
    for (const [at, head] of this.heads.entries()) {
      if (this.columns[at] !== this.sorter) head.removeAttribute("aria-sort");
      else head.setAttribute("aria-sort", isRising ? "ascending" : "descending");
    }
    return order.map((at) => items[at]);
  }

  row(item) {
    return element(
      "tr",
      {},
      this.columns.map(({ head, cell, figure }) => {
        const made = element("td", { className: figure ? "figure" : "" }, cell(item));
        made.dataset.head = head;
        return made;
      }),
    );
  }

  show(items, limit = this.size) {
    Object.assign(this, { items, limit });
    const listed = (this.sorter ? this.sorted(items) : items).slice(0, limit);
    const grow = () => {
      this.show(items, limit + MOST_ADDED);
      Object.assign(this.body.rows[limit], { tabIndex: -1 }).focus();
    };
    fill(
      this.body,
      listed.map((item) => this.row(item)),
    );
    fill(this.footer, moreWords(limit, items.length, MOST_ADDED, grow));
    this.table.hidden = !items.length;
    return this.node;
  }
}

export const moreWords = (shown, total, added, grow) =>
  shown < total && [
    `The first ${grouped(shown)} of ${grouped(total)}. `,
    button(total - shown > added ? `Show ${added} more` : "Show all", grow),
  ];

// A list's heading, which says what was left out of it, on paper too.
export function tally(count, total, noun, ...filters) {
  const words = filters.filter(Boolean).join(", ");
  return (
    (count < total ? `${grouped(count)} of ` : "") + counted(total, noun) + (words && `: ${words}`)
  );
}

// Those whose text has every word in a search box.
export function matching(box, items, textOf) {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  const holds = (text) => words.every((word) => text.includes(word));
  return words.length ? items.filter((item) => holds(textOf(item).toLowerCase())) : items;
}

export const searchWords = (box) => box.value.trim() && `matching “${box.value.trim()}”`;
