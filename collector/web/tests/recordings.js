// A run from each importer. Each lacks something, which its views must say and survive.

import assert from "node:assert/strict";
import { arrive, follow, tour, visit } from "./harness.js";

for (const [name, view, expected] of [
  ["alexnet", "Operators", /aten::cudnn_convolution/],
  ["saxpy", "Kernels", /saxpy.*88\.6 ms/s],
  ["numba", "Counters", /21\.1 ms/],
  ["daxpy", "Stalls", /long_scoreboard/],
]) {
  visit(`every view of ${name}`, async (page) => {
    await arrive(page, () => page.getByRole("link", { name }).click());
    assert.match((await tour(page))[view], expected);
    await follow(page, { numba: "Counters", daxpy: "Stalls" }[name] ?? "Kernels");
    await arrive(page, () => page.locator("td.short_name a").first().click());
    assert.match(await page.locator(".content").innerText(), /Duration.*Stall mix.*Roofline/s);
  });
}
