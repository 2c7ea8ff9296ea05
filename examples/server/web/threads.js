// An inbox, whose read state follows its user from device to device.

/** @import {Contact, Device, Tables} from "./tables.js" */
import { bubble, drawList, find, setButton } from "./dom.js";

/** @param {Device} device */
export function showThreads({ client, element }) {
  /** @type {Contact[]} */
  let contacts = [];
  /** @type {Tables["messages"][]} */
  let messages = [];
  let openPeer = "";

  client.subscribe("contacts", (rows) => {
    contacts = rows.toSorted((one, other) => one.name.localeCompare(other.name));
    draw();
  });
  client.subscribe("messages", (rows) => {
    messages = rows.toSorted((one, other) => one.id - other.id);
    draw();
  });

  function draw() {
    drawList(find(element, ".threads"), "thread", contacts, ({ peer }) => peer, drawThread);
  }

  /** @param {HTMLElement} item @param {Contact} contact */
  function drawThread(item, { peer, name, last_read_row_id, marked_unread }) {
    const thread = messages.filter((message) => message.peer === peer);
    const unread = thread.filter(({ inbound, id }) => inbound && id > last_read_row_id).length;
    const isOpen = peer === openPeer;

    find(item, ".badge").textContent = unread > 0 ? `${unread} unread` : marked_unread ? "unread" : "";
    find(item, ".messages").replaceChildren(
      ...(isOpen ? thread.map(({ body, inbound }) => bubble(body, !inbound)) : []),
    );
    const title = setButton(item, ".title", name, async () => {
      openPeer = isOpen ? "" : peer;
      draw();
      if (!isOpen) await client.markRead("contacts", peer, thread.at(-1)?.id ?? 0);
    });
    Object.assign(title, { textContent: name, ariaExpanded: String(isOpen) });
    setButton(item, ".mark-unread", `Mark unread: ${name}`, () => {
      if (isOpen) openPeer = "";
      return client.markUnread("contacts", peer);
    });
  }
}
