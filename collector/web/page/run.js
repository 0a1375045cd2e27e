// One run: its name, its filters, and the way to each of its views.

import { askRun, saved } from "./api.js";
import { h } from "./dom.js";
import { flameTab } from "./flame.js";
import { kernelTab } from "./kernel.js";
import { overviewTab } from "./overview.js";
import { memoryTab, reportTab, stallsTab } from "./reports.js";
import { FILTERS, here, linkToRun } from "./route.js";
import { timelineTab } from "./timeline.js";
import { count, duration } from "./units.js";
import { badge, filterBar, later, SELECTORS, simulatedBadge } from "./widgets.js";

/** @typedef {(signal: AbortSignal) => import("./dom.js").Child | import("./dom.js").Child[]} Tab */

/** @type {[group: string, tabs: [id: string, title: string, Tab][]][]} */
const GROUPS = [
  [
    "",
    [
      ["overview", "Overview", overviewTab],
      ["timeline", "Timeline", timelineTab],
      ["flame", "Flame graph", flameTab],
    ],
  ],
  [
    "Kernels",
    [
      [
        "kernels",
        "Kernels",
        reportTab(["kernels", "Kernels"], ["configurations", "By launch configuration"]),
      ],
      ["stalls", "Stalls", stallsTab],
      ["counters", "Counters", reportTab(["metrics", "Counters and occupancy"])],
    ],
  ],
  [
    "Device",
    [
      ["gaps", "Gaps", reportTab(["gaps", "Longest idle gaps"])],
      ["transfers", "Transfers", reportTab(["transfers", "Transfers"])],
      [
        "streams",
        "Streams",
        reportTab(["streams", "Streams"], ["overlap", "Overlap with compute"]),
      ],
      ["memory", "Memory", memoryTab],
      ["ranks", "Ranks", reportTab(["ranks", "Ranks"])],
    ],
  ],
  [
    "Program",
    [
      [
        "operators",
        "Operators",
        reportTab(
          ["operators", "Operators and ranges"],
          ["nodes", "Graph nodes and single operators"],
        ),
      ],
      ["stacks", "Call sites", reportTab(["stacks", "GPU time by line of your code"])],
      ["calls", "CUDA calls", reportTab(["calls", "CUDA calls"])],
    ],
  ],
];
const TABS = new Map(GROUPS.flatMap(([, tabs]) => tabs.map(([id, , tab]) => [id, tab]))).set(
  "kernel",
  kernelTab,
);

/** @param {import("./api.js").Row[]} runs Several in a file that was exported with `--all`. */
function heading(runs) {
  const [run] = runs;
  const name = runs.map((it) => it.shown.name).join(", ");
  document.title = `${name} · ${here().tab ?? "overview"} · gpuagent`;
  const facts = [
    run.started,
    run.span_ns && duration(run.span_ns),
    `${count(run.processes)} ${run.processes === 1 ? "process" : "processes"}`,
  ];
  return h(
    "div",
    { class: "heading" },
    h("h1", {}, name),
    simulatedBadge(runs),
    !run.complete && badge("Unfinished"),
    run.lost_records > 0 && badge(`${count(run.lost_records)} records lost`),
    runs.length === 1 && h("span", { class: "faint" }, facts.filter(Boolean).join(" · ")),
  );
}

/** @param {import("./api.js").Row} filter As the export was given it. */
function savedFilters({ selector, from, to }) {
  const time = (/** @type {{IntoRun?: number, At?: number} | null} */ it) =>
    it && (it.At ? new Date(it.At / 1e6).toISOString() : duration(it.IntoRun ?? 0));
  const label = selector.label.map((/** @type {string[]} */ pair) => pair.join("=")).join(", ");
  const all = { ...selector, label, from: time(from), to: time(to) };
  const set = FILTERS.filter((key) => all[key]).map((key) => `${key} ${all[key]}`);
  return set.length > 0 && h("p", { class: "faint" }, `Only: ${set.join(" · ")}`);
}

/** @param {AbortSignal} signal */
export function runView(signal) {
  const { tab = "overview" } = here();
  const current = tab === "kernel" ? "kernels" : tab;
  const menu = GROUPS.flatMap(([group, tabs]) => [
    group && h("h2", {}, group),
    ...tabs.map(([id, title]) =>
      h("a", { href: linkToRun(id), "aria-current": id === current && "page" }, title),
    ),
  ]);
  const content = async () => {
    const body = (TABS.get(tab) ?? overviewTab)(signal);
    const unfiltered = Object.fromEntries(FILTERS.map((key) => [key, null]));
    const { rows } = (await askRun("runs", signal, unfiltered)).tables.rows;
    const filters = saved
      ? savedFilters(saved.filter)
      : filterBar([...SELECTORS, ["from", "From", "1.5s"], ["to", "To", "2s"]]);
    return [rows.length > 0 && heading(rows), filters, body].flat();
  };
  return h(
    "div",
    { class: "run" },
    h("nav", { "aria-label": "Views of the run" }, menu),
    h("div", { class: "content" }, later(signal, content)),
  );
}
