// The editor, answers, live queries and assertions.

import { readFile } from "node:fs/promises";

import { expect } from "@playwright/test";

import { ask, span, test } from "./system";

test("the editor completes tracepoints and fields, and marks a mistake in place", async ({ page, demo }) => {
  await page.goto(`${demo}/#/query`);
  const editor = page.getByRole("textbox", { name: "query" });
  await editor.clear();
  await editor.pressSequentially("From q In dns.qu");
  await page.getByRole("option", { name: "dns.query" }).click();
  await editor.pressSequentially(" Select q.qn");
  await page.getByRole("option", { name: "qname" }).click();
  await expect(editor).toHaveText("From q In dns.query Select q.qname");

  await editor.pressSequentially(", oops.x");
  await expect(page.locator(".cm-lintRange-error")).toContainText("oops");
  await expect(page.getByText(/^Line 1: .*oops/)).toBeVisible();
});

test("the CSV download is what the command prints", async ({ page, system }) => {
  const spans = [span(1, 0, "=cmd()", 'a,"b"\nc', 0.001, 1, { tags: { sum: ";+1" } })];
  const query = "From e In * Select e.service, e.name, e.timestamp + 1ns, e.duration, e.sum, e.error";
  const url = (await system.view(spans)).replace(/\/#.*/, "");
  await page.goto(`${url}/#/query`);
  await ask(page, query);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Download CSV" }).click(),
  ]);
  const csv = await readFile(await download.path(), "utf8");
  expect(csv).toContain("'=cmd()");
  expect(csv).toBe(await system.run("query", query, url, "--format", "csv"));
});

test("each example has an answer in the form that it asks for", async ({ page, demo }) => {
  const examples = {
    "What is there?": "table",
    "Which resolver": "[aria-label=bar]",
    "Latency over": "[aria-label=dot]",
    "How long each": "[aria-label=cell]",
  };
  for (const [title, drawn] of Object.entries(examples)) {
    await page.goto(`${demo}/#/query`);
    await page.getByRole("link", { name: title }).click();
    await expect(page.locator(drawn)).toBeVisible();
  }
});

test("a heat map over time adds up the histograms of its other keys", async ({ page, system }) => {
  const url = await system.view([span(1, 0, "web", "get", 0, 3), span(2, 1, "api", "serve", 0, 3)]);
  const query =
    "From e In * Let t = Bucket(e.timestamp, 1s) GroupBy t, e.service Select t, e.service, HISTOGRAM(e.duration)";
  await page.goto(url.replace(/#.*|$/, `#/query?as=heat&query=${query}`));
  await expect(page.locator("[aria-label=bar] title")).toHaveText([/2ms\.\.5ms\s2$/]);
});

test("a sampled answer says so, and can be weighted", async ({ page, system }) => {
  const url = await system.view([span(1, 0, "web", "get", 0, 3, { tags: { "sampling.head": "0.01" } })]);
  await page.goto(url.replace(/#.*|$/, "#/query?query=From e In * Select COUNT"));
  await expect(page.getByText(/from a sample/)).toBeVisible();
  await page.getByLabel("Weight by sampling").check();
  await page.getByRole("button", { name: "Run", exact: true }).click();
  await expect(page.getByRole("row").last().getByRole("cell").first()).toHaveText("100");
});

test("a live query counts requests that are not recorded, and is removed when it is stopped", async ({
  page,
  system,
}) => {
  const url = await system.serve();
  const web = await system.start("sample", "web", "--service", "shop", "--sample", "0", "--to", url);
  await expect.poll(() => system.run("tracepoints", "--live", url)).toContain("http.server");
  const installed = async () => (await (await page.request.get(`${url}/v1/live`)).json()).rows.length;

  await page.goto(`${url}/#/query`);
  await ask(page, "From s In http.server GroupBy s.path Select s.path, COUNT", "Run live");
  await expect(page.getByText(/Live after .* in 1 process/)).toBeVisible();
  for (const count of [1, 2, 3]) {
    await page.request.get(`http://${web}/cart`);
    await expect(page.getByRole("row").last()).toHaveText(`/cart${count}`);
  }
  expect(await installed()).toBe(1);
  await page.getByRole("button", { name: "Stop" }).click();
  await expect.poll(installed).toBe(0);

  await page.getByRole("button", { name: "Run live" }).click();
  await expect.poll(installed).toBe(1);
  await page.goBack();
  await expect.poll(installed).toBe(0);
  await page.goForward();
  await expect(page.getByText(/Stopped after/)).toBeVisible();

  await page.goto(`${url}/#/query?live=true&query=From e In * Select e.name`);
  await expect(page.getByText("Run live starts it")).toBeVisible();
  await expect(page.getByRole("table")).toHaveCount(0);
  expect(await installed()).toBe(0);
  await page.getByRole("button", { name: "Run", exact: true }).click();
  await expect(page.getByText("0 rows")).toBeVisible();
});

test("an assertion that fails leads to the event that breaks it", async ({ page, demo }) => {
  await page.goto(`${demo}/#/assertions`);
  await page.getByRole("textbox", { name: "rules" }).fill(`
    Assert "all is well" From s In http.server Require s.status == 200
    Assert "stock is idle" From w In Sample.Work Require w.service != "stock"`);
  await page.getByRole("button", { name: "Check" }).click();
  await expect(page.getByRole("region", { name: "all is well" })).toContainText("holds");
  const failed = page.getByRole("region", { name: "stock is idle" });
  await expect(failed).toContainText("20 of 60 rows");
  await failed.getByRole("link").first().click();
  await expect(page.getByRole("treeitem", { selected: true })).toContainText(/Sample\.Work\s*stock/);
});
