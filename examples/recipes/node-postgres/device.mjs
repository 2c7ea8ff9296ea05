// A pg_syncfeed client for node-postgres that keeps a user's rows in memory.

/** @typedef {Record<string, unknown>} Row */
/** @typedef {{table: string, op: string, key: Row | null, data?: Row | null}} Change */

export class Device {
  /** @type {string | null} */
  cursor = null;
  /** @type {Map<string, Map<string, Row>>} */
  tables = new Map();

  /**
   * @param {import("pg").Client | import("pg").Pool} db
   * @param {string} user
   */
  constructor(db, user, pageSize = 1000) {
    this.db = db;
    this.user = user;
    this.pageSize = pageSize;
  }

  /** Brings `tables` up to date. Let one call finish before the next starts. */
  async pull() {
    for (let pageSize = this.pageSize; ; pageSize = Math.min(pageSize * 2, 100_000)) {
      const { rows } = await this.db.query("SELECT sync_pull($1, $2, $3) AS page", [this.user, this.cursor, pageSize]);
      const { changes, cursor, has_more } = rows[0].page;
      // On disk, a page's changes and its cursor belong in one transaction.
      for (const change of changes) this.#apply(change);
      this.cursor = cursor;
      if (!has_more) return;
    }
  }

  /**
   * Writes all the changes or none, and returns the outcome of each.
   * @param {Change[]} changes
   * @returns {Promise<string[]>}
   */
  async push(changes) {
    // node-postgres would send an array as a Postgres array, not as JSON.
    const { rows } = await this.db.query("SELECT outcome FROM sync_push($1, $2)", [this.user, JSON.stringify(changes)]);
    return rows.map((row) => row.outcome);
  }

  /**
   * Returns whether the watermark advanced.
   * @param {string} peer
   * @param {bigint} rowId
   * @returns {Promise<boolean>}
   */
  async markRead(peer, rowId) {
    const { rows } = await this.db.query("SELECT advanced FROM mark_peer_read($1, $2, $3)", [this.user, peer, rowId]);
    return rows[0].advanced;
  }

  /** @param {Change} change */
  #apply({ table, op, key, data }) {
    if (op === "reset") this.tables.set(table, new Map());
    else if (op === "upsert" && data) this.tables.get(table)?.set(JSON.stringify(key), data);
    else if (op === "delete") this.tables.get(table)?.delete(JSON.stringify(key));
  }
}
