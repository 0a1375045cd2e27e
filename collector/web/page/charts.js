// Charts in SVG.

import { BLUE, inStackOrder, reasonColor, VERMILION } from "./colors.js";
import { svg } from "./dom.js";
import { compact, count, duration } from "./units.js";

/** @import { Row } from "./api.js" */
/** @typedef {[share: number, label: string][]} Ticks */

const MARGIN = { left: 48, right: 14, top: 8, bottom: 24 };

/** Axes, and the mapping from shares of them to coordinates. */
class Plot {
  /**
   * @param {number} width
   * @param {number} height
   */
  constructor(width, height) {
    this.width = width;
    this.height = height;
  }

  /** @param {number} share */
  x(share) {
    return MARGIN.left + share * (this.width - MARGIN.left - MARGIN.right);
  }

  /** @param {number} share */
  y(share) {
    return MARGIN.top + (1 - share) * (this.height - MARGIN.top - MARGIN.bottom);
  }

  /** @param {number[][]} points */
  path(points) {
    return `M${points.map(([x, y]) => `${this.x(x).toFixed(1)},${this.y(y).toFixed(1)}`).join("L")}`;
  }

  /**
   * @param {string} label
   * @param {Ticks} across
   * @param {Ticks} up
   * @param {SVGElement[]} marks
   */
  draw(label, across, up, marks) {
    const anchor = (/** @type {number} */ share) => (share > 0.97 ? "end" : "middle");
    return svg(
      "svg",
      {
        class: "chart",
        viewBox: `0 0 ${this.width} ${this.height}`,
        role: "img",
        "aria-label": label,
      },
      up.flatMap(([share, text]) => [
        svg("path", {
          class: "grid",
          d: this.path([
            [0, share],
            [1, share],
          ]),
        }),
        svg("text", { x: MARGIN.left - 6, y: this.y(share) + 4, "text-anchor": "end" }, text),
      ]),
      across.map(([share, text]) =>
        svg("text", { x: this.x(share), y: this.height - 6, "text-anchor": anchor(share) }, text),
      ),
      marks,
    );
  }
}

/** @type {Ticks} */
const PERCENTAGES = [
  [0, "0%"],
  [0.5, "50%"],
  [1, "100%"],
];

/**
 * @param {string} label
 * @param {{value: number, under: string, title: string}[]} bars
 * @param {(value: number) => string} unit
 */
export function barChart(label, bars, unit) {
  const plot = new Plot(520, 210);
  const most = Math.max(1, ...bars.map((bar) => bar.value));
  const slots = Math.max(bars.length, 6);
  const marks = bars.map(({ value, title }, index) => {
    const height = value && Math.max(1.5, plot.y(0) - plot.y(value / most));
    const box = {
      x: plot.x(index / slots) + 1,
      y: plot.y(0) - height,
      width: plot.x(1 / slots) - plot.x(0) - 2,
      height,
    };
    return svg("rect", { ...box, fill: BLUE }, svg("title", {}, title));
  });
  const every = Math.ceil(slots / 6);
  /** @type {Ticks} */
  const across = bars.map((bar, index) => [index / slots, bar.under]);
  return plot.draw(
    label,
    across.filter((_, index) => index % every === 0),
    [
      [0, "0"],
      [1, unit(most)],
    ],
    marks,
  );
}

/** @param {Row[]} bins */
export function histogram(bins) {
  const bars = bins.map((bin) => ({
    value: bin.count,
    under: duration(bin.from_ns),
    title: `${duration(bin.from_ns)} to ${duration(bin.to_ns)}: ${count(bin.count)} launches`,
  }));
  return barChart("Launches by duration", bars, compact);
}

