// docs/tutorial.md, step by step. Only its folder and its two ports are replaced.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "@playwright/test";
import { inRepository } from "./fixtures.js";
import { expectShown } from "./manual.js";

async function freePorts() {
  const servers = [createServer(), createServer()];
  await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** The page's blocks in order. Each is a file to save, or commands with what they print. */
function stepsOf(tutorial) {
  const blocks = tutorial.matchAll(/(?:as `([\w.]+)`:\n\n)?```\w+\n(.*?)```\n(?:```text\n(.*?)```\n)?/gs);
  return Array.from(blocks, ([, file, code, shown = ""]) => ({ file, code, shown }));
}

/** The shell that the first step opens, with both of its outputs in one stream. */
function openShell(command) {
  // Under another make, make would print its folder.
  const shell = spawn("bash", ["-c", `exec 2>&1; unset MAKELEVEL MAKEFLAGS; ${command}`], {
    cwd: inRepository(""),
    detached: true,
  });
  const lines = createInterface(shell.stdout)[Symbol.asyncIterator]();
  return {
    exited: once(shell, "exit"),
    kill: () => shell.exitCode ?? process.kill(-shell.pid),
    async type(commands) {
      shell.stdin.write(`${commands}\necho done\n`);
      let printed = "";
      for (let line = await lines.next(); !line.done && line.value !== "done"; line = await lines.next()) {
        printed += `${line.value}\n`;
      }
      return printed;
    },
  };
}

async function openWindow(browser, address) {
  const page = await (await browser.newContext()).newPage();
  await expect(() => page.goto(address)).toPass();
  return {
    page,
    messages: page.getByRole("listitem"),
    unread: page.locator("#unread"),
    status: page.getByRole("status"),
    async send(text) {
      await page.getByLabel("Message").fill(text);
      await page.getByRole("button", { name: "Send" }).click();
    },
  };
}

test("the tutorial leads from an empty database to browsers in sync", async ({ browser }, testInfo) => {
  // The first step may have to compile.
  test.setTimeout(900_000);
  const [folder, [pagePort, serverPort]] = [testInfo.outputPath("chat"), await freePorts()];
  const tutorial = readFileSync(inRepository("docs/tutorial.md"), "utf8")
    .replaceAll("~/syncfeed-chat", folder)
    .replace(/\b(8000|8080)\b/g, (port) => (port === "8000" ? pagePort : serverPort));
  const [first, ...steps] = stepsOf(tutorial);
  const shell = openShell(first.code);

  /** Follows the page up to the commands that start with these words, and returns what those print. */
  async function followUpTo(words) {
    for (;;) {
      const { file, code, shown } = steps.shift();
      if (file) {
        writeFileSync(join(folder, file), code);
        continue;
      }
      const printed = await shell.type(code);
      expectShown(printed, shown, code);
      if (code.startsWith(words)) return printed;
    }
  }

  try {
    const cluster = (await shell.type("echo $PGHOST")).trim().split("\n").at(-1);
    expect(existsSync(cluster)).toBe(true);
    const [aliceAt, bobAt] = (await followUpTo("export")).split("\n");
    const [alice, bob] = [await openWindow(browser, aliceAt), await openWindow(browser, bobAt)];
    for (const { messages, status } of [alice, bob]) {
      await expect(messages).toHaveText(["bob: Welcome!"]);
      await expect(status).toHaveText("in-sync, 0 to send");
    }

    await alice.send("Hi Bob");
    const secondDevice = await openWindow(browser, bobAt);
    const bobs = [bob, secondDevice];
    for (const { unread } of bobs) await expect(unread).toHaveText("1 unread");
    await secondDevice.page.getByRole("button", { name: "Mark as read" }).click();
    for (const { unread } of bobs) await expect(unread).toHaveText("0 unread");

    await followUpTo("kill");
    await expect(alice.status).toHaveText("offline, 0 to send");
    await alice.send("Are you there?");
    await expect(alice.status).toHaveText("offline, 1 to send");
    await alice.page.reload();
    const all = ["bob: Welcome!", "alice: Hi Bob", "alice: Are you there?"];
    await expect(alice.messages).toHaveText([all[0], all[1], `${all[2]} (sending)`]);
    await followUpTo("syncfeed-server");
    for (const { messages } of [alice, ...bobs]) await expect(messages).toHaveText(all);

    await followUpTo('psql -qc "DELETE');
    for (const { messages } of bobs) await expect(messages).toHaveCount(0);
    await followUpTo('psql -qc "INSERT');
    for (const { messages, unread } of bobs) {
      await expect(messages).toHaveText(all);
      await expect(unread).toHaveText("2 unread");
    }

    await bob.page.goto(bobAt.slice(0, -2));
    await expect(bob.status).toContainText("token");

    await followUpTo("exit");
    expect([steps, await shell.exited, existsSync(cluster)]).toEqual([[], [0, null], false]);
    const isServing = (port) => fetch(`http://127.0.0.1:${port}`).then(Boolean, () => false);
    for (const port of [pagePort, serverPort]) await expect.poll(() => isServing(port)).toBe(false);
  } finally {
    shell.kill();
  }
});
