-- The private tables. The library reads and appends to them by column position.

\echo Use "CREATE EXTENSION pg_syncfeed" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_table_access_method = heap;
-- The application's event triggers may rely on a search_path that this script does not have.
SELECT set_config('syncfeed_call.replication_role', current_setting('session_replication_role'), true);
SET LOCAL session_replication_role = replica;

DO $$
BEGIN
    IF getdatabaseencoding() <> 'UTF8' THEN
        RAISE feature_not_supported USING
            MESSAGE = 'pg_syncfeed needs a UTF8 database',
            DETAIL = format('This database is %s.', getdatabaseencoding()),
            HINT = 'Create the database with ENCODING ''UTF8''.';
    END IF;
END $$;

CREATE SCHEMA syncfeed;
COMMENT ON SCHEMA syncfeed IS 'private to pg_syncfeed';
-- The procedures run with their caller's rights, and call functions in here.
GRANT USAGE ON SCHEMA syncfeed TO PUBLIC;

-- IMMUTABLE only so that a generated column can use it. Such a column is not dumped, so a restore
-- finds each table anew, and one that was left out of the dump fails nothing.
CREATE FUNCTION syncfeed.table_oid(schema_name name, table_name name) RETURNS oid
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_regclass(format('%I.%I', schema_name, table_name));
END $$;

CREATE TABLE syncfeed.tracked (
    schema_name name,
    table_name name,
    config jsonb NOT NULL,
    relid oid GENERATED ALWAYS AS (syncfeed.table_oid(schema_name, table_name)) STORED UNIQUE,
    PRIMARY KEY (schema_name, table_name)
);

-- At most one row.
CREATE TABLE syncfeed.identity (
    schema_name name,
    function_name name,
    PRIMARY KEY (schema_name, function_name)
);

-- The last push of each device that numbers its pushes. src/history/devices.rs explains it.
CREATE TABLE syncfeed.devices (
    feed text COLLATE "C",
    user_id text COLLATE "C",
    device text COLLATE "C",
    sequence bigint NOT NULL,     -- -1 during its first push
    fingerprint bigint NOT NULL,  -- of the changes
    pushed_at timestamptz NOT NULL,
    answers text,                 -- those other than "applied" with the pushed key, as JSON
    PRIMARY KEY (feed, user_id, device)
) WITH (fillfactor = 80);

-- Only these are dumped. The rest means nothing in another cluster.
SELECT pg_extension_config_dump('syncfeed.tracked', '');
SELECT pg_extension_config_dump('syncfeed.identity', '');
SELECT pg_extension_config_dump('syncfeed.devices', '');

CREATE TABLE syncfeed.instance (
    id bigint PRIMARY KEY DEFAULT hashtextextended(gen_random_uuid()::text, 0),
    secret bytea NOT NULL DEFAULT sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())),
    pruned_at timestamptz
);
INSERT INTO syncfeed.instance DEFAULT VALUES;

-- Tombstones, reset records and prune marks. A unique index would make writers wait.
CREATE TABLE syncfeed.history (
    owner_hash bigint NOT NULL,  -- equal for owners that compare equal; 0 for every user
    version bigint NOT NULL,
    sequence bigint NOT NULL,    -- among the transaction's tracked writes
    written_at timestamptz NOT NULL,
    relid oid NOT NULL,
    is_reset boolean NOT NULL,
    cause text,                  -- of a reset: form, rows or pruned
    owner text,
    key text                     -- a JSON array of each key column's text
);
CREATE INDEX ON syncfeed.history (relid, owner_hash, is_reset, version, sequence);
-- A publication of all tables refuses deletes from a table that has none.
ALTER TABLE syncfeed.history REPLICA IDENTITY FULL;

CREATE TABLE syncfeed.progress (
    relid oid PRIMARY KEY,
    phase text NOT NULL,
    rows_done bigint,
    rows_total bigint,
    seconds_left int
);

-- Names under which devices knew a table that has since been renamed or dropped, and how it was set up.
CREATE TABLE syncfeed.former_names (
    schema_name name,
    table_name name,
    config jsonb NOT NULL,
    PRIMARY KEY (schema_name, table_name)
);

-- src/history/runs.rs explains these two. The library appends to them without any index entry.
CREATE TABLE syncfeed.runs (
    number bigint NOT NULL,
    id bigint NOT NULL,
    timeline bigint NOT NULL,
    recorded_at bigint NOT NULL,       -- WAL positions
    previous_ended_at bigint NOT NULL
);
CREATE UNLOGGED TABLE syncfeed.runs_since_recovery (id bigint NOT NULL);

-- The library calls the next three as the extension's owner.

CREATE FUNCTION syncfeed.store(tbl oid, new_config jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Unlike a query on pg_class, this answers for the present under any snapshot.
    names name[] := object_names FROM pg_identify_object_as_address('pg_class'::regclass, tbl, 0);
BEGIN
    INSERT INTO syncfeed.former_names
    SELECT schema_name, table_name, config FROM syncfeed.tracked WHERE relid = tbl AND (schema_name, table_name) <> (names[1], names[2])
    ON CONFLICT DO NOTHING;
    DELETE FROM syncfeed.former_names WHERE (schema_name, table_name) = (names[1], names[2]);
    DELETE FROM syncfeed.tracked WHERE relid = tbl OR (schema_name, table_name) = (names[1], names[2]);
    INSERT INTO syncfeed.tracked SELECT names[1], names[2], new_config WHERE names IS NOT NULL;
END $$;

CREATE FUNCTION syncfeed.unstore(tbl oid) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE syncfeed.tracked AS threads SET config = threads.config - 'unread'
    FROM syncfeed.tracked AS gone
    WHERE gone.relid = tbl
      AND threads.config #> '{unread,messages}' = jsonb_build_object('schema', gone.schema_name, 'name', gone.table_name);
    -- A table that was dropped leaves its name behind. One that is untracked takes its name along.
    INSERT INTO syncfeed.former_names
    SELECT schema_name, table_name, config FROM syncfeed.tracked WHERE relid = tbl AND pg_table_is_visible(tbl) IS NULL
    ON CONFLICT DO NOTHING;
    DELETE FROM syncfeed.former_names WHERE syncfeed.table_oid(schema_name, table_name) = tbl;
    DELETE FROM syncfeed.tracked WHERE relid = tbl OR relid IS NULL;
    DELETE FROM syncfeed.progress WHERE relid = tbl;
$$;

CREATE FUNCTION syncfeed.store_progress(tbl oid, new_progress jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM syncfeed.progress WHERE relid = tbl;
    INSERT INTO syncfeed.progress
    SELECT tbl, * FROM jsonb_to_record(nullif(new_progress, 'null')) AS given (phase text, rows_done bigint, rows_total bigint, seconds_left int)
    WHERE phase IS NOT NULL;
$$;
