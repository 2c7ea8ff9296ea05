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

/** Several edits of one field lose together, and only the last is worth telling of. @param {Notice} notice */
function subjectOf(notice) {
  return notice.outcome === "rejected"
    ? String(notice.id)
    : `${notice.mine?.id} ${notice.theirs && contested(notice).field}`;
}

/** @param {Notice} notice @returns {string} */
function describe(notice) {
  const { outcome, table, mine, theirs, error } = notice;
  if (outcome === "rejected" && table === "posts" && error?.code === "42501") {
    return `“${mine?.body}” was not posted, because you are not in the channel. Join it, and post again.`;
  }
  if (outcome === "rejected")
    return `The server refused a change to ${table} (${error?.message}). Check it, and try again.`;
  if (!theirs)
    return `The other device won: it deleted “${mine?.title ?? "the book"}”. Add the book again if you want it.`;

  const { field } = contested(notice);
  /** @param {Row | null} book */
  const value = (book) => (field === "page" ? `page ${book?.page}` : `“${book?.status}”`);
  if (mine?.[field] === theirs[field])
    return `The other device was first to set “${theirs.title}” to ${value(theirs)}.`;
  return `The other device won: it set “${theirs.title}” to ${value(theirs)}, and this one to ${value(mine)}.`;
}

/** @param {Device} device */
export function showNotices({ client, element }) {
  /** @type {readonly Notice[]} */
  let notices = [];
  find(element, "[role=log]").ariaLabel = "Conflicts and refusals";
  client.subscribeNotices((all) => {
    notices = all;
    const lastOfEach = new Map(notices.map((notice) => [subjectOf(notice), notice]));
    drawList(find(element, ".notices"), "notice", [...lastOfEach.values()], subjectOf, drawNotice);
  });

  /** @param {Notice} shown */
  function dismiss(shown) {
    find(element, ".books-heading").focus({ preventScroll: true });
    const ofSubject = notices.filter((notice) => subjectOf(notice) === subjectOf(shown));
    return Promise.all(ofSubject.map((notice) => client.dismiss(notice)));
  }

  /** @param {HTMLElement} item @param {Notice} notice */
  function drawNotice(item, notice) {
    const { outcome, mine, theirs } = notice;
    const { field, clock } = contested(notice);
    find(item, "p").textContent = describe(notice);
    setButton(item, ".dismiss", "Dismiss this notice", () => dismiss(notice));
    const insist = setButton(item, ".insist", `Use mine for ${mine?.title}`, async () => {
      await client.update("books", { id: String(theirs?.id) }, { [field]: mine?.[field], [clock]: now() });
      await dismiss(notice);
    });
    insist.hidden = outcome === "rejected" || !theirs || mine?.[field] === theirs[field];
  }
}
