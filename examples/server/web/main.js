// Opens a client for each device. They share the server and nothing else.

/** @import {Device} from "./tables.js" */
import { showBooks } from "./books.js";
import { showChannels } from "./channels.js";
import { find, ignoreSecondClicks, instantiate } from "./dom.js";
import { showNotices } from "./notices.js";
import { showStatus } from "./status.js";
import { indexedDbStore, openClient, serverTransport } from "./syncfeed.js";
import { showThreads } from "./threads.js";

/** @param {string} token @returns {string} */
function userOf(token) {
  const claims = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
  return JSON.parse(new TextDecoder().decode(Uint8Array.from(claims, (byte) => byte.charCodeAt(0)))).sub;
}

/** @param {string} token @param {string} kind */
async function addDevice(token, kind) {
  const user = userOf(token);
  const element = instantiate("device");
  element.ariaLabel = find(element, "h2").textContent = `${user[0].toUpperCase()}${user.slice(1)}'s ${kind}`;
  /** @type {Device["client"]} */
  const client = await openClient({
    user,
    // Each run of the demo has a new database, to which the last one's edits do not belong.
    store: indexedDbStore(`demo ${given.get("run")} ${user} ${kind}`),
    transport: serverTransport({ url: new URL(".", location.href), token }),
    reads: { contacts: { peer: "peer", unreadFlag: "marked_unread" } },
    backoff: { first: 500, longest: 3000 },
  });
  for (const show of [showStatus, showNotices, showBooks, showThreads, showChannels]) show({ client, user, element });
  find(document, "main").append(element);
}

/** @param {string} problem */
function explain(problem) {
  Object.assign(find(document, "#lead"), { role: "alert", textContent: problem });
}

// In the fragment, which a browser sends to no server and so to no log.
const given = new URLSearchParams(location.hash.slice(1));
const [first, ...others] = given.getAll("token");
addEventListener("hashchange", () => location.reload());
addEventListener("unhandledrejection", ({ reason }) =>
  explain(`That was not saved (${reason.message}). Check that this site may store data, and reload.`),
);
ignoreSecondClicks();

if (first && [first, ...others].every((token) => token.split(".").length === 3)) {
  await addDevice(first, "phone");
  await addDevice(first, "laptop");
  for (const token of others) await addDevice(token, "phone");
} else {
  explain("This address has no token, or only a part of one. Open the whole address that “make demo-web” printed.");
}
