// The page by keyboard, with a screen reader, and on a phone.

import { expect } from "@playwright/test";
import axe from "axe-core";
import { open } from "./devices.js";
import { test } from "./fixtures.js";

const LONG_TITLE = "The Strange Case of the Extraordinarily Incomprehensible Circumnavigation";

/** With a long title, an open thread and a notice, so that each kind of element is there. */
async function openFull(page, demo) {
  const [phone, laptop] = await open(page, demo);
  await phone.goOffline();
  await phone.press("+10 pages in Emma");
  demo.psql("-c", "UPDATE books SET page = 200 WHERE id = 'emma'");
  await phone.online.check();
  await expect(phone.notices).toHaveCount(1);
  await phone.add(LONG_TITLE);
  await phone.press("Book club");
  await expect(laptop.titles).toHaveCount(3);
  await laptop.goOffline();
}

test("it works by keyboard alone, and a deletion does not lose the focus", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  async function tabTo(control, key) {
    await page.keyboard.press("Tab");
    await expect(control).toBeFocused();
    if (key) await page.keyboard.press(key);
  }
  await tabTo(phone.online, "Space");
  await expect(phone.status).toHaveText("offline");
  await tabTo(phone.button("+10 pages in Emma"));
  await tabTo(phone.finished("Emma"));
  await tabTo(phone.button("Delete Emma"), "Enter");
  await page.keyboard.press("Enter");
  await tabTo(phone.button("+10 pages in Moby-Dick"), "Enter");
  await tabTo(phone.finished("Moby-Dick"), "Space");
  await phone.online.press("Space");
  await expect(laptop.titles).toHaveText(["Moby-Dick"]);
  await expect(laptop.pageOf("Moby-Dick")).toHaveText("page 50");
  await expect(laptop.finished("Moby-Dick")).toBeChecked();
});

test("axe finds no fault in its labels, roles or contrast", async ({ page, demo }) => {
  await openFull(page, demo);
  await page.evaluate(axe.source);
  const { violations, passes } = await page.evaluate(() => window.axe.run());
  expect(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`)).toEqual([]);
  expect(passes.map(({ id }) => id)).toEqual(expect.arrayContaining(["button-name", "label", "color-contrast"]));
});

test("at a phone's width nothing overflows, no word is broken, and targets are 44 pixels", async ({ page, demo }) => {
  await page.setViewportSize({ width: 320, height: 640 });
  await openFull(page, demo);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(320);

  const brokenWords = await page.locator(".title, h1, h2").evaluateAll((titles) =>
    titles.flatMap(({ firstChild: text }) => {
      const isBroken = ({ index, 0: word }) => {
        const range = new Range();
        range.setStart(text, index);
        range.setEnd(text, index + word.length);
        return range.getClientRects().length > 1;
      };
      return [...text.data.matchAll(/\w+/g)].filter(isBroken).map(([word]) => word);
    }),
  );
  expect(brokenWords).toEqual([]);

  const targets = page.locator("button, label, form input").filter({ visible: true });
  const sides = await targets.evaluateAll((all) =>
    all.map(({ offsetWidth, offsetHeight }) => Math.min(offsetWidth, offsetHeight)),
  );
  expect(sides.length).toBeGreaterThan(30);
  expect(Math.min(...sides)).toBeGreaterThanOrEqual(44);
});
