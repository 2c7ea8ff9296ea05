import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { open } from "./devices.js";
import { inRepository, startDemo, test } from "./fixtures.js";
import { expectShown } from "./manual.js";

test("the examples of docs/server.md print what it shows", ({ demo }) => {
  const manual = readFileSync(inRepository("docs/server.md"), "utf8");
  const transcript = [...manual.matchAll(/```console\n(.*?)```/gs)].map(([, block]) => block).join("");
  const steps = [...transcript.matchAll(/^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)/gm)];
  expect(steps.length).toBeGreaterThan(5);

  const script = [demo.variables, ...steps.map(([, command]) => `${command}\nprintf '\\0'`)].join("\n");
  const printed = execFileSync("bash", ["-c", script], { encoding: "utf8" }).split("\0");
  steps.forEach(([, command, shown], index) => expectShown(printed[index], shown, command));
});

test("stopping the demo leaves neither its server nor its cluster, and the page says so", async ({ page }) => {
  const demo = await startDemo();
  const serving = () => fetch(demo.page).then(Boolean, () => false);
  expect([await serving(), existsSync(demo.cluster)]).toEqual([true, true]);
  const devices = await open(page, demo);
  await demo.stop();
  for (const { status } of devices) await expect(status).toContainText("no connection");
  expect(existsSync(demo.cluster)).toBe(false);
  await expect.poll(serving).toBe(false);
});
