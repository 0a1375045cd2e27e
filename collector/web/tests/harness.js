// The tests in this folder are started by the end-to-end tests, which set up a collector for each.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

export const { PAGE, TOKEN, MARKUP } = process.env;

const browser = await chromium.launch({
  executablePath: execSync("command -v chromium").toString().trim(),
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/** A test that also fails on any error in the console, and on any request that goes elsewhere. */
export function visit(name, body, { start = `${PAGE}?token=${TOKEN}`, expected = [] } = {}) {
  test(name, async () => {
    const page = await browser.newPage({ viewport: { width: 1366, height: 768 } });
    page.setDefaultTimeout(90_000);
    const faults = [];
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("request", (request) => {
      const isOwn = [start.split("?")[0], "data:", "blob:"].some((own) =>
        request.url().startsWith(own),
      );
      if (!isOwn) faults.push(`asked for ${request.url()}`);
    });
    try {
      await page.goto(start);
      await body(page);
      assert.equal(await page.evaluate(() => window.hacked), undefined);
    } finally {
      await page.close();
      assert.deepEqual(
        faults.filter((fault) => !expected.some((it) => fault.includes(it))),
        [],
      );
    }
  });
}

export const settled = (page) => page.locator("[aria-busy]").first().waitFor({ state: "detached" });

/** Does something that changes the address, and waits for the new view. */
export async function arrive(page, act) {
  const old = await page.locator("main > *").elementHandle();
  await act();
  await old.waitForElementState("hidden");
  await settled(page);
}

export const follow = (page, name) =>
  arrive(page, () => page.getByRole("link", { name, exact: true }).first().click());

export const panel = (page, title) =>
  page.locator(".panel", { has: page.getByRole("heading", { name: title, exact: true }) });

/** Opens each view of the run, and returns their texts by name. */
export async function tour(page) {
  const texts = {};
  await settled(page);
  for (const name of (await page.locator(".run > nav a").allTextContents()).reverse()) {
    await arrive(page, () => page.locator(".run > nav").getByRole("link", { name }).click());
    assert.deepEqual(await page.getByRole("alert").allTextContents(), [], name);
    texts[name] = await page.locator(".content").innerText();
    assert.doesNotMatch(texts[name], /undefined|NaN|\[object/, name);
  }
  return texts;
}
