// What the connected programs are doing now.

import { frames } from "./api.js";
import { shareHistory, stallHistory } from "./charts.js";
import { BLUE, GREEN, ORANGE, PURPLE } from "./colors.js";
import { h, morph } from "./dom.js";
import { changed, filters, linkHere, linkToRun } from "./route.js";
import { meter } from "./table.js";
import { compact, count, duration, percent, sum } from "./units.js";
import {
  empty,
  failure,
  filterBar,
  legend,
  notes,
  panel,
  reasonLegend,
  SELECTORS,
  sharesOf,
  simulatedBadge,
  stallBar,
  tiles,
} from "./widgets.js";

/** @import { Row } from "./api.js" */
/** @import { Child } from "./dom.js" */

const SECONDS = 60;
const STEP_MS = 500;
const RETRY_MS = 3000;
const MAX_DEVICES = 16;

/** @type {[label: string, color: string, share: (device: Row) => number | null | undefined][]} */
const SHARES = [
  ["Busy", BLUE, (device) => device.busy_pct],
  ["SM active", GREEN, (device) => device.whole_device?.sm_active_pct],
  ["Tensor", PURPLE, (device) => device.whole_device?.tensor_pct],
  ["DRAM", ORANGE, (device) => device.whole_device?.dram_pct],
];

/**
 * @param {Row | null} frame
 * @param {(typeof SHARES)[number][2]} share
 */
function mean(frame, share) {
  /** @type {number[]} */
  const known = (frame?.devices ?? []).map(share).filter(Number.isFinite);
  return known.length > 0 ? known.reduce((a, b) => a + b) / known.length : null;
}

/**
 * @param {Row[]} rows
 * @param {[heading: string, style: string, cell: (row: Row) => Child | Child[]][]} columns
 */
