// The timeline: moving through it, and asking the collector for what is in view.

import { askRun, saved } from "./api.js";
import { h, surface } from "./dom.js";
import { nothing } from "./reports.js";
import { here, linkHere, linkToRun, remember } from "./route.js";
import { GUTTER, KINDS, Layout, paint, RULER, Sheet } from "./tracks.js";
import { count, duration, moment, percent } from "./units.js";
import { failure, hideTip, later, legend, notes, panel, showTip } from "./widgets.js";

/** @import { Answer } from "./api.js" */
/** @import { Span } from "./tracks.js" */

const SHORTEST_NS = 500;
/** Of the view's width, fetched on each side so that panning shows no gap. */
const MARGIN = 0.3;
const HELP =
  "Scroll or + − to zoom · drag or ← → to pan · drag on the ruler, or Enter, to filter every report · double-click a kernel to open it";

/** @param {number} ns Written so that it reads well, and exactly. */
const asFilter = (ns) =>
  `${Math.floor(ns / 1e9)}.${String(Math.round(ns) % 1e9).padStart(9, "0")}s`;

class Timeline {
  /** @type {Span | null} */
  selection = null;
  isFetching = false;
  settling = 0;

  /**
   * @param {Answer} answer For the whole run.
   * @param {Span | null} window That of the filters.
   * @param {AbortSignal} signal
   */
  constructor(answer, window, signal) {
    this.signal = signal;
    this.near = this.whole = new Sheet(answer);
    this.layout = new Layout(this.whole);
    this.selection = window;
    /** @type {Span} */
    this.view = this.whole;
    const { canvas, redraw } = surface(
      { "aria-label": `Timeline. ${HELP}` },
      (pen, width, height) => {
        const { layout, near, view, selection } = this;
        paint(pen, width, height, {
          layout,
          near,
          view,
          selection,
          scroll: this.scroller.scrollTop,
        });
      },
      signal,
    );
    this.canvas = canvas;
    this.redraw = redraw;
    this.spacer = h("div", {}, canvas);
    this.scroller = h("div", { class: "timeline", onscroll: redraw }, this.spacer);
    this.caption = h("output", { class: "faint", "aria-label": "Time in view" });
    this.trouble = h("div");
    this.listen();
    const [from, to] = (here().query.get("view") ?? "").split("..").map(Number);
    this.show(to > from ? { from, to } : this.whole);
    this.arrange();
  }

  get length() {
    return this.view.to - this.view.from;
  }

  get width() {
    return (this.canvas.clientWidth || innerWidth) - GUTTER;
  }

  /** @param {number} x */
  timeAt(x) {
    return (
      this.view.from + (Math.min(Math.max(x - GUTTER, 0), this.width) / this.width) * this.length
    );
  }

  arrange() {
    this.layout.makeRoomFor(this.near);
    this.spacer.style.height = `${this.layout.height + RULER}px`;
    this.redraw();
  }

  /** @param {Span} wanted */
  show(wanted) {
    const { from: first, to: last } = this.whole;
    const length = Math.max(SHORTEST_NS, Math.min(wanted.to - wanted.from, last - first));
    const from = Math.max(first, Math.min(wanted.from, last - length));
    this.view = { from, to: from + length };
    this.caption.value = `${duration(length)} from ${moment(from, length / 100)}`;
    // Browsers limit how often the address may change.
    clearTimeout(this.settling);
    this.settling = setTimeout(
      () => this.signal.aborted || remember({ view: this.viewInAddress() }),
      200,
    );
    this.redraw();
    this.fetch();
  }

  viewInAddress() {
    const isWhole = this.length >= this.whole.to - this.whole.from;
    return isWhole ? null : `${Math.round(this.view.from)}..${Math.round(this.view.to)}`;
  }

  /** One request at a time: the views that pass meanwhile are skipped. */
  async fetch() {
    const { view, near, whole } = this;
    const isCovered = near.from <= view.from && near.to >= Math.min(view.to, whole.to);
    const isSharp = near.to - near.from <= this.length * (1 + 2 * MARGIN) * 1.25;
    if (saved || this.isFetching || (isCovered && isSharp)) return;
    const from = Math.floor(Math.max(whole.from, view.from - this.length * MARGIN));
    const to = Math.ceil(Math.min(whole.to, view.to + this.length * MARGIN));
    const pixels = Math.min(8192, Math.ceil(((to - from) / this.length) * this.width * 0.75));
    this.isFetching = true;
    this.canvas.ariaBusy = "true";
    try {
      const answer = await askRun("tracks", this.signal, {
        from: `${from}ns`,
        to: `${to}ns`,
        pixels: String(pixels),
      });
      this.near = new Sheet(answer);
      this.trouble.replaceChildren();
      this.arrange();
    } catch (error) {
      if (!this.signal.aborted) this.trouble.replaceChildren(failure(error));
    }
    this.isFetching = false;
    this.canvas.ariaBusy = null;
    if (this.view !== view && !this.signal.aborted) this.fetch();
  }

  /**
   * @param {number} factor
   * @param {number} pivot The time that stays where it is.
   */
  zoom(factor, pivot = this.view.from + this.length / 2) {
    const scale = Math.max(factor, SHORTEST_NS / this.length);
    this.show({
      from: pivot - (pivot - this.view.from) * scale,
      to: pivot + (this.view.to - pivot) * scale,
    });
  }

  /** @param {number} pixels */
  pan(pixels) {
    const ns = (pixels / this.width) * this.length;
    this.show({ from: this.view.from + ns, to: this.view.to + ns });
  }

  /** @param {Span} span */
  filterTo({ from, to }) {
    if (saved) return;
    location.hash = linkHere({
      from: asFilter(Math.floor(from)),
      to: asFilter(Math.ceil(to)),
      view: this.viewInAddress(),
    });
  }

