// Draws a device. Rows reach the page only as text, never as markup.

/**
 * @import {Row} from "./api.js"
 * @import {Device} from "./device.js"
 */
import { addBook, deleteBook, markRead, markUnread, setPage, setStatus } from "./edits.js";

/**
 * @template {HTMLElement} [Found=HTMLElement]
 * @param {ParentNode} parent @param {string} selector @returns {Found}
 */
export function find(parent, selector) {
  return /** @type {Found} */ (parent.querySelector(selector));
}

/** @param {string} id */
function instantiate(id) {
  /** @type {HTMLTemplateElement} */
  const template = find(document, `#${id}`);
  return document.importNode(find(template.content, "*"), true);
}

/**
 * Keeps one element for each row. Replacing them would lose the focus, and any click under way.
 * @param {HTMLElement} list @param {string} template @param {Map<string, Row>} rows
 * @param {(item: HTMLElement, row: Row) => void} draw
 */
function drawList(list, template, rows, draw) {
  const items = new Map([...list.querySelectorAll("li")].map((item) => [item.dataset.key ?? "", item]));
  for (const [key, item] of items) if (!rows.has(key)) item.remove();
  [...rows].forEach(([key, row], index) => {
    const item = items.get(key) ?? instantiate(template);
    item.dataset.key = key;
    if (list.children[index] !== item) list.insertBefore(item, list.children[index] ?? null);
    draw(item, row);
  });
}

/** @param {Row[]} rows @param {string} key @param {string} order @returns {Map<string, Row>} */
function sortedByKey(rows, key, order) {
  return new Map(rows.sort((a, b) => a[order].localeCompare(b[order])).map((row) => [row[key], row]));
}

export class DeviceView {
  element = instantiate("device");
  #device;
  #openPeer = "";

  /** @param {string} name @param {Device} device */
  constructor(name, device) {
    this.#device = device;
    this.element.ariaLabel = find(this.element, "h2").textContent = name;
    /** @type {HTMLInputElement} */
    const online = find(this.element, "[role=switch]");
    online.onchange = () => device.setOnline(online.checked);
    /** @type {HTMLInputElement} */
    const title = find(this.element, "form input");
    find(this.element, "form").onsubmit = (event) => {
      event.preventDefault();
      device.edit(addBook(title.value));
      title.value = "";
    };
    device.addEventListener("change", () => this.#draw());
  }

  #draw() {
    const device = this.#device;
    const state = device.online ? device.problem : "offline";
    const waiting = device.outbox.length > 0 && `${device.outbox.length} to send`;
    find(this.element, "[role=status]").textContent = [state, waiting].filter(Boolean).join(", ") || "in sync";
    find(this.element, "[role=log]").textContent = device.log.join("\n");
    this.element.classList.toggle("offline", state !== "");

    const books = sortedByKey(device.rows("books"), "id", "title");
    drawList(find(this.element, ".books"), "book", books, (item, book) => this.#drawBook(item, book));
    const contacts = sortedByKey(device.rows("contacts"), "peer", "name");
    drawList(find(this.element, ".threads"), "thread", contacts, (item, contact) => this.#drawThread(item, contact));
  }

  /** @param {HTMLElement} item @param {Row} book */
  #drawBook(item, book) {
    find(item, ".title").textContent = book.title;
    find(item, ".page").textContent = `page ${book.page}`;
    find(item, ".read-on").onclick = () => this.#device.edit(setPage(book, book.page + 10));
    find(item, ".delete").onclick = () => this.#device.edit(deleteBook(book));
    /** @type {HTMLInputElement} */
    const finished = find(item, "input");
    finished.checked = book.status === "finished";
    finished.onchange = () => this.#device.edit(setStatus(book, finished.checked ? "finished" : "reading"));
  }

  /** @param {HTMLElement} item @param {Row} contact */
  #drawThread(item, { peer, name, last_read_row_id, marked_unread }) {
    const messages = this.#device.rows("messages").filter((message) => message.peer === peer);
    messages.sort((a, b) => a.id - b.id);
    const unread = messages.filter((message) => message.inbound && message.id > last_read_row_id).length;
    const open = peer === this.#openPeer;

    find(item, ".badge").textContent = unread > 0 ? `${unread} unread` : marked_unread ? "unread" : "";
    find(item, ".messages").replaceChildren(...(open ? messages.map(bubble) : []));
    const title = find(item, ".title");
    title.textContent = name;
    title.ariaExpanded = String(open);
    title.onclick = () => {
      this.#openPeer = open ? "" : peer;
      if (!open) this.#device.edit(markRead(peer, messages.at(-1)?.id ?? 0));
      this.#draw();
    };
    find(item, ".mark-unread").onclick = () => {
      if (open) this.#openPeer = "";
      this.#device.edit(markUnread(peer));
    };
  }
}

/** @param {Row} message */
function bubble({ body, inbound }) {
  return Object.assign(document.createElement("p"), { textContent: body, className: inbound ? "" : "outbound" });
}
