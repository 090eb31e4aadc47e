// Looks at the dashboard of the job in host/wasmill/tests/it/observe/dashboard.rs, and then stops that job.
// Arguments: the page's link, a folder for screenshots, and the command that stops the job.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

const { chromium } = createRequire(`${process.env.WEB_TOOLS}/`)("playwright-core");
const [link, screenshots, ...stop] = process.argv.slice(2);
const MARKUP = "<img src=x onerror=alert(1)>";

// No name resolves, so the browser reaches nothing but the job.
const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"];
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  page.setDefaultTimeout(120_000);
  const [problems, origins] = [[], new Set()];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("request", (request) => origins.add(new URL(request.url()).origin));
  const see = (selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

  await page.goto(link);
  await see("#verdict", "Held to a rate");
  assert.equal(await page.locator(".step").count(), 8);
  assert.equal(await page.locator(".edge").count(), 6);
  await page.locator('.step.backpressured[data-step="bids"]').waitFor();
  for (const plot of ["#throughput", "#latency"]) {
    await page.locator(`${plot} .curve.first[d*="L"]`).waitFor({ state: "attached" });
  }
  await see("#checkpoints td", "KiB");
  await see("#swaps", "applied");
  await see("#swaps", "rows that differ");

  await page.locator('.step[data-step="totals"]').click();
  await see("#chosen", "Subtasks of totals");
  assert.equal(await page.locator("#subtasks tr").count(), 3);
  await page.locator('.step[data-step="probe"]').press("Enter");
  await see("#subtasks code", MARKUP);

  await see("#errors pre", MARKUP);
  await see("#logs pre", MARKUP);
  await see("#errors pre", "\\u{202e}");
  assert.equal(await page.locator("img").count(), 0);

  await page.locator('.step[data-step="totals"]').click();
  await see("#chosen", "Subtasks of totals");
  const backgrounds = new Set();
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${screenshots}/${colorScheme}.png`, fullPage: true });
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  assert.equal(backgrounds.size, 2);
  await page.setViewportSize({ width: 420, height: 800 });
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  assert.deepEqual([problems, [...origins]], [[], [new URL(link).origin]]);

  const stranger = await browser.newPage();
  await stranger.goto(new URL(link).origin);
  await stranger.locator("#trouble", { hasText: "Open the link" }).waitFor();
  assert.ok(await stranger.locator("main").isHidden());

  execFileSync(stop[0], stop.slice(1));
  await see("#trouble", "does not answer");
} finally {
  await browser.close();
}
