// Two runs side by side.

import { ask } from "./api.js";
import { BLUE, VERMILION } from "./colors.js";
import { h } from "./dom.js";
import { changed, filters, here, linkHere, linkToRun } from "./route.js";
import { allRuns, noRuns } from "./runs.js";
import { table } from "./table.js";
import { duration, percent } from "./units.js";
import {
  empty,
  filterBar,
  later,
  notes,
  panel,
  SELECTORS,
  simulatedBadge,
  tiles,
} from "./widgets.js";

/** @import { Answer, Row } from "./api.js" */

const TITLES = {
  rows: "Kernels",
  transfers: "Transfers",
  operators: "Operators",
  stalls: "Stall reasons",
  lines: "Source lines",
};

/**
 * @param {"a" | "b"} key
 * @param {string} label
 * @param {Row[]} runs
 * @param {{a: string, b: string}} sides
 */
function chooser(key, label, runs, sides) {
  const options = runs.map((run) =>
    h(
      "option",
      { value: run.id, selected: run.id === sides[key] },
      `${run.shown.name} · ${run.started}`,
    ),
  );
  const written =
    !runs.some((run) => run.id === sides[key]) && h("option", { selected: true }, sides[key]);
  const select = h("select", {}, written, options);
  select.onchange = () => location.assign(linkHere({ ...sides, [key]: select.value }));
  return h("label", {}, label, select);
}

/** @param {Row} row */
function changeBar(row) {
  if (row.change_pct === null) return null;
  const width = Math.min(50, Math.abs(row.change_pct) / 2);
  const isWorse = row.change_pct > 0;
  const style = {
    width: `${width}%`,
    marginLeft: `${isWorse ? 50 : 50 - width}%`,
    background: isWorse ? VERMILION : BLUE,
  };
  return h(
    "span",
    { class: "meter" },
    h("span", {}, h("i", { style })),
    h("span", {}, row.shown.change_pct),
  );
}

/**
 * @param {Answer} answer
 * @param {string} b
 */
function comparison({ tables, notes: remarks }, b) {
  const [total] = tables.total?.rows ?? [];
  /** @type {import("./table.js").Options["cells"]} */
  const cells = {
    change_pct: changeBar,
    verdict: (row) => h("span", { class: `verdict ${row.verdict}` }, row.verdict),
    short_name: (row) =>
      row.kind === "kernel" && row.b_count > 0
        ? h(
            "a",
            { href: linkToRun("kernel", { name: row.name }, b.split("[")[0]), title: row.name },
            row.shown.short_name,
          )
        : null,
  };
  const panels = Object.entries(TITLES)
    .filter(([key]) => tables[key]?.total > 0)
    .map(([key, title]) => panel(title, table(key, tables[key], { cells, first: 15 })));
  if (panels.length === 0) return empty("Nothing to compare", remarks);
  const figures =
    total &&
    tiles([
      ["B is", total.verdict],
      ["Change in GPU time", total.shown.change_pct, `noise ${percent(total.noise_pct)}`],
      ["A", duration(total.a_ns), "of typical launches"],
      ["B", duration(total.b_ns), "over a run as long as A"],
    ]);
  return [figures, ...panels, notes(remarks)];
}

/** @param {AbortSignal} signal */
export function compareView(signal) {
  const content = async () => {
    const { query } = here();
    const runs = (await allRuns(signal)).tables.rows.rows;
    if (runs.length === 0) return noRuns();
    if (runs.length === 1 && !query.has("a")) {
      return empty("There is only one run", [
        "Make your change, profile again with `gpucollector run`, and reload this page.",
      ]);
    }
    const sides = { a: query.get("a") ?? runs[1].id, b: query.get("b") ?? runs[0].id };
    history.replaceState(null, "", linkHere(sides));
    return [
      h(
        "div",
        { class: "filters sides" },
        chooser("a", "A, the baseline", runs, sides),
        chooser("b", "B", runs, sides),
        simulatedBadge(runs.filter((run) => [sides.a, sides.b].includes(run.id))),
      ),
      filterBar(SELECTORS),
      later(signal, async () =>
        comparison(
          await ask("diff", changed(filters(), { ...sides, limit: "2000" }), signal),
          sides.b,
        ),
      ),
    ];
  };
  return h("div", { class: "content" }, later(signal, content));
}
