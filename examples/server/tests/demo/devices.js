import { expect } from "@playwright/test";

export function deviceOn(page, name) {
  const device = page.getByRole("region", { name });
  const item = (text) => device.locator(".books, .threads, .channels").getByRole("listitem").filter({ hasText: text });
  const button = (name) => device.getByRole("button", { name, exact: true });
  async function submit(label, text) {
    await device.getByLabel(label).fill(text);
    await device.getByLabel(label).press("Enter");
  }
  return {
    status: device.getByRole("status"),
    notices: device.getByRole("log").getByRole("listitem"),
    online: device.getByRole("switch", { name: "Online" }),
    titles: device.locator(".books .title"),
    posts: device.locator(".channels .messages p"),
    item,
    button,
    pageOf: (title) => item(title).locator(".page"),
    finished: (title) => device.getByRole("checkbox", { name: `Finished ${title}` }),
    badge: (thread) => item(thread).locator(".badge"),
    press: (name) => button(name).click(),
    add: (title) => submit("Title of a new book", title),
    post: (text) => submit("Message to Poetry", text),
    async goOffline() {
      await this.online.uncheck();
      await expect(this.status).toHaveText("offline");
    },
  };
}

/** Alice's phone, her laptop and Bob's phone, in sync. */
export async function open(page, demo) {
  page.on("pageerror", (error) => expect.soft(error).toBeUndefined());
  await page.goto(demo.page);
  const devices = ["Alice's phone", "Alice's laptop", "Bob's phone"].map((name) => deviceOn(page, name));
  for (const device of devices) await expect(device.status).toHaveText("in sync");
  return devices;
}
