// The flame graph, drawn from the program's outermost call down to stall reasons.

import { askRun } from "./api.js";
import {
  GREEN,
  GREY,
  inkOn,
  LILAC,
  PURPLE,
  reasonColor,
  SKY,
  theme,
  tint,
  YELLOW,
} from "./colors.js";
import { h, surface, writeWithin } from "./dom.js";
import { nothing } from "./reports.js";
import { here, remember } from "./route.js";
import { duration, percent } from "./units.js";
import { hideTip, later, legend, notes, panel, reasonLegend, showTip } from "./widgets.js";

/** @import { Row } from "./api.js" */
/** @typedef {{label: string, color: string, ns: number, start: number, depth: number, parent: Frame | null, children: Frame[]}} Frame */

const ROW = 19;
/** A canvas cannot be much higher. */
const MAX_DEPTH = 400;
const LAYERS = new Map([
  ["range", PURPLE],
  ["operator", LILAC],
  ["python", SKY],
  ["native", GREY],
  ["kernel", GREEN],
  ["source", YELLOW],
]);

/**
 * @param {Row[]} paths
 * @param {Row[]} steps
 * @param {Frame | null} parent
 * @param {number} start
 * @returns {Frame}
 */
function grow(paths, steps, parent = null, start = 0) {
  const depth = parent ? parent.depth + 1 : 0;
  const { layer, name, file, line } = parent
    ? steps[paths[0].steps[parent.depth]]
    : { layer: "", name: "all GPU time", file: null, line: null };
  /** @type {Frame} */
  const frame = {
    label: file ? `${name} (${file.split("/").pop()}${line ? `:${line}` : ""})` : name,
    color: layer === "stall" ? reasonColor(name) : tint(LAYERS.get(layer) ?? "#c8ced6", name),
    ns: paths.reduce((total, path) => total + path.gpu_ns, 0),
    start,
    depth,
    parent,
    children: [],
  };
  const deeper = paths.filter((path) => path.steps.length > depth && depth < MAX_DEPTH);
  const weight = (/** @type {Row[]} */ group) =>
    group.reduce((total, path) => total + path.gpu_ns, 0);
  let next = start;
  for (const group of [...Map.groupBy(deeper, (path) => path.steps[depth]).values()].sort(
    (a, b) => weight(b) - weight(a),
  )) {
    frame.children.push(grow(group, steps, frame, next));
    next += weight(group);
  }
  return frame;
}

/**
 * @param {Frame} frame
 * @returns {number}
 */
const height = (frame) =>
  frame.children.reduce((most, child) => Math.max(most, height(child)), frame.depth + 1);

/**
 * @param {Frame} root
 * @param {number} ns
 * @param {number} depth
 */
function frameAt(root, ns, depth) {
  /** @type {Frame | undefined} */
  let frame = root;
  while (frame && frame.depth < depth)
    frame = frame.children.find((it) => ns >= it.start && ns < it.start + it.ns);
  return frame;
}

/**
 * @param {Frame} root
 * @param {AbortSignal} signal
 */
