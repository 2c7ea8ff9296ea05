import { expect } from "@playwright/test";
import { deviceOn, open } from "./devices.js";
import { test } from "./fixtures.js";

const NEW_MESSAGE = "INSERT INTO messages (user_id, peer, body) VALUES ('alice', 'library', 'Due on Monday.')";

test("the other device follows an edit, a new book and a deletion, and the other user does not", async ({
  page,
  demo,
}) => {
  const [phone, laptop, bob] = await open(page, demo);
  await expect(laptop.titles).toHaveText(["Emma", "Moby-Dick"]);
  await phone.press("+10 pages in Moby-Dick");
  await expect(laptop.pageOf("Moby-Dick")).toHaveText("page 50");
  await laptop.add("Ulysses <b>&amp;</b>");
  await laptop.press("Delete Emma");
  await expect(phone.titles).toHaveText(["Moby-Dick", "Ulysses <b>&amp;</b>"]);
  await expect(bob.titles).toHaveText(["Walden"]);
});

test("edits made offline merge with the other device's, and the loser hears who won", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await phone.goOffline();
  await phone.press("+10 pages in Moby-Dick");
  await phone.finished("Moby-Dick").check();
  await laptop.press("+10 pages in Moby-Dick");
  await laptop.press("+10 pages in Moby-Dick");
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
  await expect(phone.notices).toHaveText([/The other device won.* “Moby-Dick” to page 60, and this one to page 50/]);

  await phone.press("Use mine for Moby-Dick");
  await expect(laptop.pageOf("Moby-Dick")).toHaveText("page 50");
  await expect(phone.notices).toHaveCount(0);
});

test("several edits that lose make one notice, which offers the last", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await phone.goOffline();
  for (const device of [phone, phone, phone, laptop]) await device.press("+10 pages in Emma");
  await expect(laptop.status).toHaveText("in sync");
  await phone.online.check();
  await expect(phone.notices).toHaveText([/to page 130, and this one to page 150/]);
  await phone.press("Use mine for Emma");
  await expect(laptop.pageOf("Emma")).toHaveText("page 150");
  await expect(phone.notices).toHaveCount(0);
});

test("offline edits outlive a reload, and a book deleted offline stays deleted", async ({ page, context, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await phone.goOffline();
  await phone.press("+10 pages in Moby-Dick");
  await phone.press("Delete Emma");
  await laptop.press("+10 pages in Emma");
  await expect(laptop.status).toHaveText("in sync");
  await laptop.goOffline();
  await laptop.press("+10 pages in Emma");
  // Another tab knows only what has been stored, which takes a moment longer than showing it.
  const otherTab = await context.newPage();
  await otherTab.goto(demo.page);
  await expect(deviceOn(otherTab, "Alice's laptop").status).toHaveText("offline, 1 to send");
  await otherTab.close();
  await page.reload();
  await expect(phone.status).toHaveText("offline, 2 to send");
  await expect(phone.pageOf("Moby-Dick")).toHaveText("page 50");

  for (const device of [phone, laptop]) {
    await device.online.check();
    await expect(device.status).toHaveText("in sync");
    await expect(device.titles).toHaveText(["Moby-Dick"]);
  }
  await expect(laptop.notices).toHaveText([/The other device won: it deleted “Emma”/]);
});

test("a channel's posts come with a join, and go with a leave", async ({ page, demo }) => {
  const [phone, laptop, bob] = await open(page, demo);
  await expect(bob.posts).toHaveCount(0);
  await bob.press("Join Poetry");
  await expect(bob.posts).toHaveText(["alice: Who is up for Keats?"]);
  await bob.post("Me!");
  await expect(laptop.posts).toHaveCount(2);
  await phone.post("Good.");
  await expect(bob.posts).toHaveText(["alice: Who is up for Keats?", "bob: Me!", "alice: Good."]);

  await laptop.goOffline();
  await laptop.post("Too late");
  await phone.press("Leave Poetry");
  await expect(phone.posts).toHaveCount(0);
  await laptop.online.check();
  await expect(laptop.notices).toHaveText([/“Too late” was not posted, because you are not in the channel/]);
  await expect(laptop.posts).toHaveCount(0);
  await expect(bob.posts).toHaveCount(3);
});

test("reading a thread clears its badge on the other device", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await expect(laptop.badge("Book club")).toHaveText("2 unread");
  await phone.press("Book club");
  await expect(phone.item("Book club")).toContainText("Next meeting is on Thursday.");
  await expect(laptop.badge("Book club")).toBeEmpty();
  await expect(laptop.badge("Library")).toHaveText("1 unread");

  await laptop.press("Mark unread: Book club");
  await expect(phone.badge("Book club")).toHaveText("unread");
  demo.psql("-c", NEW_MESSAGE);
  await expect(laptop.badge("Library")).toHaveText("2 unread");
});

