-- One row.
CREATE TABLE _syncfeed_state (
    user_id TEXT NOT NULL,
    feed TEXT NOT NULL,
    cursor TEXT
);

CREATE TABLE _syncfeed_tables (
    table_name TEXT PRIMARY KEY,
    sqlite_name TEXT NOT NULL
);

CREATE TABLE _syncfeed_columns (
    table_name TEXT NOT NULL,
    position INTEGER NOT NULL,
    column_name TEXT NOT NULL,
    sqlite_name TEXT NOT NULL,
    -- NULL if the source did not give it, or gave one that the column's values do not fit.
    postgres_type TEXT,
    key_position INTEGER,
    PRIMARY KEY (table_name, position)
);
