// Numbers as words. Each kind of figure is rounded here, and nowhere else.

import { data } from "./data.js";

const UNITS = [
  ["days", 86400],
  ["hours", 3600],
  ["min", 60],
];
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const formats = [];

export const grouped = (count) => WHOLE.format(count);
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

// As Python rounds: from the number's exact digits, with ties going to the even.
export function rounded(value, digits = 3) {
  const [size, sign] = [Math.abs(value), value < 0 ? "−" : ""];
  if (size >= 1e10 || (size > 0 && size < 1e-5))
    return sign + (+size.toPrecision(digits)).toExponential();
  formats[digits] ??= new Intl.NumberFormat("en", {
    maximumSignificantDigits: digits,
    roundingMode: "halfEven",
  });
  return sign + formats[digits].format(size.toPrecision(21));
}

export const signed = (value, digits) => (value > 0 ? "+" : "") + rounded(value, digits);
export const withUnit = (text, unit) => (unit ? `${text}\u00a0${unit}` : text);

// Never 100%, which would claim certainty.
export const percentText = (percent) => (percent < 0 ? "" : percent > 99 ? ">99%" : `${percent}%`);
export const share = (part) => (part > 0 && part < 0.005 ? "<1%" : `${Math.round(100 * part)}%`);

// As the terminal rounds it.
export function lasting(length, dated = data.axis.dated) {
  if (!dated) return counted(Math.round(length / (data.axis.dated ? 1 : data.axis.step)), "row");
  const [unit, size] = UNITS.find(([, size]) => length >= 2 * size) ?? ["s", 1];
  return withUnit(rounded(length / size), unit);
}
