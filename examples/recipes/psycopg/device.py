"""A pg_syncfeed client for psycopg 3 that keeps a user's rows in memory."""

import json
from typing import Any

from psycopg import Connection
from psycopg.types.json import Json

Row = dict[str, Any]


class Device:
    def __init__(self, db: Connection, user: str, page_size: int = 1000) -> None:
        self.db = db
        self.user = user
        self.page_size = page_size
        self.cursor: str | None = None
        self.tables: dict[str, dict[str, Row]] = {}

    def pull(self) -> None:
        """Brings `tables` up to date."""
        page_size = self.page_size
        while True:
            [(page,)] = self.db.execute("SELECT sync_pull(%s, %s, %s)", (self.user, self.cursor, page_size))
            # On disk, a page's changes and its cursor belong in one transaction.
            for change in page["changes"]:
                self._apply(change)
            self.cursor = page["cursor"]
            if not page["has_more"]:
                return
            page_size = min(page_size * 2, 100_000)

    def push(self, changes: list[Row]) -> list[str]:
        """Writes all the changes or none, and returns the outcome of each."""
        results = self.db.execute("SELECT outcome FROM sync_push(%s, %s)", (self.user, Json(changes)))
        return [outcome for (outcome,) in results]

    def mark_read(self, peer: str, row_id: int) -> bool:
        """Returns whether the watermark advanced."""
        [(advanced,)] = self.db.execute("SELECT advanced FROM mark_peer_read(%s, %s, %s)", (self.user, peer, row_id))
        return bool(advanced)

    def _apply(self, change: Row) -> None:
        key = json.dumps(change.get("key"), sort_keys=True)
        match change["op"]:
            case "reset":
                self.tables[change["table"]] = {}
            case "upsert":
                self.tables[change["table"]][key] = change["data"]
            case "delete":
                self.tables[change["table"]].pop(key, None)
