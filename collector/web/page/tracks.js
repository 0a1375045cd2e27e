// What the timeline holds, where each track stands, and how it is painted.

import { GREEN, GREY, inkOn, LILAC, PURPLE, SKY, theme, tint, VERMILION } from "./colors.js";
import { writeWithin } from "./dom.js";
import { moment, roundStep } from "./units.js";

/** @import { Answer, Row } from "./api.js" */
/** @typedef {{from: number, to: number}} Span Nanoseconds into the run. */
/** @typedef {{key: string, track: Row, top: number, lanes: number, laneHeight: number}} Place */

export const GUTTER = 168;
export const RULER = 26;
const HEADING = 22;
const GAP = 5;
/** Until all are asked for, so that deep operators leave room for the streams. */
const FOLDED_LANES = 4;

/** @type {Map<string, string>} */
export const KINDS = new Map([
  ["kernel", SKY],
  ["communication", VERMILION],
  ["copy", GREEN],
  ["range", PURPLE],
  ["operator", LILAC],
  ["other", GREY],
]);

/** @param {Row} track */
const keyOf = (track) =>
  [track.process, track.kind, track.device_label, track.stream, track.thread].join("\n");

/** One answer of the `tracks` report. */
export class Sheet {
  /** @param {Answer} answer */
  constructor({ tables }) {
    const [window] = tables.window.rows;
    this.from = /** @type {number} */ (window.from_offset_ns);
    this.to = /** @type {number} */ (window.to_offset_ns);
    this.tracks = new Map(tables.rows.rows.map((track) => [keyOf(track), track]));
    /** @type {Row[]} */
    this.names = tables.names.rows.map((name) => {
      const kind = name.communication ? "communication" : name.kind.replace("graph", "kernel");
      const color = tint(KINDS.get(kind) ?? GREY, name.short_name);
      return { ...name, color, ink: inkOn(color) };
    });
  }
}

/** The tracks from top to bottom. They keep their places while the view moves. */
export class Layout {
  /** @type {Map<string, number>} */
  depths = new Map();
  /** @type {Place[]} */
  places = [];
  height = 0;
  isUnfolded = false;

  /** @param {Sheet} whole */
  constructor(whole) {
    this.whole = whole;
    this.makeRoomFor(whole);
  }

  /** @param {Sheet} sheet */
  makeRoomFor(sheet) {
    for (const [key, { blocks }] of sheet.tracks) {
      const deepest = (/** @type {number} */ most, /** @type {number[]} */ block) =>
        Math.max(most, block[4] + 1);
      this.depths.set(key, blocks.reduce(deepest, this.depths.get(key) ?? 1));
    }
    this.height = 0;
    this.places = [...this.whole.tracks].map(([key, track], index, all) => {
      const lanes = Math.min(this.depths.get(key) ?? 1, this.isUnfolded ? Infinity : FOLDED_LANES);
      const laneHeight = track.kind === "stream" ? 26 : 16;
      const top = this.height + (all[index - 1]?.[1].process === track.process ? 0 : HEADING + GAP);
      this.height = top + lanes * laneHeight + GAP;
      return { key, track, top, lanes, laneHeight };
    });
  }

  /** @param {number} y From the top of the first track. */
  at(y) {
    const place = this.places.find((it) => y >= it.top && y < it.top + it.lanes * it.laneHeight);
    return place && { key: place.key, depth: Math.floor((y - place.top) / place.laneHeight) };
  }
}

/** @param {Row} track */
function title(track) {
  if (track.kind === "stream") return `GPU ${track.device_label} · stream ${track.stream}`;
  return `${track.kind === "ranges" ? "Ranges" : "CUDA calls"} · ${track.thread}`;
}

/**
 * A block of several spans is as high as they keep its time busy.
 * @param {CanvasRenderingContext2D} pen
 * @param {Sheet} sheet
 * @param {Place} place
 * @param {(ns: number) => number} x
 * @param {number[]} edges Nothing is painted outside them.
 */
