// Two simulated runs: one of a compiled kernel with lines, and one whose names are markup.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { arrive, follow, MARKUP, PAGE, panel, settled, TOKEN, tour, visit } from "./harness.js";

const firstCells = (page, title) =>
  panel(page, title).locator("tbody td:first-child").allTextContents();

visit("from the list of runs to a source line, and the link to it", async (page) => {
  await arrive(page, () => page.getByRole("link", { name: /^sim-app/ }).click());
  assert.match(await page.locator(".heading").innerText(), /Simulated/);
  await follow(page, "Stalls");
  await follow(page, "scale.cu:4");
  assert.ok(!page.url().includes(TOKEN));
  await page.reload();
  const chosen = (name) => page.getByRole("region", { name }).locator("[aria-current]").innerText();
  assert.match(await chosen("Source"), /77\.8%.*4.*return from\[threadIdx\.x\];/s);
  assert.match(await chosen("Instructions"), /LDG/);
});

visit("markup in a name is text in every view", async (page) => {
  await follow(page, MARKUP);
  const texts = await tour(page);
  for (const view of ["Overview", "Kernels", "Stalls", "Operators", "Memory"]) {
    assert.ok(texts[view].split("<script>").length > 2, `${view}: ${texts[view]}`);
  }
  await arrive(page, () =>
    panel(page, "Top kernels")
      .getByRole("link", { name: /script/ })
      .click(),
  );
  assert.match(await page.locator(".tiles").innerText(), /GPU time\s+900 µs/);
  assert.equal(await page.locator("main script, main img").count(), 0);
  await follow(page, "Compare");
  assert.match(await panel(page, "Kernels").innerText(), /<script>.*new/s);
});

visit("the timeline zooms to a microsecond, and its window filters the reports", async (page) => {
  await follow(page, MARKUP);
  await follow(page, "Gaps");
  await arrive(page, () => panel(page, "Longest idle gaps").getByRole("link").first().click());
  const [canvas, caption] = [page.locator("canvas"), page.getByLabel("Time in view")];
  const picture = () =>
    canvas.evaluate(
      (it) => new Promise((done) => requestAnimationFrame(() => done(it.toDataURL()))),
    );
  await canvas.press("Home");
  const whole = await picture();
  for (let press = 0; press < 24; press++) await canvas.press("+");
  assert.match(await caption.innerText(), /^500 ns from/);
  assert.notEqual(await picture(), whole);

  await page.getByRole("button", { name: "Whole run" }).click();
  const { x, y, width } = await canvas.boundingBox();
  await page.mouse.move(x + width - 60, y + 10);
  await arrive(page, async () => {
    await page.mouse.down();
    await page.mouse.move(x + width + 5, y + 10, { steps: 3 });
    await page.mouse.up();
  });
  assert.match(await page.getByLabel("From").inputValue(), /^[0-9.]+s$/);
  await follow(page, "Kernels");
  assert.ok(!(await firstCells(page, "Kernels")).includes("often"));
  await follow(page, "Clear");
  assert.ok((await firstCells(page, "Kernels")).includes("often"));
});

visit("a table is sorted and searched by keyboard, and its link keeps both", async (page) => {
  await follow(page, MARKUP);
  await follow(page, "Kernels");
  assert.equal((await firstCells(page, "Kernels"))[0], "often");
  await panel(page, "Kernels").getByRole("button", { name: "MEAN" }).press("Enter");
  await page.reload();
  await settled(page);
  assert.deepEqual((await firstCells(page, "Kernels")).slice(1), ["last", "often"]);
  await follow(page, "Gaps");
  await page.getByLabel("Find in table").pressSequentially("last");
  await page.getByText(/^1 of [0-9,]+ rows$/).waitFor();
});

visit("the flame graph zooms by keyboard, in the dark", async (page) => {
  await page.getByRole("button", { name: "Dark" }).click();
  await arrive(page, () => page.getByRole("link", { name: /^sim-app/ }).click());
  await follow(page, "Flame graph");
  for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "Enter"])
    await page.locator("canvas").press(key);
  assert.match(await page.locator(".tip").innerText(), /scale \(scale\.cu:8\)\s+7\.78 µs/);
  assert.match(page.url(), /zoom=0\.3/);
  await page.reload();
  assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
});

visit(
  "a missing token and a wrong filter say what to do",
  async (page) => {
    await page.getByLabel("Token").fill(`${TOKEN}\n`);
    await page.getByRole("button", { name: "Open" }).click();
    await follow(page, MARKUP);
    await follow(page, "Kernels");
    await page.getByLabel("Kernel", { exact: true }).fill("(");
    await page.keyboard.press("Enter");
    assert.match(await page.getByRole("alert").innerText(), /unclosed group.*Correct the filters/s);
  },
  { start: PAGE, expected: ["status of 400"] },
);

visit(
  "an exported file needs nothing else, and holds one run",
  async (page) => {
    const texts = await tour(page);
    assert.match(texts.Overview, /Simulated.*Findings.*Top kernels.*often/s);
    assert.doesNotMatch(await page.content(), /sim-app-|scale\.cu/);
    await follow(page, "often");
    assert.match(await page.locator(".tiles").innerText(), /Launches\s+1,500/);
  },
  { start: pathToFileURL("report.html").href },
);