/** @param {Row} kernel A row of `metrics` that has its place under the roof. */
export function roofline({
  peak_gb_per_s: bandwidth,
  peak_gflop_per_s: peak,
  flop_per_byte: intensity,
  gflop_per_s: speed,
}) {
  const plot = new Plot(520, 210);
  const ridge = peak / bandwidth;
  const axis = (/** @type {number[]} */ values) => {
    const low = Math.floor(Math.log10(Math.min(...values)) - 0.3);
    const high = Math.ceil(Math.log10(Math.max(...values)) + 0.1);
    const at = (/** @type {number} */ value) => (Math.log10(value) - low) / (high - low);
    const decades = Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index));
    return { at, decades, least: 10 ** low };
  };
  const x = axis([intensity, ridge, 3 * ridge]);
  const y = axis([speed, peak, x.least * bandwidth]);
  const roof = [
    [0, y.at(x.least * bandwidth)],
    [x.at(ridge), y.at(peak)],
    [1, y.at(peak)],
  ];
  const [cx, cy] = [plot.x(x.at(intensity)), plot.y(y.at(speed))];
  return plot.draw(
    `Roofline: ${compact(speed)} GFLOP/s at ${compact(intensity)} FLOP a byte`,
    x.decades.map((value, index) => [
      x.at(value),
      compact(value) + (index === x.decades.length - 1 ? " FLOP/B" : ""),
    ]),
    y.decades.map((value) => [y.at(value), value < 1000 ? `${value} G` : `${value / 1000} T`]),
    [
      svg("path", { d: plot.path(roof), class: "line", stroke: BLUE }),
      svg(
        "text",
        { x: plot.x(1), y: plot.y(y.at(peak)) + 14, "text-anchor": "end" },
        `${compact(peak / 1000)} TFLOP/s`,
      ),
      svg("circle", { cx, cy, r: 5, fill: VERMILION }),
      svg("text", { x: cx + 9, y: cy + 12, class: "strong" }, "this kernel"),
    ],
  );
}

/**
 * Unbroken stretches of a history, as `[share of the width, value]`. The newest is at the right.
 * @template T
 * @param {(T | null)[]} history
 */
function stretches(history) {
  /** @type {[number, T][][]} */
  const all = [[]];
  history.forEach((value, index) => {
    if (value === null) all.push([]);
    else all[all.length - 1].push([index / (history.length - 1), value]);
  });
  return all.filter((stretch) => stretch.length > 1);
}

/**
 * @param {number} seconds
 * @returns {Ticks}
 */
const ago = (seconds) => [
  [0, `${seconds} s ago`],
  [0.5, `${seconds / 2} s ago`],
  [1, "now"],
];

/**
 * @param {(Record<string, number> | null)[]} history Percentages by reason.
 * @param {number} seconds
 */
export function stallHistory(history, seconds) {
  const plot = new Plot(700, 200);
  const reasons = inStackOrder(history.flatMap((shares) => Object.keys(shares ?? {})));
  const upTo = (
    /** @type {[number, Record<string, number>][]} */ stretch,
    /** @type {number} */ end,
  ) =>
    stretch.map(([x, shares]) => [
      x,
      reasons.slice(0, end).reduce((total, it) => total + (shares[it] ?? 0), 0) / 100,
    ]);
  const areas = reasons.map((reason, index) => {
    const outlines = stretches(history).map(
      (it) => `${plot.path([...upTo(it, index + 1), ...upTo(it, index).reverse()])}Z`,
    );
    return svg(
      "path",
      { d: outlines.join(""), class: "area", fill: reasonColor(reason) },
      svg("title", {}, reason),
    );
  });
  return plot.draw("Stall reasons over time", ago(seconds), PERCENTAGES, areas);
}

/**
 * @param {[color: string, percentages: (number | null)[]][]} series
 * @param {number} seconds
 */
export function shareHistory(series, seconds) {
  const plot = new Plot(420, 200);
  const lines = series.map(([stroke, history]) => {
    const paths = stretches(history).map((stretch) =>
      plot.path(stretch.map(([x, value]) => [x, value / 100])),
    );
    return svg("path", { d: paths.join(""), class: "line", stroke });
  });
  return plot.draw("Busy share and counters over time", ago(seconds), PERCENTAGES, lines);
}
