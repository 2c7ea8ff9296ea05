// Headless Chromium, and a site whose page has the client as `syncfeed`. The site's origin is not the server's.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { chromium } from "playwright-core";

export const PACKAGE = fileURLToPath(new URL("../..", import.meta.url));

export async function bundle(contents, options = {}) {
  const stdin = { contents, resolveDir: PACKAGE };
  return (await build({ stdin, bundle: true, format: "esm", write: false, ...options })).outputFiles[0].text;
}

/** A profile in this folder keeps IndexedDB on the disk, which a private window does not. */
export function launch(profile) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return profile ? chromium.launchPersistentContext(profile, { executablePath }) : chromium.launch({ executablePath });
}

export async function startSite(t) {
  const script = await bundle('export * from "pg-syncfeed"', { format: "iife", globalName: "syncfeed" });
  const server = createServer((request, response) => {
    if (request.url === "/syncfeed.js") return response.setHeader("Content-Type", "text/javascript").end(script);
    response.setHeader("Content-Type", "text/html").end('<!doctype html><script src="/syncfeed.js"></script>');
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