test("a read made offline cannot move the watermark back", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await phone.goOffline();
  await phone.press("Library");
  demo.psql("-c", NEW_MESSAGE);
  await expect(laptop.badge("Library")).toHaveText("2 unread");
  await laptop.press("Library");
  await expect(laptop.status).toHaveText("in sync");

  await phone.online.check();
  await expect(phone.status).toHaveText("in sync");
  await expect(phone.item("Library")).toContainText("Due on Monday.");
  await expect(phone.badge("Library")).toBeEmpty();
});

test("an edit outlives a failed request", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await page.route("**/api/**", (route) => route.abort());
  await phone.press("+10 pages in Emma");
  await expect(phone.status).toHaveText(/^no connection, 1 to send. Check the network, and that the server/);
  await page.unrouteAll();
  await expect(laptop.pageOf("Emma")).toHaveText("page 130");
  await expect(phone.status).toHaveText("in sync");
});

test("a refused edit is reported and does not hold up the next", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await phone.goOffline();
  await phone.press("Mark unread: Library");
  await phone.press("+10 pages in Emma");
  demo.psql("-c", "DELETE FROM contacts WHERE peer = 'library'");
  await phone.online.check();
  await expect(laptop.pageOf("Emma")).toHaveText("page 130");
  await expect(phone.notices).toHaveText([/The server refused a change to contacts/]);
  await expect(phone.item("Library")).toHaveCount(0);
  await phone.press("Dismiss this notice");
  await expect(phone.notices).toHaveCount(0);
});

test("a missing or bad token is explained", async ({ page, demo }) => {
  await page.goto(demo.page.split("#")[0]);
  await expect(page.getByRole("alert")).toContainText("This address has no token");
  await page.goto(`${demo.page}damaged`);
  await expect(deviceOn(page, "Bob's phone").status).toContainText("open the address that “make demo-web” printed");
});

test("a fourth tab works like the first", async ({ context, demo }) => {
  const tabs = [];
  while (tabs.length < 4) tabs.push(await open(await context.newPage(), demo));
  await tabs[3][0].press("+10 pages in Emma");
  for (const [, laptop] of tabs) await expect(laptop.pageOf("Emma")).toHaveText("page 130");
});

test("a double click or a double tap on Delete deletes one book", async ({ page, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await phone.add("Persuasion");
  await expect(laptop.titles).toHaveCount(3);
  await phone.button("Delete Emma").dblclick();
  await expect(phone.status).toHaveText("in sync");
  await expect(laptop.titles).toHaveText(["Moby-Dick", "Persuasion"]);

  await laptop.button("Delete Moby-Dick").evaluate((button) => {
    const { x, y } = button.getBoundingClientRect();
    const tap = { bubbles: true, cancelable: true, detail: 1, clientX: x + 10, clientY: y + 10 };
    const taps = [new MouseEvent("click", tap), new MouseEvent("click", tap)];
    for (const event of taps) document.elementFromPoint(tap.clientX, tap.clientY).dispatchEvent(event);
  });
  await expect(laptop.status).toHaveText("in sync");
  await expect(phone.titles).toHaveText(["Persuasion"]);
});

test("the Online switch is right after Back", async ({ page, context, demo }) => {
  const [phone, laptop] = await open(page, demo);
  await phone.goOffline();
  await laptop.goOffline();
  await page.goto(new URL("/health", demo.page).href);
  const otherTab = await context.newPage();
  await otherTab.goto(demo.page);
  await expect(deviceOn(otherTab, "Alice's laptop").status).toHaveText("offline");
  await deviceOn(otherTab, "Alice's laptop").online.check();
  await expect(deviceOn(otherTab, "Alice's laptop").status).toHaveText("in sync");

  await page.goBack();
  await expect(phone.status).toHaveText("offline");
  await expect(laptop.status).toHaveText("in sync");
  expect([await phone.online.isChecked(), await laptop.online.isChecked()]).toEqual([false, true]);
});

test("one device can be offline while the others go on", async ({ page, demo }) => {
  const [phone, laptop, bob] = await open(page, demo);
  await bob.press("Join Poetry");
  await bob.post("Count me in.");
  await laptop.press("Book club");
  await expect(phone.badge("Book club")).toBeEmpty();
  await expect(phone.posts).toHaveCount(2);
  await phone.goOffline();
  await phone.finished("Emma").check();
  await laptop.press("+10 pages in Moby-Dick");
  await expect(laptop.status).toHaveText("in sync");
  await expect(phone.pageOf("Moby-Dick")).toHaveText("page 40");
  await expect(laptop.finished("Emma")).not.toBeChecked();
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT, fullPage: true });
});
