// The small parts that every view is made of.

import { keepToken, Refusal } from "./api.js";
import { inStackOrder, reasonColor } from "./colors.js";
import { h } from "./dom.js";
import { changed, here, linkHere } from "./route.js";
import { percent } from "./units.js";

/** @import { Child } from "./dom.js" */

/**
 * @param {string} title
 * @param {(Child | Child[])[]} children
 */
export const panel = (title, ...children) =>
  h("section", { class: "panel" }, h("h2", {}, title), ...children);

/**
 * A sentence from the collector, which puts commands in backticks.
 * @param {string} text
 */
export const prose = (text) =>
  text.split("`").map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));

/** @param {string[]} lines */
export function notes(lines) {
  const items = [...new Set(lines)].map((line) => h("li", {}, prose(line)));
  return items.length > 0 && h("ul", { class: "notes" }, items);
}

/**
 * @param {string} title
 * @param {string[]} advice What to do next.
 */
export function empty(title, advice) {
  const lines = advice.map((line) => h("p", {}, prose(line)));
  return h("div", { class: "empty" }, h("strong", {}, title), lines);
}

/** @param {string} text */
export const badge = (text) => h("span", { class: "badge" }, text);

/** @param {(Record<string, any> | null)[]} sources Runs, or live frames. */
export const simulatedBadge = (sources) =>
  sources.some((it) => it?.simulated) && badge("Simulated: not a real GPU");

/** @param {[label: string, value: string, aside?: string][]} figures */
export function tiles(figures) {
  const tile = (/** @type {(string | undefined)[]} */ [label, value, aside]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value, aside && h("small", {}, aside)));
  return h("dl", { class: "tiles" }, figures.map(tile));
}

/**
 * @param {string} label
 * @param {string} color
 */
export const swatch = (label, color) =>
  h("span", { class: "swatch" }, h("i", { style: { background: color } }), label);

/** @param {[label: string, color: string][]} entries */
export const legend = (entries) =>
  h(
    "div",
    { class: "legend" },
    entries.map((entry) => swatch(...entry)),
  );

/** @param {Iterable<string>} reasons */
export const reasonLegend = (reasons) =>
  legend(inStackOrder(reasons).map((reason) => [reason, reasonColor(reason)]));

/**
 * @param {[label: string, amount: number, color: string][]} parts
 * @param {number} width As a percentage.
 */
export function stackedBar(parts, width = 100) {
  const whole = parts.reduce((total, [, amount]) => total + amount, 0);
  const shown = parts.filter(([, amount]) => amount > 0);
  const titles = shown.map(([label, amount]) => `${label} ${percent((100 * amount) / whole)}`);
  const pieces = shown.map(([, amount, color], index) =>
    h("i", {
      title: titles[index],
      style: { background: color, width: `${(100 * amount) / whole}%` },
    }),
  );
  const attributes = { class: "stack", role: "img", "aria-label": titles.join(", ") };
  return h("span", { ...attributes, style: { width: `${width}%` } }, pieces);
}

/**
 * @param {Record<string, number>} amounts By reason.
 * @param {number} [width]
 */
export function stallBar(amounts, width) {
  const reasons = inStackOrder(Object.keys(amounts));
  return stackedBar(
    reasons.map((reason) => [reason, amounts[reason], reasonColor(reason)]),
    width,
  );
}

/** @param {Record<string, any>[]} rows Of the `stalls` report. */
export const sharesOf = (rows) =>
  Object.fromEntries(rows.map((row) => [row.reason, row.share_pct ?? 0]));

/**
 * Text fields that stand for keys of the address.
 * @param {[key: string, label: string, example: string][]} fields
 * @param {Child[]} others
 */
export function filterBar(fields, ...others) {
  const { query } = here();
  const input = (/** @type {string[]} */ [name, label, placeholder]) =>
    h(
      "label",
      {},
      label,
      h("input", { name, placeholder, value: query.get(name) ?? "", spellcheck: "false" }),
    );
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    location.hash = linkHere(
      Object.fromEntries([...form.querySelectorAll("input")].map((it) => [it.name, it.value])),
    );
  };
  const cleared = Object.fromEntries(fields.map(([key]) => [key, null]));
  const isSet = changed(query, cleared).size < query.size;
  const clear = isSet && h("a", { href: linkHere(cleared) }, "Clear");
  const attributes = { class: "filters", "aria-label": "Filters", onsubmit };
  const form = h("form", attributes, fields.map(input), h("button", {}, "Apply"), clear, others);
  return form;
}

/** @type {[string, string, string][]} */
export const SELECTORS = [
  ["device", "Device", "0"],
  ["process", "Process", "id or name"],
  ["label", "Label", "rank=3"],
  ["kernel", "Kernel", "regular expression"],
];

function tokenForm() {
  const input = h("input", {
    type: "password",
    "aria-label": "Token",
    autocomplete: "off",
    required: true,
  });
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    keepToken(input.value);
    location.reload();
  };
  const box = empty("This page needs the collector's token", [
    "Open the address that `gpucollector serve` printed, or paste the contents of the `http.token` that it named, by default in `~/.local/share/gpuagent`.",
  ]);
  box.append(h("form", { onsubmit }, input, h("button", {}, "Open")));
  return box;
}

/** @param {unknown} error */
export function failure(error) {
  if (!(error instanceof Refusal)) throw error;
  if (error.status === 401) return tokenForm();
  const advice = new Map([
    [0, "Start `gpucollector serve`, then reload this page."],
    [400, "Correct the filters, or clear them."],
    [500, "`gpucollector doctor` checks the data folder."],
  ]);
  const title = error.status ? "That could not be shown" : "No collector";
  const box = empty(title, [error.message, advice.get(error.status) ?? ""]);
  box.setAttribute("role", "alert");
  return box;
}

/**
 * Holds a place for what is still on its way, or for why it did not come.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child | Child[]>} make
 */
export function later(signal, make) {
  const place = h("div", { class: "later", "aria-busy": "true" });
  make()
    .catch((error) => !signal.aborted && failure(error))
    .then((made) => {
      place.append(...h("div", {}, made).childNodes);
      place.ariaBusy = null;
    });
  return place;
}

const tip = h("div", { class: "tip", role: "status", hidden: true });

/**
 * @param {{clientX: number, clientY: number}} at
 * @param {string} title
 * @param {string[]} lines
 */
export function showTip({ clientX, clientY }, title, lines) {
  tip.replaceChildren(
    h("strong", {}, title.slice(0, 400)),
    ...lines.map((line) => h("div", {}, line)),
  );
  tip.hidden = false;
  document.body.append(tip);
  tip.style.left = `${Math.max(4, Math.min(clientX + 14, innerWidth - tip.offsetWidth - 8))}px`;
  const isRoomBelow = clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.top = `${isRoomBelow ? clientY + 18 : clientY - tip.offsetHeight - 10}px`;
}

export function hideTip() {
  tip.hidden = true;
}