function graph(root, signal) {
  const { query } = here();
  const [linkedNs, linkedDepth] = (query.get("zoom") ?? "0.0").split(".").map(Number);
  let zoomed = frameAt(root, linkedNs, linkedDepth) ?? root;
  let cursor = zoomed;
  const search = h("input", {
    type: "search",
    placeholder: "Highlight",
    "aria-label": "Highlight",
    value: query.get("find") ?? "",
  });

  const label = "Flame graph. Arrow keys move, Enter zooms, and Escape zooms out.";
  const { canvas, redraw } = surface(
    { class: "flame", "aria-label": label, style: { height: `${height(root) * ROW}px` } },
    (pen, width) => {
      const [wanted, { ink }] = [search.value.toLowerCase(), theme()];
      const draw = (/** @type {Frame} */ frame) => {
        const left = Math.max(0, ((frame.start - zoomed.start) / zoomed.ns) * width);
        const room =
          Math.min(width, ((frame.start + frame.ns - zoomed.start) / zoomed.ns) * width) - left;
        if (room < 0.3) return;
        pen.globalAlpha = wanted && !frame.label.toLowerCase().includes(wanted) ? 0.25 : 1;
        pen.fillStyle = frame.color;
        pen.fillRect(left, frame.depth * ROW, room > 2 ? room - 1 : room, ROW - 1);
        pen.fillStyle = inkOn(frame.color);
        if (room > 24)
          writeWithin(pen, frame.label, left + 4, frame.depth * ROW + ROW / 2, room - 8);
        if (frame === cursor && canvas.matches(":focus-visible")) {
          Object.assign(pen, { strokeStyle: ink, lineWidth: 2 });
          pen.strokeRect(left + 1, frame.depth * ROW + 1, room - 3, ROW - 3);
        }
        frame.children.forEach(draw);
      };
      draw(root);
    },
    signal,
  );

  const zoom = (/** @type {Frame | undefined} */ frame) => {
    zoomed = cursor = frame ?? zoomed;
    remember({ zoom: zoomed === root ? null : `${zoomed.start}.${zoomed.depth}` });
    redraw();
  };
  const under = (/** @type {MouseEvent} */ { offsetX, offsetY }) =>
    frameAt(
      root,
      zoomed.start + (offsetX / canvas.clientWidth) * zoomed.ns,
      Math.floor(offsetY / ROW),
    );
  const describe = (
    /** @type {Frame} */ frame,
    /** @type {{clientX: number, clientY: number}} */ at,
  ) =>
    showTip(at, frame.label, [
      `${duration(frame.ns)}, ${percent((100 * frame.ns) / root.ns)} of GPU time`,
    ]);
  canvas.onclick = (event) => zoom(under(event));
  canvas.onpointerleave = canvas.onblur = hideTip;
  canvas.onpointermove = (event) => {
    const frame = under(event);
    if (frame) describe(frame, event);
    else hideTip();
  };
  canvas.onkeydown = (event) => {
    const siblings = cursor.depth > zoomed.depth ? (cursor.parent?.children ?? []) : [];
    /** @type {Record<string, Frame | null | undefined>} */
    const moves = {
      ArrowUp: cursor.parent,
      ArrowDown: cursor.children.find((it) => it.start + it.ns > zoomed.start),
      ArrowLeft: siblings[siblings.indexOf(cursor) - 1],
      ArrowRight: siblings[siblings.indexOf(cursor) + 1],
      Enter: cursor,
      Escape: root,
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    cursor = moves[event.key] ?? cursor;
    if (!event.key.startsWith("Arrow")) zoom(cursor);
    const { left, top } = canvas.getBoundingClientRect();
    describe(cursor, { clientX: left, clientY: top + (cursor.depth + 1) * ROW });
    redraw();
  };
  search.oninput = () => {
    remember({ find: search.value });
    redraw();
  };
  return [
    h(
      "div",
      { class: "tools" },
      search,
      h("button", { type: "button", onclick: () => zoom(root) }, "Zoom out"),
    ),
    canvas,
  ];
}

/** @type {import("./run.js").Tab} */
export const flameTab = (signal) =>
  later(signal, async () => {
    const answer = await askRun("flame", signal);
    const { rows, steps } = answer.tables;
    if (rows.total === 0) return panel("Flame graph", nothing(answer));
    const layers = legend(
      [...LAYERS].filter(([layer]) => steps.rows.some((step) => step.layer === layer)),
    );
    return [
      panel(
        "Flame graph",
        graph(grow(rows.rows, steps.rows), signal),
        layers,
        reasonLegend(steps.rows.filter((step) => step.layer === "stall").map((step) => step.name)),
      ),
      notes(answer.notes),
    ];
  });
