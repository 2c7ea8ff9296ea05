// What a user can do. Each edit is a request, and its effect on a row until the feed confirms it.

/**
 * @import {Row} from "./api.js"
 * @typedef {object} Edit
 * @property {string} label
 * @property {string} path
 * @property {object} body
 * @property {string} table
 * @property {(rows: Row[]) => Row[]} preview
 */

const now = () => new Date().toISOString();

/** @param {string} label @param {string} op @param {string} id @param {Row} data @param {Edit["preview"]} preview */
function pushBook(label, op, id, data, preview) {
  const changes = [{ table: "books", op, key: { id }, data }];
  return { label, path: "api/sync", body: { changes }, table: "books", preview };
}

/** @param {string} label @param {Row} book @param {Row} data @returns {Edit} */
function updateBook(label, book, data) {
  return pushBook(`${label} of ${book.title}`, "upsert", book.id, data, (rows) =>
    rows.map((row) => (row.id === book.id ? { ...row, ...data } : row)),
  );
}

/** @param {string} title @returns {Edit} */
export function addBook(title) {
  const id = crypto.randomUUID();
  const data = { title, page: 0, updated_at: now() };
  return pushBook(`new book ${title}`, "upsert", id, data, (rows) =>
    rows.some((row) => row.id === id) ? rows : [...rows, { id, ...data }],
  );
}

/** @param {Row} book @param {number} page */
export function setPage(book, page) {
  return updateBook("page", book, { page, updated_at: now() });
}

/** @param {Row} book @param {string} status */
export function setStatus(book, status) {
  return updateBook("status", book, { status, status_at: now() });
}

/** @param {Row} book @returns {Edit} */
export function deleteBook(book) {
  return pushBook(`deletion of ${book.title}`, "delete", book.id, { updated_at: now() }, (rows) =>
    rows.filter((row) => row.id !== book.id),
  );
}

/** @param {string} peer @param {number} rowId @returns {Edit} */
export function markRead(peer, rowId) {
  return {
    label: `read ${peer} up to ${rowId}`,
    path: "api/v1/contacts/read",
    body: { peer, rowId },
    table: "contacts",
    preview: (rows) =>
      rows.map((row) =>
        row.peer === peer && rowId >= row.last_read_row_id
          ? { ...row, last_read_row_id: rowId, marked_unread: false }
          : row,
      ),
  };
}

/** @param {string} peer @returns {Edit} */
export function markUnread(peer) {
  return {
    label: `${peer} marked unread`,
    path: "api/v1/contacts/unread",
    body: { peer },
    table: "contacts",
    preview: (rows) => rows.map((row) => (row.peer === peer ? { ...row, marked_unread: true } : row)),
  };
}
