// A reading list, whose rows belong to one user.

/** @import {Book, Device} from "./tables.js" */
import { drawList, find, onText, setButton } from "./dom.js";

/** The clock of a merge rule. */
export const now = () => new Date().toISOString();

/** @param {Device} device */
export function showBooks({ client, element }) {
  onText(find(element, ".add-book"), (title) =>
    client.insert("books", { id: crypto.randomUUID(), title, page: 0, updated_at: now() }),
  );
  client.subscribe("books", (books) => {
    const sorted = books.toSorted(
      (one, other) => one.title.localeCompare(other.title) || one.id.localeCompare(other.id),
    );
    drawList(find(element, ".books"), "book", sorted, ({ id }) => id, drawBook);
  });

  /** @param {HTMLElement} item @param {Book} book */
  function drawBook(item, { id, title, page, status }) {
    find(item, ".title").textContent = title;
    find(item, ".page").textContent = `page ${page}`;
    // With `expect`, a page that another device has changed meanwhile is not overwritten unseen.
    setButton(item, ".read-on", `+10 pages in ${title}`, () =>
      client.update("books", { id }, { page: page + 10, updated_at: now() }, { expect: { page } }),
    );
    // With no clock, a delete wins over every edit.
    setButton(item, ".delete", `Delete ${title}`, () => {
      find(element, ".books-heading").focus({ preventScroll: true });
      return client.delete("books", { id });
    });

    /** @type {HTMLInputElement} */
    const finished = find(item, "input");
    finished.ariaLabel = `Finished ${title}`;
    finished.checked = status === "finished";
    finished.onchange = () =>
      client.update("books", { id }, { status: finished.checked ? "finished" : "reading", status_at: now() });
  }
}
