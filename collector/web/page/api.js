// Asks the collector, or in an exported file looks up what it said.

import questions from "./questions.json" with { type: "json" };
import { changed, filters, here } from "./route.js";

/** @typedef {Record<string, any>} Row With `shown`, the text of each cell that has a heading. */
/** @typedef {{columns: {key: string, heading: string}[], total: number, rows: Row[]}} Table */
/** @typedef {{tables: Record<string, Table>, notes: string[]}} Answer */
/** @typedef {Record<string, Answer>} Answers */

/** @type {{run: Answers, kernels: Record<string, Answers>, filter: Row} | null} */
export const saved = JSON.parse(document.getElementById("saved")?.textContent ?? "null");

export class Refusal extends Error {
  /**
   * @param {number} status 0 if the collector did not answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token */
export const keepToken = (token) => localStorage.setItem("token", token.trim());

/**
 * @param {string} address
 * @param {AbortSignal} signal
 */
async function request(address, signal) {
  const token = localStorage.getItem("token");
  if (!token) throw new Refusal(401, "there is no token");
  const headers = { authorization: `Bearer ${encodeURIComponent(token)}` };
  const response = await fetch(address, { headers, signal }).catch(() => {
    throw new Refusal(0, "The collector does not answer.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, error);
}

/**
 * @param {string} report
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @returns {Promise<Answer>}
 */
export const ask = async (report, query, signal) =>
  (await request(`display/${report}?${query}`, signal)).json();

/**
 * Of the run that is open, through its filters.
 * @param {string} question
 * @param {import("./route.js").Changes} changes
 */
function spell(question, changes) {
  const [report, own] = question.split("?");
  const query = changed(filters(), {
    run: here().run,
    ...Object.fromEntries(new URLSearchParams(own)),
    ...changes,
  });
  return { report, query };
}

/** @typedef {keyof typeof questions.run} Question */

/**
 * @param {Question} name
 * @param {AbortSignal} signal
 * @param {import("./route.js").Changes} changes
 */
export async function askRun(name, signal, changes = {}) {
  const { report, query } = spell(questions.run[name], changes);
  return saved ? saved.run[name] : ask(report, query, signal);
}

/**
 * @param {keyof typeof questions.kernel} name
 * @param {string} kernel
 * @param {AbortSignal} signal
 */
export async function askKernel(name, kernel, signal) {
  if (saved) {
    if (Object.hasOwn(saved.kernels, kernel)) return saved.kernels[kernel][name];
    throw new Refusal(
      404,
      "This file holds only the top kernels. Export again with --kernel for this one.",
    );
  }
  const pattern = `^${kernel.replace(/[\\.+*?()|[\]{}^$]/g, "\\$&")}$`;
  const { report, query } = spell(
    questions.kernel[name].replace("{kernel}", encodeURIComponent(pattern)),
    {},
  );
  return ask(report, query, signal);
}

/**
 * One table of a question, up to as many rows as a spreadsheet holds.
 * @param {Question} name
 * @param {string} section
 * @param {AbortSignal} signal
 */
export async function csvOf(name, section, signal) {
  const { report, query } = spell(questions.run[name], {
    format: "csv",
    limit: "1000000",
    section,
  });
  return (await request(`api/v1/${report}?${query}`, signal)).blob();
}

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Row>}
 */
export async function* frames(query, signal) {
  const response = await request(`api/v1/tail?${query}`, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const piece = await reader?.read().catch(() => null);
    if (!piece?.value) throw new Refusal(0, "The collector has stopped.");
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.map((line) => JSON.parse(line));
  }
}
