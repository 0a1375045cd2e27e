// Any report's table, sortable and filterable.

import { reasonColor } from "./colors.js";
import { h } from "./dom.js";
import { here, linkToRun, linkToTime, remember } from "./route.js";
import { count } from "./units.js";
import { stallBar, swatch } from "./widgets.js";

/** @import { Row, Table } from "./api.js" */
/** @import { Child } from "./dom.js" */
/**
 * @typedef {object} Options
 * @property {Record<string, (row: Row) => Child>} [cells] In place of the usual, by column.
 * @property {number} [first] How many rows to show until more are asked for.
 * @property {Child[]} [tools]
 * @property {() => Promise<Table>} [whole] Fetches the rows that are past the question's limit.
 */

const FIRST_ROWS = 25;
/** With fewer rows, a search box is only clutter. */
const SEARCHABLE_ROWS = 8;

/** @param {Row} row */
const isKernel = (row) =>
  typeof row.name === "string" && !row.name.startsWith("[") && (row.kind ?? "kernel") === "kernel";

/**
 * @param {number} percentage
 * @param {string} text
 */
export function meter(percentage, text) {
  const bar = h("i", { style: { width: `${Math.min(percentage, 100)}%` } });
  return h("span", { class: "meter" }, h("span", {}, bar), h("span", {}, text));
}

/**
 * @param {string} key
 * @param {Row} row
 * @returns {Child}
 */
function cell(key, row) {
  const [value, text] = [row[key], row.shown[key]];
  const isInRun = here().view === "run";
  if (value === null) return "–";
  if (key === "short_name" && isInRun && isKernel(row)) {
    return h("a", { href: linkToRun("kernel", { name: row.name }), title: row.name }, text);
  }
  if (key === "location" && isInRun && isKernel(row)) {
    return h(
      "a",
      {
        href: linkToRun("kernel", { name: row.name, line: `${row.file}:${row.line}` }),
        title: row.file,
      },
      text,
    );
  }
  if (key === "start_ns" && isInRun) {
    return h(
      "a",
      { href: linkToTime(value, row.duration_ns ?? 0), title: "Show in the timeline" },
      text,
    );
  }
  if (key === "reasons") return stallBar(value);
  if (key.endsWith("reason")) return swatch(text, reasonColor(value));
  if (key.endsWith("bar_pct")) return meter(value, "");
  if (key === "share_pct" || key === "busy_pct") return meter(value, text);
  return typeof value === "number" ? text.replace(/ us$/, " µs") : text;
}

/**
 * Absent values come last in either direction.
 * @param {Row[]} rows
 * @param {string} order A key, with `-` before it for the largest first.
 */
function sorted(rows, order) {
  const [key, sign] = order.startsWith("-") ? [order.slice(1), -1] : [order, 1];
  const compare = new Intl.Collator("en", { numeric: true }).compare;
  return rows.toSorted(({ [key]: a }, { [key]: b }) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return sign * (typeof a === "number" ? a - b : compare(String(a), String(b)));
  });
}

/**
 * @param {string} id Names its order and its search in the address.
 * @param {Table} data
 * @param {Options} options
 */
export function table(id, data, { cells = {}, first = FIRST_ROWS, tools = [], whole } = {}) {
  let { rows } = data;
  let order = here().query.get(`${id}.sort`) ?? "";
  let shownRows = first;
  const mix = rows[0]?.reasons ? [{ key: "reasons", heading: "STALL MIX" }] : [];
  const columns = [
    ...data.columns.filter(({ key }) => rows.some((row) => row[key] !== null)),
    ...mix,
  ];
  const isNumber = (/** @type {string} */ key) => rows.some((row) => typeof row[key] === "number");
  const classes = columns.map(({ key }) =>
    isNumber(key) && key !== "start_ns" ? "number" : `text ${key}`,
  );

  const refine = async () => {
    remember({ [`${id}.sort`]: order, [`${id}.find`]: search.value });
    draw();
    if (whole) {
      const fetching = whole();
      whole = undefined;
      rows = (await fetching.catch(() => data)).rows;
      draw();
    }
  };
  const headings = columns.map(({ key, heading }, index) => {
    const onclick = () => {
      const [usual, other] = isNumber(key) ? [`-${key}`, key] : [key, `-${key}`];
      order = order === usual ? other : usual;
      refine();
    };
    const label =
      key === "reasons" || !heading ? heading : h("button", { type: "button", onclick }, heading);
    return h("th", { scope: "col", class: classes[index] }, label);
  });
  const value = here().query.get(`${id}.find`) ?? "";
  const search = h("input", {
    type: "search",
    placeholder: "Find in table",
    "aria-label": "Find in table",
    value,
    oninput: refine,
  });
  const [body, tally] = [h("tbody"), h("span")];
  const showMore = () => {
    shownRows *= 8;
    refine();
  };
  const more = h("button", { type: "button", onclick: showMore }, "Show more");

  function draw() {
    const wanted = search.value.toLowerCase();
    const matches = (/** @type {Row} */ row) =>
      [row.name, ...Object.values(row.shown)].join(" ").toLowerCase().includes(wanted);
    const found = wanted ? rows.filter(matches) : rows;
    const line = (/** @type {Row} */ row) =>
      h(
        "tr",
        {},
        columns.map(({ key }, index) => {
          const title = typeof row[key] === "string" && row[key].length > 40 && row[key];
          return h("td", { class: classes[index], title }, cells[key]?.(row) ?? cell(key, row));
        }),
      );
    body.replaceChildren(...(order ? sorted(found, order) : found).slice(0, shownRows).map(line));
    headings.forEach((heading, index) => {
      const { key } = columns[index];
      heading.ariaSort = { [key]: "ascending", [`-${key}`]: "descending" }[order] ?? null;
    });
    const isPartial = rows.length < data.total && (order || wanted);
    const among = isPartial ? `, from among the report's first ${count(rows.length)}` : "";
    const shown = Math.min(shownRows, found.length);
    tally.textContent =
      shown < data.total ? `${count(shown)} of ${count(data.total)} rows${among}` : "";
    more.hidden = found.length <= shownRows;
  }

  if (rows.length >= data.total) whole = undefined;
  if (order || value) refine();
  else draw();
  const grid = h("table", {}, h("thead", {}, h("tr", {}, headings)), body);
  return h(
    "div",
    { class: "table" },
    h("div", { class: "tools" }, rows.length >= SEARCHABLE_ROWS && search, tools),
    h("div", { class: "scroll" }, grid),
    h("footer", {}, tally, more),
  );
}
