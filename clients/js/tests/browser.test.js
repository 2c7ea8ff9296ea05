// IndexedDB, Web Locks and BroadcastChannel, as Chromium has them.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { launch, startSite } from "./support/browser.js";
import { checkStore } from "./support/store.js";
import { NEVER, QUICK, World, eventually, tokenOf } from "./support/world.js";

let chromium;
before(async () => (chromium = await launch()));
after(() => chromium.close());

/** Leaves the client, the titles on its screen and its notices in the page's globals. */
async function openClientIn({ url, token, ...options }) {
  const { indexedDbStore, openClient, serverTransport } = window.syncfeed;
  window.client = await openClient({
    user: "alice",
    store: indexedDbStore("alice"),
    transport: serverTransport({ url, token }),
    ...options,
  });
  window.client.subscribe("books", (books) => (window.titles = books.map(({ title }) => title).sort()));
  window.client.subscribeNotices((notices) => (window.outcomes = notices.map(({ outcome }) => outcome)));
}

class Tab {
  requests = [];

  constructor(page, world) {
    Object.assign(this, { page, world });
    page.on("request", (request) => request.url().includes("/api/") && this.requests.push(request.url()));
  }

  async load(url, token = tokenOf("alice")) {
    await this.page.goto(url ?? this.page.url());
    await this.page.evaluate(openClientIn, {
      url: this.world.url,
      token,
      backoff: QUICK,
      pollInterval: NEVER,
    });
  }

  call(method, ...parameters) {
    return this.page.evaluate(([method, parameters]) => window.client[method](...parameters), [method, parameters]);
  }

  shows(expected) {
    return eventually(async () => {
      const all = await this.page.evaluate(() => ({
        ...window.client.status,
        titles: window.titles,
        outcomes: window.outcomes,
      }));
      assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, all[name]])), expected);
    });
  }
}

async function start(t, tabCount) {
  const site = await startSite(t);
  const world = await World.start(t, ["--allow-origin", site]);
  const context = await chromium.newContext();
  const errors = [];
  context.on("weberror", (failure) => errors.push(failure.error()));
  t.after(() => context.close().then(() => assert.deepEqual(errors, [])));
  const tabs = [];
  while (tabs.length < tabCount) {
    const tab = new Tab(await context.newPage(), world);
    await tab.load(site);
    await tab.shows({ state: "in-sync", titles: ["Emma", "Moby-Dick"] });
    tabs.push(tab);
  }
  return { world, context, tabs };
}

test("IndexedDB does what a store must", async (t) => {
  const { tabs } = await start(t, 1);
  assert.equal(await tabs[0].page.evaluate(`(${checkStore})(syncfeed.indexedDbStore("checked"))`), "sound");
});

test("edits made offline outlive a reload, and a deleted row stays deleted", async (t) => {
  const {
    world,
    tabs: [tab],
  } = await start(t, 1);
  await world.killServer();
  await tab.call("update", "books", { id: "emma" }, { title: "Edited", updated_at: new Date() });
  await tab.call("delete", "books", { id: "moby-dick" });
  await tab.load();
  await tab.shows({ state: "offline", unsent: 2, titles: ["Edited"] });
  await world.sql("UPDATE books SET page = 41 WHERE id = 'moby-dick'");
  await world.startServer();
  await tab.shows({ state: "in-sync", titles: ["Edited"] });
  assert.deepEqual(await world.sql("SELECT title FROM books WHERE user_id = 'alice' AND NOT deleted"), ["Edited"]);
});

test("more tabs than a browser has connections share one, and see each other's edits", async (t) => {
  const { world, tabs } = await start(t, 7);
  await Promise.all(tabs.map((tab, index) => tab.call("insert", "books", { id: `${index}`, title: `${index}` })));
  await tabs[3].call("insert", "books", { id: "bad", title: "Bad", page: -1 });
  await tabs[3].call("sync");
  await world.sql("DELETE FROM books WHERE id IN ('emma', 'moby-dick')");
  for (const tab of tabs) await tab.shows({ state: "in-sync", titles: [..."0123456"], outcomes: ["rejected"] });
  assert.deepEqual(
    tabs.map(({ requests }) => requests.length > 0),
    [true, ...Array(6).fill(false)],
  );
  assert.equal(tabs[0].requests.filter((url) => url.endsWith("/events")).length, 1);
});

test("another tab takes over from a leader that closes in mid-push, and writes nothing twice", async (t) => {
  const {
    world,
    tabs: [leader, second, third],
  } = await start(t, 3);
  const pushed = new Promise((resolve) => leader.page.route("**/api/sync?*", (route) => route.fetch().then(resolve)));
  await third.call("insert", "notes", { body: "once" });
  await pushed;
  await third.shows({ state: "syncing", unsent: 1 });
  await leader.page.close();
  await third.shows({ state: "in-sync", unsent: 0 });
  assert.deepEqual(await world.sql("SELECT body FROM notes"), ["once"]);
  assert.deepEqual([second.requests.length > 0, third.requests.length], [true, 0]);
  await world.killServer();
  await third.shows({ state: "offline" });
});

test("a leader that the browser freezes hands over, and catches up when it wakes", async (t) => {
  const {
    world,
    tabs: [leader, other],
  } = await start(t, 2);
  await leader.page.evaluate(() => document.dispatchEvent(new Event("freeze")));
  await eventually(() => other.requests.length > 0);
  await world.sql("DELETE FROM books WHERE id = 'emma'");
  await other.shows({ state: "in-sync", titles: ["Moby-Dick"] });
  await leader.page.evaluate(() => document.dispatchEvent(new Event("resume")));
  await other.page.close();
  await world.sql("DELETE FROM books");
  await leader.shows({ state: "in-sync", titles: [] });
});

test("the browser's own offline mode shows in all tabs, and its end brings a sync", async (t) => {
  const { context, tabs } = await start(t, 2);
  await context.setOffline(true);
  await tabs[1].shows({ state: "offline" });
  await tabs[1].call("delete", "books", { id: "emma" });
  await tabs[0].shows({ state: "offline", unsent: 1, titles: ["Moby-Dick"] });
  await context.setOffline(false);
  await tabs[1].shows({ state: "in-sync" });
});

test("pausing and signing out hold for all tabs, and signing out leaves nothing stored", async (t) => {
  const {
    tabs: [leader, other],
  } = await start(t, 2);
  await other.call("pause");
  await leader.shows({ state: "paused" });
  await other.call("insert", "books", { id: "kim", title: "Kim" });
  await leader.load();
  await leader.shows({ state: "paused", unsent: 1 });

  await other.call("signOut");
  await leader.shows({ state: "signed-out", titles: [] });
  const count = await leader.page.evaluate(async () => {
    const result = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const database = await result(indexedDB.open("alice"));
    return result(database.transaction("records").objectStore("records").count());
  });
  assert.equal(count, 0);
});

test("a leader whose token has expired hands over to a tab that has a good one", async (t) => {
  const {
    context,
    world,
    tabs: [leader],
  } = await start(t, 1);
  await leader.load(undefined, tokenOf("alice", -10));
  await leader.shows({ state: "failing" });
  await new Tab(await context.newPage(), world).load(leader.page.url());
  await world.sql("DELETE FROM books WHERE id = 'emma'");
  await leader.shows({ state: "in-sync", titles: ["Moby-Dick"] });
});