function grid(rows, columns) {
  const head = h(
    "tr",
    {},
    columns.map(([heading, style]) => h("th", { scope: "col", class: style }, heading)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      columns.map(([, style, cell]) => h("td", { class: style }, cell(row))),
    ),
  );
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** @param {Row[]} all */
function devices(all) {
  const shown =
    all.length > MAX_DEVICES
      ? all.toSorted((a, b) => a.busy_pct - b.busy_pct).slice(0, MAX_DEVICES)
      : all;
  const rankLink = (/** @type {string} */ rank) =>
    h("a", { class: "rank", href: linkHere({ label: `rank=${rank}` }) }, rank);
  /** @type {Parameters<typeof grid>[1]} */
  const shares = SHARES.filter(([, , share]) => all.some((it) => Number.isFinite(share(it)))).map(
    ([label, , share]) => [
      label,
      "number",
      (it) => meter(share(it) ?? 0, percent(share(it) ?? null)),
    ],
  );
  return panel(
    shown === all ? "Devices" : `The ${MAX_DEVICES} least busy of ${count(all.length)} devices`,
    grid(shown, [
      [
        "Device",
        "text",
        (it) =>
          h(
            "a",
            { href: linkHere({ device: it.uuid ?? String(it.device) }) },
            `${it.host}:${it.device}`,
          ),
      ],
      ["Rank", "text", (it) => (it.ranks.length > 0 ? it.ranks.map(rankLink) : "–")],
      ["GPU", "text", (it) => it.gpu],
      ...shares,
      ["Launches/s", "number", (it) => count(it.launches_per_s)],
      ["Sampled", "number", (it) => percent(it.coverage_pct)],
    ]),
  );
}

/** @param {Row} frame */
function kernels({ kernels: rows, runs }) {
  const name = (/** @type {Row} */ it) =>
    h(
      runs.length === 1 ? "a" : "span",
      {
        href: runs.length === 1 && linkToRun("kernel", { name: it.name }, runs[0]),
        title: it.name,
      },
      it.short_name,
    );
  return panel(
    "Top kernels",
    grid(rows, [
      ["Kernel", "text short_name", name],
      ["Share", "number", (it) => meter(it.share_pct ?? 0, percent(it.share_pct))],
      ["Launches", "number", (it) => count(it.launches)],
      ["GPU time", "number", (it) => duration(it.total_ns)],
      ["Top stall", "text", (it) => it.top_reason ?? "–"],
      ["Stall mix", "reasons", (it) => stallBar(sharesOf(it.stalls))],
    ]),
  );
}

/** @param {(Row | null)[]} history */
function picture(history) {
  const frame = history.at(-1);
  if (!frame || !history.some((it) => it?.devices.length)) {
    return [
      empty("Waiting for GPU work", [
        filters().size > 0 ? "Nothing that is running passes the filters above." : "",
        "Start a program with the agent: `gpucollector run -- python train.py`, or `CUDA_INJECTION64_PATH=libgpuagent.so ./app`.",
        "If one is running already, `gpucollector doctor` says why nothing arrives.",
      ]),
      notes(frame?.notes.filter((/** @type {string} */ note) => !note.startsWith("Waiting")) ?? []),
    ];
  }
  const stalls = history.map((it) => (it?.stalls.length ? sharesOf(it.stalls) : null));
  const reasons = stalls.flatMap((shares) => Object.keys(shares ?? {}));
  const measured = SHARES.filter(([, , share]) => history.some((it) => mean(it, share) !== null));
  const worst = frame.stalls.find((/** @type {Row} */ it) => it.reason !== "selected");
  return [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, "Live"),
      simulatedBadge(history),
      frame.runs
        .slice(0, 8)
        .map((/** @type {string} */ run) => h("a", { href: linkToRun("overview", {}, run) }, run)),
    ),
    tiles([
      [
        "Busy",
        percent(mean(frame, SHARES[0][2])),
        `${count(frame.devices.length)} ${frame.devices.length === 1 ? "device" : "devices"}`,
      ],
      ["Launches a second", compact(sum(frame.devices, "launches_per_s"))],
      ["Top stall", worst?.reason ?? "–", worst?.meaning],
      ["PC samples", count(frame.total_samples), "since this view opened"],
    ]),
    h(
      "div",
      { class: "pair uneven" },
      panel(
        "Stall reasons",
        reasons.length > 0
          ? [stallHistory(stalls, SECONDS), reasonLegend(reasons)]
          : empty("No PC samples", ["`gpucollector doctor` says what they need."]),
      ),
      panel(
        "Busy share and counters",
        shareHistory(
          measured.map(([, color, share]) => [color, history.map((it) => mean(it, share))]),
          SECONDS,
        ),
        legend(measured.map(([label, color]) => [label, color])),
        measured.length < 2 && notes(["Record counters with `gpucollector run --metrics`."]),
      ),
    ),
    frame.devices.length > 0 && devices(frame.devices),
    frame.kernels.length > 0 && kernels(frame),
    notes(frame.notes),
  ];
}

/** @param {AbortSignal} signal */
export function liveView(signal) {
  /** @type {(Row | null)[]} */
  const history = Array((SECONDS * 1000) / STEP_MS + 1).fill(null);
  /** @type {Row | null} */
  let latest = null;
  let [isPaused, steppedAt] = [false, performance.now()];
  const [board, trouble] = [h("div", { class: "board" }), h("div")];

  // A frame that is like the last is not sent, and a hidden tab's timers are slowed.
  const step = () => {
    const steps = Math.round((performance.now() - steppedAt) / STEP_MS);
    steppedAt += steps * STEP_MS;
    history.push(...Array(Math.min(steps, history.length)).fill(null));
    history.splice(0, history.length - (SECONDS * 1000) / STEP_MS - 1);
    history[history.length - 1] = latest;
    if (steps === 2) history[history.length - 2] = latest;
    if (!isPaused && !document.hidden)
      morph(board, h("div", { class: "board" }, latest && picture(history)));
  };
  const follow = async () => {
    try {
      for await (const frame of frames(
        changed(filters(), { "interval-ms": String(STEP_MS) }),
        signal,
      )) {
        const isFirst = !latest;
        latest = frame;
        trouble.replaceChildren();
        if (isFirst) step();
      }
    } catch (error) {
      latest = null;
      if (signal.aborted) return;
      trouble.replaceChildren(failure(error));
      if (/** @type {{status?: number}} */ (error).status === 0) setTimeout(follow, RETRY_MS);
    }
  };
  const timer = setInterval(step, STEP_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  follow();

  const pause = h("button", { type: "button", class: "last" }, "Pause");
  pause.onclick = () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
  };
  return h("div", { class: "content" }, filterBar(SELECTORS, pause), trouble, board);
}
