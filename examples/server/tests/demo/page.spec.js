import { expect } from "@playwright/test";
import { test } from "./fixtures.js";

function deviceOn(page, name) {
  const device = page.getByRole("region", { name });
  const item = (text) => device.getByRole("listitem").filter({ hasText: text });
  return {
    status: device.getByRole("status"),
    log: device.getByRole("log"),
    online: device.getByRole("switch"),
    titles: device.locator(".books .title"),
    item,
    pageOf: (title) => item(title).locator(".page"),
    finished: (title) => item(title).getByRole("checkbox"),
    badge: (thread) => item(thread).locator(".badge"),
    press: (text, button) => item(text).getByRole("button", { name: button }).click(),
    async add(title) {
      await device.getByLabel("Title").fill(title);
      await device.getByRole("button", { name: "Add" }).click();
    },
  };
}

async function open(page, demo) {
  await page.goto(demo.page);
  const devices = [deviceOn(page, "Phone"), deviceOn(page, "Laptop")];
  for (const device of devices) await expect(device.status).toHaveText("in sync");
  return devices;
}

test.beforeEach(({ page }) => {
  page.on("pageerror", (error) => expect.soft(error).toBeUndefined());
});

test("the other device follows an edit, a new book and a deletion", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await expect(laptop.titles).toHaveText(["Emma", "Moby-Dick"]);
  await phone.press("Moby-Dick", "+10 pages");
  await expect(laptop.pageOf("Moby-Dick")).toHaveText("page 50");
  await laptop.add("Ulysses <b>&amp;</b>");
  await laptop.press("Emma", "Delete");
  await expect(phone.titles).toHaveText(["Moby-Dick", "Ulysses <b>&amp;</b>"]);
});

test("edits made offline merge with the other device's", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await phone.online.uncheck();
  await phone.press("Moby-Dick", "+10 pages");
  await phone.finished("Moby-Dick").check();
  await laptop.press("Moby-Dick", "+10 pages");
  await laptop.press("Moby-Dick", "+10 pages");
  await expect(laptop.status).toHaveText("in sync");
  await expect(phone.status).toHaveText("offline, 2 to send");
  await expect(phone.pageOf("Moby-Dick")).toHaveText("page 50");
  const stored = () => demo.psql("-c", "SELECT page, status FROM books WHERE id = 'moby-dick'");
  expect(stored()).toBe("60|reading");

  await phone.online.check();
  for (const device of [phone, laptop]) {
    await expect(device.status).toHaveText("in sync");
    await expect(device.pageOf("Moby-Dick")).toHaveText("page 60");
    await expect(device.finished("Moby-Dick")).toBeChecked();
  }
  expect(stored()).toBe("60|finished");
});

test("reading a thread clears its badge on the other device", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await expect(laptop.badge("Book club")).toHaveText("2 unread");
  await phone.press("Book club", "Book club");
  await expect(phone.item("Book club")).toContainText("Next meeting is on Thursday.");
  await expect(laptop.badge("Book club")).toBeEmpty();
  await expect(laptop.log).toContainText("read-watermark-changed: club, 3");
  await expect(laptop.badge("Library")).toHaveText("1 unread");

  await laptop.press("Book club", "Mark unread");
  await expect(phone.badge("Book club")).toHaveText("unread");
  demo.psql("-c", "INSERT INTO messages (user_id, peer, body) VALUES ('alice', 'library', 'Due on Monday.')");
  await expect(laptop.badge("Library")).toHaveText("2 unread");
});

test("a read made offline cannot move the watermark back", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await phone.online.uncheck();
  await phone.press("Library", "Library");
  demo.psql("-c", "INSERT INTO messages (user_id, peer, body) VALUES ('alice', 'library', 'Due on Monday.')");
  await expect(laptop.badge("Library")).toHaveText("2 unread");
  await laptop.press("Library", "Library");
  await expect(laptop.status).toHaveText("in sync");

  await phone.online.check();
  await expect(phone.status).toHaveText("in sync");
  await expect(phone.item("Library")).toContainText("Due on Monday.");
  await expect(phone.badge("Library")).toBeEmpty();
});

test("an edit outlives a failed request", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await page.route("**/api/**", (route) => route.abort());
  await phone.press("Emma", "+10 pages");
  await expect(phone.status).toHaveText("reconnecting, 1 to send");
  await page.unrouteAll();
  await expect(laptop.pageOf("Emma")).toHaveText("page 130");
  await expect(phone.status).toHaveText("in sync");
});

test("a refused edit is reported and does not hold up the next", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await phone.online.uncheck();
  await phone.press("Library", "Mark unread");
  await phone.press("Emma", "+10 pages");
  demo.psql("-c", "DELETE FROM contacts WHERE peer = 'library'");
  await phone.online.check();
  await expect(laptop.pageOf("Emma")).toHaveText("page 130");
  await expect(phone.log).toContainText("✗ library marked unread");
  await expect(phone.item("Library")).toHaveCount(0);
});

test("a missing or bad token is explained", async ({ page, demo }) => {
  await page.goto(demo.page.split("#")[0]);
  await expect(page.getByText("This address has no token")).toBeVisible();
  await page.goto(`${demo.page}damaged`);
  await expect(deviceOn(page, "Phone").status).toContainText("the token is not valid");
});

test("one device can be offline while the other reads on", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await laptop.press("Book club", "Book club");
  await expect(phone.badge("Book club")).toBeEmpty();
  await expect(phone.log).toContainText("1 from contacts");
  await phone.online.uncheck();
  await phone.finished("Emma").check();
  await laptop.press("Moby-Dick", "+10 pages");
  await expect(laptop.status).toHaveText("in sync");
  await expect(phone.pageOf("Moby-Dick")).toHaveText("page 40");
  await expect(laptop.finished("Emma")).not.toBeChecked();
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT, fullPage: true });
});
