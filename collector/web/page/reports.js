// The views that are a report's tables, much as the command line shows them.

import { askRun, csvOf, saved } from "./api.js";
import { barChart } from "./charts.js";
import { h } from "./dom.js";
import { filters } from "./route.js";
import { table } from "./table.js";
import { bytes, duration } from "./units.js";
import { empty, later, notes, panel, reasonLegend, sharesOf, stallBar } from "./widgets.js";

/** @import { Answer, Question } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** What a table fetches once it is sorted or searched. */
const WHOLE_TABLE = "20000";

/**
 * @param {Question} question
 * @param {string} section
 * @param {AbortSignal} signal
 */
function csvButton(question, section, signal) {
  const onclick = async () => {
    const href = URL.createObjectURL(await csvOf(question, section, signal));
    h("a", {
      href,
      download: section === "rows" ? `${question}.csv` : `${question}-${section}.csv`,
    }).click();
    URL.revokeObjectURL(href);
  };
  return (
    !saved &&
    h(
      "button",
      { type: "button", title: "Download every column of up to a million rows", onclick },
      "CSV",
    )
  );
}

/**
 * @param {Question} question
 * @param {Answer} answer
 * @param {AbortSignal} signal
 * @param {{section?: string, first?: number}} options
 */
export function tableOf(question, answer, signal, { section = "rows", first } = {}) {
  const fetchWhole = async () =>
    (await askRun(question, signal, { section, limit: WHOLE_TABLE })).tables.rows;
  const options = {
    first,
    tools: [csvButton(question, section, signal)],
    whole: saved ? undefined : fetchWhole,
  };
  return table(section === "rows" ? question : section, answer.tables[section], options);
}

/** @param {Answer} answer Its notes say what would have recorded something. */
export function nothing(answer) {
  const advice = filters().size > 0 ? ["The filters above may leave everything out."] : [];
  return empty("Nothing to show", [...answer.notes, ...advice]);
}

/**
 * @param {Question} question
 * @param {string} title
 * @param {Answer} answer
 * @param {AbortSignal} signal
 * @param {Child[]} pictures
 */
function panels(question, title, answer, signal, pictures = []) {
  if (answer.tables.rows.total === 0) return [panel(title, nothing(answer))];
  const sections = Object.keys(answer.tables).filter((key) => answer.tables[key].total > 0);
  return sections
    .toSorted((a, b) => Number(b === "totals") - Number(a === "totals"))
    .map((section) => {
      const body = tableOf(question, answer, signal, { section });
      const heading = section[0].toUpperCase() + section.slice(1).replaceAll("_", " ");
      return section === "rows" ? panel(title, body, pictures) : panel(heading, body);
    });
}

/**
 * @param {[Question, title: string]} main
 * @param {[Question, title: string][]} others Shown only if they have rows.
 * @returns {import("./run.js").Tab}
 */
export const reportTab =
  ([question, title], ...others) =>
  (signal) =>
    later(signal, async () => {
      const answer = await askRun(question, signal);
      const isEmpty = answer.tables.rows.total === 0;
      return [
        ...panels(question, title, answer, signal),
        ...extras(others, answer, signal),
        !isEmpty && notes(answer.notes),
      ];
    });

/**
 * @param {[Question, title: string][]} questions
 * @param {Answer} main
 * @param {AbortSignal} signal
 */
function extras(questions, main, signal) {
  return questions.map(([question, title]) =>
    later(signal, async () => {
      const answer = await askRun(question, signal);
      const own = notes(answer.notes.filter((note) => !main.notes.includes(note)));
      const { coverage: _, ...tables } = answer.tables;
      return (
        tables.rows.total > 0 && [...panels(question, title, { ...answer, tables }, signal), own]
      );
    }),
  );
}

/** @param {import("./api.js").Row[]} reasons */
export function stallMix(reasons) {
  const shares = sharesOf(reasons);
  return h("div", { class: "mix" }, stallBar(shares), reasonLegend(Object.keys(shares)));
}

/** @type {import("./run.js").Tab} */
export const stallsTab = (signal) =>
  later(signal, async () => {
    const answer = await askRun("stalls", signal);
    const { rows } = answer.tables.rows;
    const [reasons, ...rest] = panels("stalls", "Why warps wait", answer, signal, [stallMix(rows)]);
    if (rows.length === 0) return reasons;
    const places = extras(
      [
        ["stallsByKernel", "By kernel"],
        ["stallsByLine", "By source line"],
      ],
      answer,
      signal,
    );
    return [reasons, ...places, ...rest, notes(answer.notes)];
  });

/** @type {import("./run.js").Tab} */
export const memoryTab = (signal) =>
  later(signal, async () => {
    const answer = await askRun("memory", signal);
    const { over_time: overTime, ...tables } = answer.tables;
    const pools = Map.groupBy(
      overTime?.rows ?? [],
      (row) => `Device ${row.device_label}, ${row.memory} memory in use`,
    );
    const charts = [...pools].map(([title, rows]) => {
      const bars = rows.map((row) => ({
        value: row.peak_bytes,
        under: duration(row.start_ns),
        title: bytes(row.peak_bytes),
      }));
      return h("figure", {}, h("figcaption", {}, title), barChart(title, bars, bytes));
    });
    const pictures = [h("div", { class: "pair" }, charts)];
    return [
      ...panels("memory", "Memory", { ...answer, tables }, signal, pictures),
      tables.rows.total > 0 && notes(answer.notes),
    ];
  });
