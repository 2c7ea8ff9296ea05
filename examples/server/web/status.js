// A device's status line, and its Online switch.

/**
 * @import {Status} from "./syncfeed.js"
 * @import {Device} from "./tables.js"
 */
import { find } from "./dom.js";

/** @param {Status} status @returns {string} */
function describe({ state, unsent, received, error }) {
  const waiting = unsent > 0 ? `, ${unsent} to send` : "";
  switch (state) {
    case "in-sync":
      return "in sync";
    case "syncing":
      return `syncing${waiting}${received > 0 ? `, ${received} received` : ""}`;
    case "paused":
      return `offline${waiting}`;
    case "offline":
      return `no connection${waiting}. Check the network, and that the server is running; this device keeps trying.`;
    case "failing":
      return error?.status === 401
        ? `not signed in${waiting}. The token is wrong or has expired: open the address that “make demo-web” printed last.`
        : `failing${waiting}: ${error?.message}. ${error?.hint ?? "The server's terminal may say more."}`;
    default:
      return "stopped. Reload the page.";
  }
}

/** @param {Device} device */
export function showStatus({ client, element }) {
  /** @type {HTMLInputElement} */
  const online = find(element, "[role=switch]");
  online.onchange = () => (online.checked ? client.resume() : client.pause());
  client.subscribeStatus((status) => {
    const wasPaused = element.dataset.state === "paused";
    // Only at a change, or a click would be undone until the store has taken it.
    if (wasPaused !== (status.state === "paused")) online.checked = wasPaused;
    element.dataset.state = status.state;
    find(element, "[role=status]").textContent = describe(status);
  });
}
