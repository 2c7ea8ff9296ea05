// Brings the mirror up to date. Each page is stored in one transaction with its cursor.

import { type Problem, problemOf } from "../error.js";
import { applyChanges, dropTable } from "../local/mirror.js";
import { retire } from "../local/queue.js";
import type { Ledger } from "../local/records.js";
import type { State } from "../local/state.js";
import type { Page } from "../protocol.js";
import { type Link, malformed, request } from "./link.js";

const LARGEST_PAGE = 100_000;

type OnProgress = (received: number) => void;

/** `onProgress` hears how many changes have come, while more are to come. */
export async function pull(link: Link, firstPageSize: number, onProgress: OnProgress): Promise<void> {
  let hasEnded = false;
  while (!hasEnded) hasEnded = await pullFromStoredCursor(link, firstPageSize, onProgress);
}

/** False if another tab has stored a page meanwhile, as it can while the lead changes hands. */
async function pullFromStoredCursor(link: Link, size: number, onProgress: OnProgress): Promise<boolean> {
  const start = await link.records.read(({ state }) => state);
  let askedAt = Date.now();
  let { page, isFromScratch } = await firstPage(link, start, size);
  if (!isFromScratch && hasNoEffect(page, start)) return true;

  let [cursor, received] = [start.cursor, 0];
  for (;;) {
    // A client whose pages do not grow may never catch up with rows that keep changing.
    const hasTimeToSpare = Date.now() - askedAt < link.timeout / 4;
    if (hasTimeToSpare) size = Math.min(size * 2, LARGEST_PAGE);
    askedAt = Date.now();
    // The next page is on its way while this one is stored.
    const next = page.has_more ? fetchPage(link, start, page.cursor, size) : undefined;
    next?.catch(() => {});
    const isStored = await link.records.write(async (ledger) => {
      if (ledger.state.cursor !== cursor || ledger.state.pullsEnded !== start.pullsEnded) return false;
      if (isFromScratch) await forgetMirror(ledger);
      await storePage(ledger, page, start);
      return true;
    });
    if (!isStored || !next) return isStored;
    onProgress((received += page.changes.length));
    [cursor, isFromScratch, page] = [page.cursor, false, await next];
  }
}

async function firstPage(link: Link, start: State, size: number): Promise<{ page: Page; isFromScratch: boolean }> {
  // The feed would take it that the device still has such a table's rows.
  const wantsDroppedTable = start.dropped.some((table) => isSelected(table, start));
  if (!wantsDroppedTable) {
    try {
      return { page: await fetchPage(link, start, start.cursor, size), isFromScratch: false };
    } catch (error) {
      if (!isBadCursor(problemOf(error))) throw error;
    }
  }
  return { page: await fetchPage(link, start, null, size), isFromScratch: true };
}

/** It is damaged, or of another feed. One that "belongs to another user" tells of a wrong token, and stays an error. */
function isBadCursor({ code, message }: Problem): boolean {
  return code === "22023" && message.startsWith("the cursor is");
}

async function fetchPage(link: Link, { selection }: State, cursor: string | null, page_size: number): Promise<Page> {
  const page = await request(link, (call) =>
    link.transport.fetch({ ...selection, cursor, page_size, ops: ["retain"] }, call),
  );
  if (!Array.isArray(page?.changes) || typeof page.cursor !== "string") throw malformed("a page of the feed");
  return page;
}

/** Most polls find nothing, and should not write to the disk. */
function hasNoEffect(page: Page, state: State): boolean {
  const isAtRest = !state.isMidPull && state.edits.retired === state.edits.answered;
  const hasOnlySelectedTables = state.tables.every(({ name }) => isSelected(name, state));
  return isAtRest && hasOnlySelectedTables && page.cursor === state.cursor && !page.has_more;
}

function isSelected(table: string, { selection }: State): boolean {
  return selection.tables?.includes(table) ?? true;
}

async function storePage(ledger: Ledger, page: Page, start: State): Promise<void> {
  const { state } = ledger;
  const isNewCursor = page.cursor !== state.cursor;
  await applyChanges(ledger, page.changes);
  state.cursor = page.cursor;
  state.isMidPull = page.has_more;
  if (isNewCursor) state.dropped = [];
  if (page.has_more) return;

  state.pullsEnded += 1;
  for (const { name } of state.tables.filter(({ name }) => !isSelected(name, start))) {
    await dropTable(ledger, name);
    if (!isNewCursor) state.dropped.push(name);
  }
  // Only these edits were committed before the snapshot that the mirror now equals.
  await retire(ledger, start.edits.answered);
}

async function forgetMirror(ledger: Ledger): Promise<void> {
  for (const { name } of ledger.state.tables) await dropTable(ledger, name);
  ledger.state.cursor = null;
}
