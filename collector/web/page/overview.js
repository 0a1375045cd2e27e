// A run at a glance: what to fix first, then where the time went.

import { askRun } from "./api.js";
import { h } from "./dom.js";
import { nothing, stallMix, tableOf } from "./reports.js";
import { linkToRun } from "./route.js";
import { bytes, count, duration, percent, sum } from "./units.js";
import { later, notes, panel, prose, tiles } from "./widgets.js";

/** @import { Row } from "./api.js" */

/** The view that shows what a finding's command would, by the command. */
const TABS = new Map([
  ["gaps", "gaps"],
  ["transfers", "transfers"],
  ["overlap", "streams"],
  ["streams", "streams"],
  ["ranks", "ranks"],
  ["api", "calls"],
  ["ops", "operators"],
  ["stalls", "stalls"],
  ["metrics", "counters"],
  ["timeline", "timeline"],
]);

/** @param {Row} row */
function finding(row) {
  const line = row.line && `${row.file}:${row.line}`;
  const href = row.kernel
    ? linkToRun("kernel", { name: row.kernel, line })
    : linkToRun(TABS.get(row.command.split(" ")[1]) ?? "kernels");
  const stake = row.at_stake_ns !== null && [
    h("strong", {}, row.share_pct === null ? duration(row.at_stake_ns) : percent(row.share_pct)),
    h("small", {}, `${duration(row.at_stake_ns)} at stake`),
  ];
  return h(
    "li",
    {},
    h("div", { class: "stake" }, stake),
    h(
      "div",
      {},
      h("a", { href }, row.title),
      row.place && h("span", { class: "faint" }, ` · ${row.shown.place}`),
      h("p", {}, prose(row.shown.evidence)),
      row.remedy && h("p", { class: "remedy" }, prose(row.remedy)),
    ),
  );
}

/** @param {Row[]} devices */
function figures(devices) {
  const share = (/** @type {string} */ key) => {
    const span = sum(devices, "span_ns");
    return percent(span > 0 ? (100 * sum(devices, key)) / span : null);
  };
  const time = (/** @type {string} */ key) =>
    duration(devices.some((it) => it[key] !== null) ? sum(devices, key) : null);
  return tiles([
    [
      devices.length > 1 ? `Busy, over ${devices.length} devices` : "Busy",
      share("busy_ns"),
      time("busy_ns"),
    ],
    ["Idle", share("idle_ns"), time("idle_ns")],
    ["Compute", share("compute_ns"), `${count(sum(devices, "kernel_count"))} kernels`],
    ["Communication", share("communication_ns"), time("communication_ns")],
    ["Copies", share("transfer_ns"), bytes(sum(devices, "copy_bytes"))],
  ]);
}

/** @type {import("./run.js").Tab} */
export function overviewTab(signal) {
  const findings = async () => {
    const answer = await askRun("findings", signal);
    const { rows } = answer.tables.rows;
    const list = h("ol", { class: "findings" }, rows.slice(0, 3).map(finding));
    const rest = h(
      "details",
      {},
      h("summary", {}, `${rows.length - 3} more`),
      h("ol", { class: "findings" }, rows.slice(3).map(finding)),
    );
    return rows.length > 0 ? [list, rows.length > 3 && rest, notes(answer.notes)] : nothing(answer);
  };
  const summary = async () => {
    const answer = await askRun("summary", signal);
    const { rows, total } = answer.tables.rows;
    return (
      total > 0 && [
        rows.length === total && figures(rows),
        panel("Devices", tableOf("summary", answer, signal, { first: 8 })),
      ]
    );
  };
  const kernels = async () => {
    const answer = await askRun("kernels", signal);
    return (
      answer.tables.rows.total > 0 &&
      panel("Top kernels", tableOf("kernels", answer, signal, { first: 8 }))
    );
  };
  const stalls = async () => {
    const { rows } = (await askRun("stalls", signal)).tables.rows;
    return rows.length > 0 && panel("Why warps wait", stallMix(rows));
  };
  return [
    panel("Findings", later(signal, findings)),
    ...[summary, kernels, stalls].map((make) => later(signal, make)),
  ];
}
