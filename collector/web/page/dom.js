// Makes elements. Text only ever enters as text nodes and attributes, so no name can become markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | Record<string, string> | ((event: any) => void)>} Attributes */

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (typeof value === "object") Object.assign(element.style, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes With `on…` for listeners, and an object for `style`.
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Makes `shown` like `wanted`, listeners aside. What stays in place keeps its focus and its click.
 * @param {Element} shown
 * @param {Element} wanted
 */
export function morph(shown, wanted) {
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) === value) continue;
    // The content security policy allows styles as properties only.
    if (name === "style") /** @type {HTMLElement} */ (shown).style.cssText = value;
    else shown.setAttribute(name, value);
  }
  const children = [...wanted.childNodes];
  children.forEach((child, index) => {
    const old = shown.childNodes[index];
    if (!old) shown.append(child);
    else if (old instanceof Element && child instanceof Element && old.tagName === child.tagName) {
      morph(old, child);
    } else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (shown.childNodes.length > children.length) shown.lastChild?.remove();
}

/**
 * A canvas that is as sharp as the screen, and is drawn at most once a frame.
 * @param {Attributes} attributes
 * @param {(pen: CanvasRenderingContext2D, width: number, height: number) => void} draw
 * @param {AbortSignal} signal
 */
export function surface(attributes, draw, signal) {
  const canvas = h("canvas", { tabindex: 0, role: "application", ...attributes });
  let isDue = false;
  const paint = () => {
    isDue = false;
    const { clientWidth: width, clientHeight: height } = canvas;
    const pen = canvas.getContext("2d");
    if (!pen || !width) return;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    draw(pen, width, height);
  };
  const redraw = () => {
    if (!isDue) requestAnimationFrame(paint);
    isDue = true;
  };
  new ResizeObserver(redraw).observe(canvas);
  addEventListener("themechange", redraw, { signal });
  return { canvas, redraw };
}

/**
 * Writes as much of `text` as fits.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} room
 */
export function writeWithin(pen, text, x, y, room) {
  let shown = text.slice(0, Math.max(0, room / 3));
  while (shown.length > 2 && pen.measureText(`${shown}…`).width > room) {
    shown = shown.slice(0, Math.floor(shown.length * 0.9));
  }
  if (shown === text) pen.fillText(text, x, y);
  else if (shown.length > 2) pen.fillText(`${shown}…`, x, y);
}
