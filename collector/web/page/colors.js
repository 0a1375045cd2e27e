// Okabe and Ito's colour-blind-safe palette. The commonest stall reasons have its colours, and the
// rarer ones a darker or lighter shade of their nearest kin.

export const BLUE = "#0072b2";
export const SKY = "#56b4e9";
export const GREEN = "#009e73";
export const YELLOW = "#f0e442";
export const ORANGE = "#e69f00";
export const VERMILION = "#d55e00";
export const PURPLE = "#cc79a7";
export const LILAC = "#b3b0f0";
export const GREY = "#9aa3ad";

/** In the order in which they are stacked. */
const REASONS = new Map([
  ["selected", GREEN],
  ["not_selected", "#9adbc6"],
  ["math_pipe_throttle", BLUE],
  ["wait", SKY],
  ["warpgroup_arrive", "#3d3a9e"],
  ["gmma", LILAC],
  ["long_scoreboard", VERMILION],
  ["short_scoreboard", ORANGE],
  ["lg_throttle", "#7d3500"],
  ["mio_throttle", "#f8dca0"],
  ["tex_throttle", "#a67c45"],
  ["barrier", PURPLE],
  ["membar", "#7f2f5c"],
  ["branch_resolving", YELLOW],
  ["no_instructions", "#8a8420"],
  ["imc_miss", "#c9c58a"],
  ["drain", "#4f6672"],
  ["sleeping", "#d0d4d9"],
  ["dispatch_stall", "#767b82"],
  ["misc", GREY],
]);
const ORDER = [...REASONS.keys()];

/** @param {string} reason */
export const reasonColor = (reason) => REASONS.get(reason) ?? GREY;

/** @param {Iterable<string>} reasons */
export function inStackOrder(reasons) {
  const place = (/** @type {string} */ reason) => ORDER.indexOf(reason) + 1 || ORDER.length + 1;
  return [...new Set(reasons)].sort((a, b) => place(a) - place(b));
}

/**
 * One of a few tints of a colour, always the same for a name, so that neighbours can be told apart.
 * @param {string} color
 * @param {string} name
 */
export function tint(color, name) {
  let hash = 7;
  for (const letter of name) hash = (hash * 31 + letter.charCodeAt(0)) % 9973;
  const white = (hash % 5) * 0.1;
  const channels = rgb(color).map((channel) => Math.round(channel + (255 - channel) * white));
  return `#${channels.map((channel) => channel.toString(16).padStart(2, "0")).join("")}`;
}

/** @param {string} color */
const rgb = (color) => [1, 3, 5].map((at) => Number.parseInt(color.slice(at, at + 2), 16));

/** @param {string} background */
export function inkOn(background) {
  const [red, green, blue] = rgb(background);
  return 0.3 * red + 0.59 * green + 0.11 * blue > 118 ? "#10151b" : "#ffffff";
}

/** The colours of the style sheet, for a canvas. */
export function theme() {
  const style = getComputedStyle(document.documentElement);
  const [ink, faint, line, panel, wash, accent] = [
    "ink",
    "faint",
    "line",
    "panel",
    "wash",
    "accent",
  ].map((name) => style.getPropertyValue(`--${name}`));
  return { ink, faint, line, panel, wash, accent };
}
