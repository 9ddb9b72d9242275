// The reader's verdicts. The browser keeps them, and they are saved as the table of cases.

import { data } from "./data.js";
import { byId, element } from "./dom.js";
import { counted } from "./words.js";

const verdicts = new Map();
const storageKey = (own) => `faultwise verdict ${JSON.stringify([own.asset, own.case])}`;
let isAtRisk = false;

// A browser may refuse to store anything for a page that is a file.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    isAtRisk = true;
    return null;
  }
}

function tell(state) {
  const count = [...verdicts.values()].filter(Boolean).length;
  byId("verdict-count").textContent = count ? `${counted(count, "verdict")}${state}` : "";
}

export function verdictBox(own) {
  const box = element("input", { value: verdicts.get(own) ?? "", autocomplete: "off" });
  box.setAttribute("list", "verdicts");
  box.setAttribute("aria-label", `Verdict on ${own.case}`);
  const printed = element("span", { className: "printed" }, box.value);
  box.oninput = () => {
    const [text, key] = [box.value.trim().replace(/\s+/g, " "), storageKey(own)];
    verdicts.set(own, (printed.textContent = text));
    withStorage((storage) => (text ? storage.setItem(key, text) : storage.removeItem(key)));
    tell(", not yet saved");
  };
  return [box, printed];
}

export const verdictOf = (own) => verdicts.get(own) || null;

// As logs/writing.py does: an apostrophe goes before whatever a spreadsheet would run.
const asText = (text) =>
  text
    .replace(/(;\s*"*)([=@]|[-+][^0-9]|[-+][0-9.]+[-+*/^&(])/g, "$1'$2")
    .replace(/^[-=+@]/, "'$&");
const quoted = (cell) => (/[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);

function saveCases() {
  const [heads, ...rows] = data.cases.cells;
  const lines = [
    [...heads, "verdict"],
    ...rows.map((cells, at) => [...cells, asText(verdictOf(data.cases.rows[at]) ?? "")]),
  ].map((cells) => `${cells.map(quoted).join(",")}\r\n`);
  // The mark at the start tells Excel that this is UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  const page = decodeURIComponent(location.pathname).match(/([^/]*?)(\.html?)?$/i)[1];
  const download = `${page}-cases.csv`;
  element("a", { href, download }).click();
  isAtRisk = false;
  tell(` saved in ${download}`);
}

export function startVerdicts(faults) {
  for (const own of data.cases.rows) {
    verdicts.set(
      own,
      withStorage((storage) => storage.getItem(storageKey(own))),
    );
  }
  isAtRisk = false;
  byId("verdicts").append(...faults.map((fault) => new Option("", fault)));
  byId("save").onclick = saveCases;
  addEventListener("beforeunload", (event) => isAtRisk && event.preventDefault());
  tell(", kept by this browser");
}
