// The list of runs.

import { ask } from "./api.js";
import { h } from "./dom.js";
import { linkToRun } from "./route.js";
import { table } from "./table.js";
import { empty, later, notes, panel } from "./widgets.js";

/** @param {AbortSignal} signal */
export const allRuns = (signal) => ask("runs", new URLSearchParams({ limit: "10000" }), signal);

export const noRuns = () =>
  empty("No runs yet", [
    "Profile a program with `gpucollector run -- python train.py`, or read a trace with `gpucollector import trace.json.gz`.",
    "Then reload this page.",
  ]);

/** @param {AbortSignal} signal */
export function runsView(signal) {
  const list = async () => {
    const answer = await allRuns(signal);
    const runs = answer.tables.rows;
    if (runs.total === 0) return noRuns();
    const columns = runs.columns.toSorted(
      (a, b) => Number(b.key === "name") - Number(a.key === "name"),
    );
    /** @type {import("./table.js").Options["cells"]} */
    const cells = {
      name: (run) => h("a", { href: linkToRun("overview", {}, run.id) }, run.shown.name || run.id),
    };
    return [
      panel("Runs", table("runs", { ...runs, columns }, { cells, first: 100 })),
      notes(answer.notes),
    ];
  };
  return h("div", { class: "content" }, later(signal, list));
}