function paintBlocks(pen, sheet, { key, top, lanes, laneHeight }, x, [leftmost, rightmost]) {
  for (const [start, length, busy, count, depth, index] of sheet.tracks.get(key)?.blocks ?? []) {
    const [left, right] = [Math.max(leftmost, x(start)), Math.min(rightmost, x(start + length))];
    if (right < left || depth >= lanes) continue;
    const [name, width] = [sheet.names[index], right - left];
    const height = (laneHeight - 1) * (count > 1 && length > 0 ? Math.max(0.25, busy / length) : 1);
    const bottom = top + (depth + 1) * laneHeight - 1;
    pen.fillStyle = name.color;
    pen.fillRect(
      left,
      bottom - height,
      count === 1 && width > 4 ? width - 0.75 : Math.max(width + 0.3, 1),
      height,
    );
    if (width > 26 && count === 1) {
      pen.fillStyle = name.ink;
      writeWithin(pen, name.short_name, left + 4, bottom - height / 2 + 0.5, width - 8);
    }
  }
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {number} width
 * @param {number} height
 * @param {{layout: Layout, near: Sheet, view: Span, selection: Span | null, scroll: number}} scene
 */
export function paint(pen, width, height, { layout, near, view, selection, scroll }) {
  const colors = theme();
  const pixelNs = (view.to - view.from) / (width - GUTTER);
  const x = (/** @type {number} */ ns) => GUTTER + (ns - view.from) / pixelNs;
  const within = (/** @type {number} */ ns) => Math.min(width, Math.max(GUTTER, x(ns)));
  const fill = (
    /** @type {string} */ color,
    /** @type {[number, number, number, number]} */ ...box
  ) => {
    pen.fillStyle = color;
    pen.fillRect(...box);
  };
  const step = roundStep(pixelNs * 130);
  const ticks = [];
  for (let ns = Math.ceil(view.from / step) * step; ns < view.to; ns += step) ticks.push(ns);
  for (const ns of ticks) fill(colors.line, Math.round(x(ns)), RULER, 1, height);

  pen.save();
  pen.translate(0, RULER - scroll);
  layout.places.forEach((place, index) => {
    const { track, top, lanes, laneHeight } = place;
    if (top + lanes * laneHeight < scroll || top - HEADING - GAP > scroll + height) return;
    if (layout.places[index - 1]?.track.process !== track.process) {
      fill(colors.wash, 0, top - HEADING - GAP, width, HEADING);
      pen.fillStyle = colors.ink;
      writeWithin(pen, track.process, 8, top - GAP - HEADING / 2, width - 16);
    }
    fill(colors.line, 0, top + lanes * laneHeight + 2, width, 0.5);
    pen.fillStyle = colors.faint;
    writeWithin(pen, title(track), 16, top + laneHeight / 2, GUTTER - 20);
    for (const [from, to] of track.unobserved) {
      fill(colors.line, within(from), top, within(to) - within(from), laneHeight);
      pen.fillStyle = colors.faint;
      writeWithin(
        pen,
        "not recorded in detail",
        within(from) + 4,
        top + laneHeight / 2,
        within(to) - within(from) - 8,
      );
    }
    // Until the collector has answered for this view, the whole run's outline stands in at its sides.
    paintBlocks(pen, near, place, x, [within(near.from), within(near.to)]);
    if (view.from < near.from)
      paintBlocks(pen, layout.whole, place, x, [GUTTER, within(near.from)]);
    if (view.to > near.to) paintBlocks(pen, layout.whole, place, x, [within(near.to), width]);
  });
  pen.restore();

  fill(colors.panel, 0, 0, width, RULER);
  fill(colors.line, 0, RULER - 1, width, 1);
  for (const ns of ticks) {
    fill(colors.faint, Math.round(x(ns)), RULER - 8, 1, 8);
    pen.fillText(moment(ns, step), x(ns) + 4, RULER / 2);
  }
  if (selection) {
    const [left, right] = [within(selection.from), within(selection.to)];
    pen.globalAlpha = 0.16;
    fill(colors.accent, left, 0, right - left, height);
    pen.globalAlpha = 1;
    for (const edge of [left, right].filter((it) => it > GUTTER && it < width))
      fill(colors.accent, edge, 0, 1, height);
  }
}
