import { bigint, index, integer, pgTable, serial, text } from "drizzle-orm/pg-core";

const syncVersion = () => bigint("sync_version", { mode: "number" }).notNull().default(0);

export const shelves = pgTable(
  "shelves",
  {
    id: serial().primaryKey(),
    userId: text("user_id").notNull(),
    syncVersion: syncVersion(),
  },
  (table) => [index("shelves_sync_idx").on(table.userId, table.syncVersion, table.id)],
);

export const books = pgTable(
  "books",
  {
    id: serial().primaryKey(),
    shelfId: integer("shelf_id").references(() => shelves.id),
    title: text().notNull(),
    // The extension copies this from the book's shelf.
    userId: text("user_id"),
    syncVersion: syncVersion(),
  },
  (table) => [
    index("books_sync_idx").on(table.userId, table.syncVersion, table.id),
    index("books_sync_parent_idx").on(table.shelfId),
  ],
);
