// `scripts/demo-web` as a user starts it, with its rows put back before each test.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { test as base } from "@playwright/test";

export const inRepository = (path) => fileURLToPath(new URL(`../../../../${path}`, import.meta.url));

/** Resolves with what the script prints, once it is serving. */
export async function startDemo() {
  const script = spawn(inRepository("scripts/demo-web"), {
    env: { ...process.env, PORT: "0" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(script, "exit");
  let printed = "";
  for await (const line of createInterface(script.stdout)) {
    printed += `${line}\n`;
    if (!line.startsWith("Ctrl-C")) continue;
    const [, page, variables, psql] = /Open: +(.*)\nFor curl: +(.*)\nFor SQL: +(.*)\n/.exec(printed);
    const [program, ...connection] = psql.split(" ");
    return {
      page,
      variables,
      cluster: connection[1],
      psql: (...commands) =>
        execFileSync(program, [...connection, "-XAtq", "-v", "ON_ERROR_STOP=1", ...commands], {
          encoding: "utf8",
          stdio: "pipe",
        }).trim(),
      stop: () => script.kill() && exited,
    };
  }
  throw new Error(`demo-web ended early:\n${printed}`);
}

export const test = base.extend({
  running: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's dependencies from this pattern.
    async ({}, use) => {
      const demo = await startDemo();
      await use(demo);
      await demo.stop();
    },
    // The script may have to compile first.
    { scope: "worker", timeout: 0 },
  ],
  demo: async ({ running }, use) => {
    const seeds = ["seed", "seed-channels"].flatMap((name) => ["-f", inRepository(`examples/server/${name}.sql`)]);
    running.psql("-c", "TRUNCATE books, contacts, messages, channels, members, posts RESTART IDENTITY", ...seeds);
    await use(running);
  },
});
