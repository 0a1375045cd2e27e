// All that a view depends on stands after the address's `#`, so every view has a link.

/** @typedef {Record<string, string | null | undefined>} Changes */

/** These follow the user from one view of a run to the next. */
export const FILTERS = ["device", "process", "label", "kernel", "from", "to"];

export function here() {
  const [path, query] = location.hash.slice(1).split("?");
  const [view, run, tab] = path.split("/").slice(1);
  return { view, run: run && decodeURIComponent(run), tab, query: new URLSearchParams(query) };
}

/**
 * @param {URLSearchParams} query
 * @param {Changes} changes An empty value removes its key.
 */
export function changed(query, changes) {
  const next = new URLSearchParams(query);
  for (const [key, value] of Object.entries(changes)) {
    if (value) next.set(key, value);
    else next.delete(key);
  }
  return next;
}

/**
 * @param {string} path
 * @param {URLSearchParams} query
 */
const join = (path, query) => (query.size ? `${path}?${query}` : path);

export const filters = () =>
  new URLSearchParams([...here().query].filter(([key]) => FILTERS.includes(key)));

/** @param {Changes} changes */
export const linkHere = (changes) =>
  join(location.hash.split("?")[0], changed(here().query, changes));

/**
 * @param {string} tab
 * @param {Changes} changes
 * @param {string} run
 */
export function linkToRun(tab, changes = {}, run = here().run) {
  return join(`#/run/${encodeURIComponent(run)}/${tab}`, changed(filters(), changes));
}

/**
 * The timeline around a stretch of time.
 * @param {number} start
 * @param {number} length
 */
export function linkToTime(start, length) {
  const margin = Math.max(length, 500);
  return linkToRun("timeline", {
    view: `${Math.max(0, start - margin)}..${start + length + margin}`,
  });
}

/**
 * Notes what a view has changed by itself, without drawing it again.
 * @param {Changes} changes
 */
export const remember = (changes) => history.replaceState(null, "", linkHere(changes));
