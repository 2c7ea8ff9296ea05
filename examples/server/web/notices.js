// Tells the user of edits that did not go as she made them: who won, and what she can do.

/**
 * @import {Notice, Row} from "./syncfeed.js"
 * @import {Device} from "./tables.js"
 */
import { now } from "./books.js";
import { drawList, find, setButton } from "./dom.js";

/** The one field that an edit of a book sets, and its clock. @param {Notice} notice */
function contested({ edit }) {
  const isPage = edit.op === "update" && edit.data?.page !== undefined;
  return isPage ? { field: "page", clock: "updated_at" } : { field: "status", clock: "status_at" };
}

/** @param {Notice} notice @returns {string} */
function describe(notice) {
  const { outcome, edit, mine, theirs, error } = notice;
  if (outcome === "rejected" && edit.table === "posts") {
    return `“${mine?.body}” was not posted (${error?.message}). Join the channel, and post it again.`;
  }
  if (outcome === "rejected")
    return `The server refused a change to ${edit.table} (${error?.message}). Check it, and try again.`;
  if (!theirs)
    return `The other device won: it deleted “${mine?.title ?? "the book"}”. Add the book again if you want it.`;

  const { field } = contested(notice);
  /** @param {Row | null} book */
  const state = (book) => (field === "page" ? `at page ${book?.page}` : `“${book?.status}”`);
  const reason = outcome === "conflict" ? "reached the server first" : "was made later";
  if (mine?.[field] === theirs[field])
    return `The other device was first to put “${theirs.title}” ${field === "page" ? "" : "down as "}${state(theirs)}.`;
  return `The other device won, as its edit ${reason}: “${theirs.title}” is ${state(theirs)}, not ${state(mine)}.`;
}

/** @param {Device} device */
export function showNotices({ client, element }) {
  find(element, "[role=log]").ariaLabel = "Conflicts and refusals";
  client.subscribeNotices((notices) =>
    drawList(find(element, ".notices"), "notice", notices, ({ id }) => String(id), drawNotice),
  );

  /** @param {HTMLElement} item @param {Notice} notice */
  function drawNotice(item, notice) {
    const { outcome, mine, theirs } = notice;
    const { field, clock } = contested(notice);
    function dismiss() {
      find(element, ".books-heading").focus({ preventScroll: true });
      return client.dismiss(notice);
    }
    find(item, "p").textContent = describe(notice);
    setButton(item, ".dismiss", "Dismiss this notice", dismiss);
    const insist = setButton(item, ".insist", `Use mine for ${mine?.title}`, async () => {
      await client.update("books", { id: String(theirs?.id) }, { [field]: mine?.[field], [clock]: now() });
      await dismiss();
    });
    insist.hidden = outcome === "rejected" || !theirs || mine?.[field] === theirs[field];
  }
}
