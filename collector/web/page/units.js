// Numbers for axes and captions. Cells of tables come ready from the collector.

const ABSENT = "–";

/**
 * @param {number | null} value
 * @param {[number, string][]} units The largest first.
 */
function scaled(value, units) {
  if (value === null) return ABSENT;
  const [size, unit] =
    units.find(([size]) => Math.abs(value) >= size * 0.9995) ?? units[units.length - 1];
  return `${Number((value / size).toPrecision(3))}${unit}`;
}

/** @type {[number, string][]} */
const TIME = [
  [3600e9, " h"],
  [60e9, " min"],
  [1e9, " s"],
  [1e6, " ms"],
  [1e3, " µs"],
  [1, " ns"],
];

/** @param {number | null} ns */
export const duration = (ns) => scaled(ns, TIME);

/** @param {number | null} value */
export const bytes = (value) =>
  scaled(value, [
    [1e12, " TB"],
    [1e9, " GB"],
    [1e6, " MB"],
    [1e3, " kB"],
    [1, " B"],
  ]);

/** @param {number | null} value */
export const compact = (value) =>
  scaled(value, [
    [1e9, "G"],
    [1e6, "M"],
    [1e3, "k"],
    [1, ""],
  ]);

/** @param {number | null} value */
export const percent = (value) => (value === null ? ABSENT : `${value.toFixed(1)}%`);

/** @param {number | null} value */
export const count = (value) => (value === null ? ABSENT : Math.round(value).toLocaleString("en"));

/**
 * A time into the run, with the digits that tell it from one `step` later.
 * @param {number} ns
 * @param {number} step
 */
export function moment(ns, step) {
  const decimals = Math.min(9, Math.max(0, Math.ceil(9 - Math.log10(step))));
  const minutes = Math.floor(ns / 60e9);
  const seconds = ((ns - minutes * 60e9) / 1e9)
    .toFixed(decimals)
    .replace(/(\d{3})(?=\d)/g, "$1\u2009");
  const hours = minutes >= 60 ? `${Math.floor(minutes / 60)}h ` : "";
  if (step >= 60e9) return `${hours}${minutes % 60}m`;
  return `${hours}${minutes ? `${minutes % 60}m ` : ""}${seconds}s`;
}

/**
 * The shortest round stretch of time that is at least this long.
 * @param {number} ns
 */
export function roundStep(ns) {
  const byTheClock = [15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];
  const clock = ns > 10e9 && byTheClock.find((seconds) => seconds * 1e9 >= ns);
  const decade = 10 ** Math.floor(Math.log10(Math.max(ns, 1)));
  return clock ? clock * 1e9 : decade * ([1, 2, 5].find((step) => step * decade >= ns) ?? 10);
}

/**
 * @param {Record<string, any>[]} rows
 * @param {string} key
 * @returns {number}
 */
export const sum = (rows, key) => rows.reduce((total, row) => total + (row[key] ?? 0), 0);