  /** @param {MouseEvent} event */
  blockUnder({ offsetX, offsetY }) {
    const place =
      offsetX > GUTTER &&
      offsetY > RULER &&
      this.layout.at(offsetY - RULER + this.scroller.scrollTop);
    if (!place) return;
    const ns = this.timeAt(offsetX);
    const holding =
      (/** @type {number} */ slack) =>
      (/** @type {number[]} */ [start, length, , , depth]) =>
        depth === place.depth && ns >= start - slack && ns <= start + length + slack;
    /** @type {number[][]} */
    const blocks = this.near.tracks.get(place.key)?.blocks ?? [];
    const block = blocks.find(holding(0)) ?? blocks.find(holding((2 * this.length) / this.width));
    return block && { block, name: this.near.names[block[5]] };
  }

  /** @param {PointerEvent} event */
  describe(event) {
    const found = this.blockUnder(event);
    if (!found) return hideTip();
    const [start, length, busy, spans] = found.block;
    const when = `${duration(length)} from ${moment(start, length / 100 + 1)}`;
    if (spans === 1) return showTip(event, found.name.short_name, [`${found.name.kind}, ${when}`]);
    const lines = [
      `${when}, ${percent(length ? (100 * busy) / length : null)} busy`,
      `The longest: ${found.name.short_name}`,
    ];
    showTip(event, `${count(spans)} events: zoom in to part them`, lines);
  }

  /** @param {PointerEvent} press */
  drag(press) {
    const { canvas } = this;
    const isSelecting = !saved && (press.shiftKey || press.offsetY < RULER);
    const [anchor, before] = [this.timeAt(press.offsetX), this.selection];
    let last = press;
    canvas.setPointerCapture(press.pointerId);
    hideTip();
    canvas.onpointermove = (move) => {
      if (isSelecting) {
        const ns = this.timeAt(move.offsetX);
        this.selection = { from: Math.min(anchor, ns), to: Math.max(anchor, ns) };
        this.redraw();
      } else {
        this.scroller.scrollTop += last.clientY - move.clientY;
        this.pan(last.clientX - move.clientX);
      }
      last = move;
    };
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = (event) => this.describe(event);
      if (isSelecting && this.selection && Math.abs(last.clientX - press.clientX) > 3)
        this.filterTo(this.selection);
      else this.selection = before;
      this.redraw();
    };
  }

  listen() {
    const { canvas } = this;
    canvas.onpointerdown = (event) => event.button === 0 && this.drag(event);
    canvas.onpointermove = (event) => this.describe(event);
    canvas.onpointerleave = hideTip;
    canvas.ondblclick = (event) => {
      const { name } = this.blockUnder(event) ?? {};
      if (name?.kind === "kernel") location.hash = linkToRun("kernel", { name: name.name });
    };
    canvas.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        hideTip();
        if (event.shiftKey || event.offsetX < GUTTER)
          this.scroller.scrollTop += event.deltaY || event.deltaX;
        else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
        else
          this.zoom(
            Math.exp(event.deltaY * (event.ctrlKey ? 0.01 : 0.003)),
            this.timeAt(event.offsetX),
          );
      },
      { passive: false },
    );
    /** @type {[keys: string[], () => void][]} */
    const actions = [
      [["+", "=", "w"], () => this.zoom(0.5)],
      [["-", "s"], () => this.zoom(2)],
      [["ArrowLeft", "a"], () => this.pan(-this.width / 8)],
      [["ArrowRight", "d"], () => this.pan(this.width / 8)],
      [["Home", "0"], () => this.show(this.whole)],
      [["Enter"], () => this.filterTo(this.view)],
    ];
    canvas.onkeydown = (event) => {
      const action = actions.find(([keys]) => keys.includes(event.key));
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action[1]();
    };
  }

  tools() {
    const button = (/** @type {string} */ label, /** @type {() => void} */ onclick) =>
      h("button", { type: "button", onclick }, label);
    const onchange = () => {
      this.layout.isUnfolded = !this.layout.isUnfolded;
      this.arrange();
    };
    return h(
      "div",
      { class: "tools" },
      this.caption,
      h("label", {}, h("input", { type: "checkbox", onchange }), "All nested ranges"),
      button("Zoom in", () => this.zoom(0.5)),
      button("Zoom out", () => this.zoom(2)),
      button("Whole run", () => this.show(this.whole)),
      !saved && button("Filter to view", () => this.filterTo(this.view)),
    );
  }
}

/** @type {import("./run.js").Tab} */
export const timelineTab = (signal) =>
  later(signal, async () => {
    const isFiltered = ["from", "to"].some((key) => here().query.has(key));
    const [answer, filtered] = await Promise.all([
      askRun("tracks", signal, { from: null, to: null }),
      isFiltered && askRun("tracks", signal, { pixels: "1", limit: "0" }),
    ]);
    const { rows, total } = answer.tables.rows;
    if (total === 0) {
      const advice =
        "Nothing here has a start and an end. `gpucollector run -- COMMAND` records a timeline.";
      return panel("Timeline", nothing({ ...answer, notes: [...answer.notes, advice] }));
    }
    const timeline = new Timeline(answer, filtered ? new Sheet(filtered) : null, signal);
    const remarks = [
      saved
        ? "This file holds the timeline in outline. `gpucollector serve` zooms to single events."
        : HELP,
      ...(rows.length < total
        ? [
            `These are the first ${rows.length} of ${count(total)} tracks. Filter by device, process or label for the others.`,
          ]
        : []),
      ...answer.notes,
    ];
    return panel(
      "Timeline",
      timeline.tools(),
      timeline.trouble,
      timeline.scroller,
      legend([...KINDS]),
      notes(remarks),
    );
  });
