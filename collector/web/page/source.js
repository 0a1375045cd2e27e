// A kernel's source beside its instructions, both shaded by their samples.

import { h } from "./dom.js";
import { here, remember } from "./route.js";
import { percent } from "./units.js";
import { notes, reasonLegend, stallBar } from "./widgets.js";

/** @import { Answer, Row } from "./api.js" */

/** @param {Row} row */
const placeOf = (row) => `${row.file}:${row.line}`;

/**
 * @param {Row} row
 * @param {number | null} share
 * @param {number} most
 * @param {import("./dom.js").Child} number
 * @param {string} text
 */
function shaded(row, share, most, number, text) {
  const heat = `rgb(213 94 0 / ${(0.38 * (share ?? 0)) / most})`;
  return h(
    "tr",
    { "data-place": placeOf(row) },
    h("td", { class: "number" }, share ? percent(share) : ""),
    h(
      "td",
      { class: "reasons" },
      share ? stallBar(row.reasons, Math.max(4, (100 * share) / most)) : "",
    ),
    h("td", { class: "number faint" }, number),
    h("td", { class: "code", style: { background: heat } }, text),
  );
}

/** @param {Answer} answer */
export function listing({ tables, notes: remarks }) {
  const lines = tables.rows.rows.filter((row) => row.file !== null);
  const instructions = tables.instructions.rows;
  const hottest = lines.toSorted((a, b) => b.total_pct - a.total_pct)[0];
  const mostOnInstruction = instructions.reduce((most, row) => Math.max(most, row.share_pct), 0);

  const choose = (/** @type {string | null} */ place) => {
    for (const row of panes.querySelectorAll("tr"))
      row.ariaCurrent = row.dataset.place === place ? "true" : null;
  };
  const lineButton = (/** @type {Row} */ row, /** @type {string} */ label) => {
    const onclick = () => {
      remember({ line: placeOf(row) });
      choose(placeOf(row));
    };
    return row.line && (row.samples || row.total_samples)
      ? h("button", { type: "button", title: placeOf(row), onclick }, label)
      : label;
  };
  const sourceRows = lines.flatMap((row, index) => {
    const before = lines[index - 1];
    const heading = before?.file !== row.file ? row.file : before.line + 1 < row.line && "⋯";
    return [
      heading && h("tr", {}, h("th", { colspan: 4 }, heading)),
      shaded(
        row,
        row.total_pct,
        hottest.total_pct,
        lineButton(row, String(row.line)),
        row.text ?? "",
      ),
    ];
  });
  const sassRows = instructions.map((row) =>
    shaded(
      row,
      row.share_pct,
      mostOnInstruction,
      lineButton(row, row.shown.offset),
      row.sass ?? row.top_reason ?? "",
    ),
  );
  const pane = (/** @type {string} */ label, /** @type {import("./dom.js").Child[]} */ rows) =>
    h(
      "div",
      { class: "listing", tabindex: 0, role: "region", "aria-label": label },
      h("table", {}, h("tbody", {}, rows)),
    );
  const panes = h(
    "div",
    { class: "panes" },
    lines.length > 0 && pane("Source", sourceRows),
    pane("Instructions", [
      h("tr", {}, h("th", { colspan: 4 }, "Instructions that have samples")),
      ...sassRows,
    ]),
  );

  const linked = here().query.get("line");
  choose(linked);
  requestAnimationFrame(() =>
    panes.querySelector("[aria-current]")?.scrollIntoView({ block: "center" }),
  );
  return [
    panes,
    reasonLegend(instructions.flatMap((row) => Object.keys(row.reasons))),
    notes(remarks),
  ];
}
