// The frame around every view, and which view the address asks for.

import { keepToken, saved } from "./api.js";
import { compareView } from "./compare.js";
import { h } from "./dom.js";
import { liveView } from "./live.js";
import { here } from "./route.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { hideTip } from "./widgets.js";

const VIEWS = new Map([
  ["runs", runsView],
  ["run", runView],
  ["live", liveView],
  ["compare", compareView],
]);

/** So that the token is in no link that is shared. */
function takeTokenFromAddress() {
  const token = new URLSearchParams(location.search).get("token");
  if (token) {
    keepToken(token);
    history.replaceState(null, "", location.pathname + location.hash);
  }
}

function themeButton() {
  const root = document.documentElement.dataset;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const button = h("button", { type: "button" });
  const apply = (/** @type {string | null} */ chosen) => {
    root.theme = chosen ?? (system.matches ? "dark" : "light");
    button.textContent = root.theme === "dark" ? "Light" : "Dark";
    dispatchEvent(new Event("themechange"));
  };
  // A tracker may show an attached file in a frame that has no storage.
  const applyStored = () => apply(saved ? null : localStorage.getItem("theme"));
  button.onclick = () => {
    apply(root.theme === "dark" ? "light" : "dark");
    if (!saved) localStorage.setItem("theme", root.theme ?? "");
  };
  system.onchange = applyStored;
  applyStored();
  return button;
}

function copyButton() {
  const button = h("button", { type: "button" }, "Copy link");
  button.onclick = async () => {
    await navigator.clipboard.writeText(location.href);
    button.textContent = "Copied";
    setTimeout(() => button.replaceChildren("Copy link"), 1500);
  };
  return !saved && navigator.clipboard && button;
}

const links = ["Runs", "Live", "Compare"].map((name) =>
  h("a", { href: `#/${name.toLowerCase()}` }, name),
);
const main = h("main", { tabindex: -1 });
let leaving = new AbortController();

function show() {
  const home = saved ? `#/run/${saved.run.runs.tables.rows.rows[0].id}/overview` : "#/runs";
  if (saved ? here().view !== "run" : !VIEWS.has(here().view)) history.replaceState(null, "", home);
  const { view } = here();
  leaving.abort();
  leaving = new AbortController();
  hideTip();
  for (const link of links) {
    link.ariaCurrent = link.hash === `#/${view === "run" ? "runs" : view}` ? "page" : null;
  }
  document.title = `${view} · gpuagent`;
  main.replaceChildren((VIEWS.get(view) ?? runsView)(leaving.signal));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

takeTokenFromAddress();
const nav = h("nav", { "aria-label": "Main" }, saved ? h("span", {}, "Exported report") : links);
document.body.append(
  h(
    "header",
    {},
    h("a", { class: "brand", href: "#/" }, h("i"), "gpuagent"),
    nav,
    copyButton(),
    themeButton(),
  ),
  main,
);
addEventListener("hashchange", show);
show();
