// One kernel: how long it takes, why it waits, what bounds it, and on which lines.

import { askKernel } from "./api.js";
import { histogram, roofline } from "./charts.js";
import { h } from "./dom.js";
import { stallMix } from "./reports.js";
import { here } from "./route.js";
import { listing } from "./source.js";
import { meter, table } from "./table.js";
import { bytes, count, duration, percent, sum } from "./units.js";
import { empty, later, notes, panel, tiles } from "./widgets.js";

/** @import { Answer, Row } from "./api.js" */

/** @param {Row} row */
const figures = (row) =>
  tiles([
    ["GPU time", duration(row.total_ns), `${percent(row.share_pct)} of all kernels`],
    ["Launches", count(row.count), `${count(row.outliers)} outliers`],
    ["Median", duration(row.p50_ns), `mean ${duration(row.mean_ns)}`],
    ["99th percentile", duration(row.p99_ns), `${duration(row.min_ns)} to ${duration(row.max_ns)}`],
  ]);

/** @param {Answer} stalls */
function mix(stalls) {
  const { rows } = stalls.tables.rows;
  if (rows.length === 0) return empty("No PC samples", stalls.notes.slice(-1));
  const own = rows.map((row) => ({
    ...row,
    share_pct: (100 * row.share_pct) / sum(rows, "share_pct"),
  }));
  const line = (/** @type {Row} */ row) =>
    h(
      "tr",
      {},
      h("td", {}, row.reason),
      h("td", { class: "number" }, percent(row.share_pct)),
      h("td", { class: "faint" }, row.meaning),
    );
  return [stallMix(own), h("table", { class: "plain" }, h("tbody", {}, own.slice(0, 5).map(line)))];
}

/** @param {Row | undefined} row Of `metrics`. */
function occupancy(row) {
  /** @type {[string, number | null][]} */
  const shares = [
    ["Occupancy, achieved", row?.achieved_occupancy_pct],
    ["Occupancy, at most", row?.theoretical_occupancy_pct],
    ["Compute throughput", row?.compute_pct],
    ["Memory throughput", row?.memory_pct],
    ["Tensor cores", row?.tensor_pct],
    ["Warp efficiency", row?.warp_efficiency_pct],
    ["Load efficiency", row?.global_load_efficiency_pct],
  ];
  const known = shares.filter(([, share]) => typeof share === "number");
  if (!row || known.length === 0) {
    return empty("No occupancy", [
      "This recording has neither counters nor a device and launch configuration to work it out from.",
    ]);
  }
  const facts = [
    row.bound && `Bound: ${row.bound}`,
    row.occupancy_limiter && `Occupancy limited by ${row.occupancy_limiter}`,
    row.registers !== null && `${row.registers} registers`,
    row.shared_bytes !== null && `${bytes(row.shared_bytes)} shared`,
    row.waves_per_sm !== null && `${row.waves_per_sm} waves`,
  ];
  const line = (/** @type {[string, number | null]} */ [label, share]) =>
    h("tr", {}, h("td", {}, label), h("td", { class: "wide" }, meter(share ?? 0, percent(share))));
  return [
    h("table", { class: "plain" }, h("tbody", {}, known.map(line))),
    h("p", { class: "faint" }, facts.filter(Boolean).join(" · ")),
  ];
}

/** @param {Row | undefined} row Of `metrics`. */
function roof(row) {
  if (
    !row ||
    !["peak_gb_per_s", "peak_gflop_per_s", "flop_per_byte", "gflop_per_s"].every(
      (key) => row[key] > 0,
    )
  ) {
    return empty("No roofline", [
      "It needs this kernel's floating-point and DRAM counters: `gpucollector run --profile-kernel NAME -- COMMAND`. Work on tensor cores has none.",
    ]);
  }
  return [
    roofline(row),
    h("p", { class: "faint" }, `At ${percent(row.roofline_pct)} of the ${row.roofline_bound} roof`),
  ];
}

/** @type {import("./run.js").Tab} */
export function kernelTab(signal) {
  const name = here().query.get("name") ?? "";
  return later(signal, async () => {
    const questions = /** @type {const} */ (["detail", "stalls", "metrics"]);
    const [detail, stalls, metrics] = await Promise.all(
      questions.map((it) => askKernel(it, name, signal)),
    );
    const [[timed], [counted]] = [detail.tables.rows.rows, metrics.tables.rows.rows];
    const isSampled = stalls.tables.rows.total > 0;
    if (!timed && !counted && !isSampled) {
      return empty("This kernel did not run here", [
        "Clear the filters, or choose another under Kernels.",
      ]);
    }
    const short = (timed ?? counted)?.shown.short_name ?? name;
    const durations = timed
      ? histogram(detail.tables.histogram.rows)
      : empty("No timed launches", detail.notes.slice(-1));
    return [
      h(
        "div",
        { class: "subject" },
        h("h2", {}, short),
        short !== name && h("code", { tabindex: 0 }, name),
      ),
      timed && figures(timed),
      h(
        "div",
        { class: "pair" },
        panel("Duration", durations),
        panel("Stall mix", mix(stalls)),
        panel("Occupancy and throughput", occupancy(counted)),
        panel("Roofline", roof(counted)),
      ),
      isSampled &&
        panel(
          "Source and SASS",
          later(signal, async () => listing(await askKernel("source", name, signal))),
        ),
      timed &&
        panel(
          "Launch configurations",
          table("configurations", detail.tables.configurations, { first: 8 }),
        ),
      timed && panel("Slowest launches", table("slowest", detail.tables.slowest_launches)),
      timed && !isSampled && notes(detail.notes),
    ];
  });
}
