// Opens a task of 100,000 events, and scrolls through it. It prints what it measures, and fails only if the page is wrong.

import { expect, type Page } from "@playwright/test";

import { span, test } from "./system";

const SPANS = 50_000;
const ROUNDS = 5;
const FRAMES = 300;

// Each span has up to six within it, on twenty services.
function largeTask(): object[] {
  const times = [
    [0, 0],
    [0, 60_000],
  ];
  return Array.from({ length: SPANS }, (_, i) => {
    const [id, parent] = [i + 1, Math.ceil(i / 6)];
    if (id > 1) {
      const [from, to] = times[parent];
      const start = from + ((to - from) * ((i - 1) % 6)) / 7;
      times[id] = [start, start + ((to - from) * (1 + (i % 5))) / 18];
    }
    const tags = { path: `/items/${(i * 7919) % 10_007}`, status: i % 997 ? "200" : "404" };
    return span(id, parent, `service-${i % 20}`, `step-${i % 53}`, times[id][0], times[id][1] + 0.001, { tags });
  });
}

function percentile(values: number[], share: number): string {
  return [...values].sort((a, b) => a - b)[Math.floor(share * (values.length - 1))].toFixed(1);
}

/** The milliseconds between frames, as each scrolls by so many pixels. */
function scroll(page: Page, pixels: number): Promise<number[]> {
  return page.locator(".scroller").evaluate(
    async (scroller, [pixels, frames]) => {
      const times: number[] = [];
      while (times.length <= frames) {
        times.push(await new Promise(requestAnimationFrame));
        scroller.scrollTop += pixels;
      }
      return times.slice(1).map((time, i) => time - times[i]);
    },
    [pixels, FRAMES],
  );
}

test("a task of 100,000 events", async ({ page, system }) => {
  const url = await system.view(largeTask());
  for (const [view, drawn] of [
    ["graph", ".node"],
    ["lanes", ".node"],
    ["timeline", "[role=treeitem]"],
  ]) {
    const times: number[] = [];
    for (let round = 0; round < ROUNDS; round++) {
      await page.goto("about:blank");
      await page.goto(`${url}&as=${view}`, { waitUntil: "commit" });
      const painted = await page.waitForFunction((drawn) => document.querySelector(drawn) && performance.now(), drawn);
      times.push(Number(await painted.jsonValue()));
      await page.waitForLoadState("networkidle");
    }
    await expect(page.getByText("100,000 events")).toBeVisible();
    console.log(`open as ${view}: median ${percentile(times, 0.5)} ms, slowest ${percentile(times, 1)} ms`);
  }
  for (const pixels of [0, 120, 3000]) {
    const frames = await scroll(page, pixels);
    console.log(
      `scroll ${pixels} px a frame: median ${percentile(frames, 0.5)} ms, 99% ${percentile(frames, 0.99)} ms`,
    );
    await expect(page.getByRole("treeitem").nth(20)).toBeInViewport();
  }
});
