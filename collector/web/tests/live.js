// Two simulated ranks that go on running, each with a kernel and a stall reason of its own.

import assert from "node:assert/strict";
import { follow, panel, visit } from "./harness.js";

visit("live data moves, and narrows to one rank", async (page) => {
  await follow(page, "Live");
  for (const reason of ["long_scoreboard", "barrier"]) {
    await panel(page, "Stall reasons").locator(".legend").getByText(reason).waitFor();
  }
  const area = await page.locator(".area[d^=M]").first().elementHandle();
  const samples = page.locator(".tiles dd").last();
  const [outline, before] = [await area.getAttribute("d"), await samples.innerText()];
  await page.locator(`.area[d="${outline}"]`).waitFor({ state: "detached" });
  await samples.filter({ hasNotText: before.split("\n")[0] }).waitFor();
  assert.match(await page.locator(".heading").innerText(), /Simulated/);

  await follow(page, "1");
  await page.getByRole("link", { name: "on_rank_1" }).waitFor();
  assert.doesNotMatch(await page.locator(".board").innerText(), /on_rank_0|long_scoreboard/);
  await follow(page, "on_rank_1");
  assert.match(await panel(page, "Stall mix").innerText(), /barrier/);
});
