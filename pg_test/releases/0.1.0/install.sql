-- The private tables. The library reads and appends to them by column position.

\echo Use "CREATE EXTENSION pg_syncfeed" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_table_access_method = heap;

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

-- Only the configuration is dumped. The rest means nothing in another cluster.
SELECT pg_extension_config_dump('syncfeed.tracked', '');
SELECT pg_extension_config_dump('syncfeed.identity', '');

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

-- The library calls the next three as the extension's owner.

CREATE FUNCTION syncfeed.store(tbl oid, new_config jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Unlike a query on pg_class, this answers for the present under any snapshot.
    names name[] := object_names FROM pg_identify_object_as_address('pg_class'::regclass, tbl, 0);
BEGIN
    DELETE FROM syncfeed.tracked WHERE relid = tbl OR (schema_name, table_name) = (names[1], names[2]);
    INSERT INTO syncfeed.tracked SELECT names[1], names[2], new_config WHERE names IS NOT NULL;
END $$;

CREATE FUNCTION syncfeed.unstore(tbl oid) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE syncfeed.tracked AS threads SET config = threads.config - 'unread'
    FROM syncfeed.tracked AS gone
    WHERE gone.relid = tbl
      AND threads.config #> '{unread,messages}' = jsonb_build_object('schema', gone.schema_name, 'name', gone.table_name);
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
-- The library's private functions. src/lib.rs says where each one is.

CREATE FUNCTION syncfeed.stamp() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_stamp';
CREATE FUNCTION syncfeed.after_write() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_after_write';
CREATE FUNCTION syncfeed.truncated() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_truncated';
CREATE FUNCTION syncfeed.config_changed() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_config_changed';
CREATE FUNCTION syncfeed.skip_replicated() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_skip_replicated';
CREATE FUNCTION syncfeed.ddl_starts() RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_ddl_starts';
CREATE FUNCTION syncfeed.ddl_ends() RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_ddl_ends';

CREATE FUNCTION syncfeed.can_commit() RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_can_commit';
CREATE FUNCTION syncfeed.database_id() RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_database_id';

-- Each of these raises unless the caller owns the table.
CREATE FUNCTION syncfeed.config(tbl regclass) RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_config';
CREATE FUNCTION syncfeed.save(tbl regclass, patch jsonb) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_save';
CREATE FUNCTION syncfeed.forget(tbl regclass) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_forget';
CREATE FUNCTION syncfeed.try_claim(tbl regclass, online boolean) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_try_claim';
CREATE FUNCTION syncfeed.find_index(tbl regclass, columns text[]) RETURNS oid
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_find_index';
CREATE FUNCTION syncfeed.report_progress(tbl regclass, progress jsonb) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_report_progress';
CREATE PROCEDURE syncfeed.build_index(tbl regclass, leaf regclass, index_name text, columns text[])
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_build_index';
CREATE FUNCTION syncfeed.backfill(
    leaf regclass, sources text[], first_block bigint, end_block bigint, batch_size int, eighths int,
    OUT filled bigint, OUT next_block bigint, OUT first_skipped bigint, OUT last_skipped bigint,
    OUT block_count bigint, OUT file oid)
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_backfill';

CREATE FUNCTION syncfeed.release(tbl regclass) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_release';

DO $$
DECLARE
    private text;
BEGIN
    FOREACH private IN ARRAY '{tracked,identity,instance,history,progress}'::text[] LOOP
        EXECUTE format('CREATE TRIGGER skip_replicated BEFORE INSERT OR UPDATE OR DELETE ON syncfeed.%1$I
                            FOR EACH ROW EXECUTE FUNCTION syncfeed.skip_replicated();
                        ALTER TABLE syncfeed.%1$I ENABLE REPLICA TRIGGER skip_replicated', private);
    END LOOP;
    FOREACH private IN ARRAY '{tracked,identity,instance}'::text[] LOOP
        EXECUTE format('CREATE TRIGGER config_changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON syncfeed.%1$I
                            EXECUTE FUNCTION syncfeed.config_changed();
                        ALTER TABLE syncfeed.%1$I ENABLE ALWAYS TRIGGER config_changed', private);
    END LOOP;
END $$;
-- The functions that applications call.
--
-- Each takes its user, and its peer, as text, uuid or bigint. The text form has the documented
-- argument names. The others use other names, so that PostgREST finds exactly one signature.

DO $$
DECLARE
    definition record;
    signature text;
BEGIN
    FOR definition IN
        WITH kinds (type, suffix) AS (VALUES ('text', NULL), ('uuid', 'uuid'), ('bigint', 'number')),
        functions (name, symbol, arguments, result, comment) AS (VALUES
            ('sync_changes_since', 'changes_since',
             '<user>, cursor text = NULL, page_size int = 1000, tables regclass[] = NULL, feed text = ''default''',
             'RETURNS TABLE (table_name text, op text, key json, data json, next_cursor text, has_more boolean)',
             'a page of what changed for a user since a cursor, as rows'),
            ('sync_pull', 'pull',
             '<user>, cursor text = NULL, page_size int = 1000, tables regclass[] = NULL, feed text = ''default''',
             'RETURNS json',
             'a page of what changed for a user since a cursor, as one JSON document'),
            ('sync_cursor_from_time', 'cursor_from_time',
             '<user>, since timestamptz, tables regclass[] = NULL, feed text = ''default'', margin interval = ''5 minutes''',
             'RETURNS text',
             'a cursor for a client that has synced by timestamp up to a time'),
            ('sync_push', 'push',
             '<user>, changes json, feed text = ''default''',
             'RETURNS TABLE (table_name text, key json, outcome text, data json)',
             'writes a device''s changes, and answers each with the row that won'),
            ('mark_peer_read', 'mark_peer_read',
             '<user>, <peer>, row_id bigint, tbl regclass = NULL, OUT advanced boolean, OUT peer text, OUT last_read_row_id bigint',
             '',
             'advances a user''s read watermark for a peer, and never lowers it'),
            ('mark_peer_unread', 'mark_peer_unread',
             '<user>, <peer>, tbl regclass = NULL',
             'RETURNS boolean',
             'sets a peer''s unread flag, and leaves the watermark'),
            ('sync_rewind_read', 'rewind_read',
             '<user>, <peer>, row_id bigint, tbl regclass = NULL',
             'RETURNS bigint',
             'lowers a watermark that was set too high, and returns the value that it had'),
            ('sync_unread_counts', 'unread_counts',
             '<user>, tbl regclass = NULL',
             'RETURNS TABLE (peer text, last_read_row_id bigint, unread bigint)',
             'for each of a user''s peers, how many messages lie above the watermark'))
        SELECT DISTINCT name, symbol, result, comment,
               replace(replace(arguments, '<user>', format('user_%s %s', coalesce(users.suffix, 'id'), users.type)),
                       '<peer>', format('peer%s %s', '_' || peers.suffix, peers.type)) AS arguments
        FROM functions, kinds AS users, kinds AS peers
    LOOP
        signature := format('%s.%I(%s)', $schema$@extschema@$schema$, definition.name, definition.arguments);
        EXECUTE format('CREATE FUNCTION %s %s LANGUAGE c AS %L, %L',
                       signature, definition.result, 'MODULE_PATHNAME', 'syncfeed_' || definition.symbol);
        EXECUTE format('COMMENT ON FUNCTION %s IS %L', regexp_replace(signature, ' = [^,)]+', '', 'g'), definition.comment);
    END LOOP;
END $$;

CREATE FUNCTION @extschema@.sync_describe_cursor(cursor text) RETURNS json
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_describe_cursor';
COMMENT ON FUNCTION @extschema@.sync_describe_cursor IS 'what a cursor holds, and whether this database honours it';

-- For sync_cursor_from_time: the moment that lies a margin before another, as the library counts time.
CREATE FUNCTION syncfeed.microseconds_before(moment timestamptz, margin interval) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT (extract(epoch FROM moment - margin) * 1000000 - 946684800000000)::bigint WHERE isfinite(moment)
$$;
-- Questions to the catalogs, and checks of the procedures' arguments.

-- A table and its partitions at every level. Unlike pg_partition_tree, it takes no locks.
CREATE FUNCTION syncfeed.members(tbl oid) RETURNS SETOF pg_class
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE tree AS (
        SELECT oid, relkind FROM pg_class WHERE oid = tbl
        UNION ALL
        SELECT child.oid, child.relkind
        FROM tree JOIN pg_inherits ON inhparent = tree.oid AND tree.relkind = 'p'
        JOIN pg_class AS child ON child.oid = inhrelid)
    SELECT * FROM pg_class WHERE oid = ANY (ARRAY(SELECT oid FROM tree)) ORDER BY oid <> tbl, oid;
END $$;

CREATE FUNCTION syncfeed.leaves(tbl oid) RETURNS regclass[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT oid::regclass FROM syncfeed.members(tbl) WHERE relkind = 'r')
$$;

-- A table's name as clients know it.
CREATE FUNCTION syncfeed.label(tbl oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws('.', nullif(nspname, 'public'), relname)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = tbl
$$;

CREATE FUNCTION syncfeed.names(list jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT jsonb_array_elements_text(list)) WHERE jsonb_typeof(list) = 'array'
$$;

-- A column's type, under any domains.
CREATE FUNCTION syncfeed.column_type(tbl oid, column_name text) RETURNS regtype
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE types (oid, depth) AS (
        SELECT atttypid, 0 FROM pg_attribute WHERE attrelid = tbl AND attname = column_name
        UNION ALL
        SELECT typbasetype, depth + 1 FROM types JOIN pg_type USING (oid) WHERE typtype = 'd')
    SELECT oid FROM types ORDER BY depth DESC LIMIT 1
$$;

-- text, uuid or integer; NULL for a type that can be no owner.
CREATE FUNCTION syncfeed.id_kind(tbl oid, column_name text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN oid = 'uuid'::regtype THEN 'uuid'
                WHEN oid = ANY ('{int2,int4,int8}'::regtype[]) THEN 'integer'
                WHEN typcategory = 'S' THEN 'text' END
    FROM pg_type WHERE oid = syncfeed.column_type(tbl, column_name)
$$;

-- Raises if one of the arguments, given as an object, is NULL.
CREATE FUNCTION syncfeed.require_arguments(arguments jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing text := min(key) FROM jsonb_each(arguments) WHERE value = 'null';
BEGIN
    IF missing IS NOT NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('argument "%s" must not be null', missing), HINT = 'Pass a value for it.';
    END IF;
END $$;

CREATE FUNCTION syncfeed.refuse(problem text, hint text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = problem, HINT = hint;
END $$;

-- A name as it was typed, without the quotes that SQL would have needed.
CREATE FUNCTION syncfeed.unquoted(typed text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(replace(substring(trim(typed) FROM '^"(.+)"$'), '""', '"'), trim(typed))
$$;

-- The column that a typed name means: the one spelled so, or else the only one that is, but for
-- quotes and letter case.
CREATE FUNCTION syncfeed.find_column(tbl regclass, typed text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT min(attname::text)
    FROM pg_attribute,
         LATERAL (SELECT CASE WHEN attname = typed THEN 1
                              WHEN attname = syncfeed.unquoted(typed) THEN 2
                              WHEN lower(attname) = lower(syncfeed.unquoted(typed)) THEN 3 END) AS match (distance)
    WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped AND distance IS NOT NULL
    GROUP BY distance HAVING count(*) = 1 ORDER BY distance LIMIT 1
$$;

-- The same for a column that must exist; NULL for NULL. `types` lists those allowed, if not all are.
CREATE FUNCTION syncfeed.require_column(tbl regclass, typed text, types regtype[] = NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_name text := syncfeed.find_column(tbl, typed);
BEGIN
    IF typed IS NOT NULL AND found_name IS NULL THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of table "%s" does not exist', typed, syncfeed.label(tbl)),
            HINT = format('Its columns are: %s.', (SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute
                                                   WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped));
    ELSIF syncfeed.column_type(tbl, found_name) <> ALL (types) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of table "%s" is of type %s',
                             found_name, syncfeed.label(tbl), syncfeed.column_type(tbl, found_name)),
            HINT = format('Name a column of type %s.', array_to_string(types, ' or '));
    END IF;
    RETURN found_name;
END $$;

-- In the order given, each once; NULL for NULL.
CREATE FUNCTION syncfeed.require_columns(tbl regclass, typed name[], types regtype[] = NULL) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT syncfeed.require_column(tbl, coalesce(item, 'NULL'), types)
                 FROM unnest(typed) WITH ORDINALITY AS items (item, place) GROUP BY 1 ORDER BY min(place))
    WHERE typed IS NOT NULL
$$;

-- For a list whose order means nothing, so that another order is no new option.
CREATE FUNCTION syncfeed.in_column_order(tbl regclass, names text[]) RETURNS text[]
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = tbl AND attname = ANY (names) ORDER BY attnum)
$$;

-- Raises if one of the columns is generated: virtually, or with `stored_too` in any way.
CREATE FUNCTION syncfeed.refuse_generated(tbl regclass, names text[], stored_too boolean) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse(format('column "%s" of table "%s" is generated', attname, syncfeed.label(tbl)),
                           'Name an ordinary column.')
    FROM pg_attribute
    WHERE attrelid = tbl AND attname = ANY (names) AND (attgenerated = 'v' OR stored_too AND attgenerated <> '')
$$;

CREATE FUNCTION syncfeed.require_ordered(tbl regclass, column_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT NULL::%s ORDER BY 1', syncfeed.column_type(tbl, column_name));
EXCEPTION WHEN undefined_function THEN
    RAISE datatype_mismatch USING
        MESSAGE = format('column "%s" of table "%s" is of a type that has no ordering', column_name, syncfeed.label(tbl)),
        HINT = 'Name a column whose type has a default btree operator class.';
END $$;

-- The configuration of a table that the caller owns, and that is tracked and ready.
CREATE FUNCTION syncfeed.require_tracked(tbl regclass) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    config jsonb := syncfeed.config(tbl);
BEGIN
    IF (config -> 'ready')::boolean IS NOT TRUE THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" is not tracked', syncfeed.label(tbl)),
            HINT = 'Run CALL sync_track() on it first, and let that finish.';
    END IF;
    RETURN config;
END $$;

-- {"schema", "name"} of a function that takes these arguments and returns one value. It has no
-- search_path of its own, because the name is the caller's.
CREATE FUNCTION syncfeed.require_function(typed text, arguments text) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    signature pg_catalog.text := pg_catalog.format('%s(%s)', pg_catalog.regexp_replace(typed, '\s*\([^()"]*\)\s*$', ''), arguments);
BEGIN
    RETURN syncfeed.function_name(pg_catalog.to_regprocedure(signature), signature);
END $$;

CREATE FUNCTION syncfeed.function_name(fn regprocedure, signature text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_name jsonb := jsonb_build_object('schema', nspname, 'name', proname)
        FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace JOIN pg_type ON pg_type.oid = prorettype
        WHERE pg_proc.oid = fn AND prokind = 'f' AND NOT proretset AND typtype NOT IN ('p', 'c')
          AND pronamespace <> pg_my_temp_schema();
BEGIN
    IF found_name IS NULL THEN
        RAISE undefined_function USING
            MESSAGE = format('function %s does not exist, or does not return one value', replace(signature, 'pg_catalog.', '')),
            HINT = 'Give the name of a permanent function, with its schema if that is not on the search_path.';
    END IF;
    RETURN found_name;
END $$;
-- The steps that the procedures share. Outside a transaction block they commit as they go, and
-- never make traffic queue; inside one they simply wait for their locks and keep them.
--
-- A procedure that sets its search_path cannot commit. So procedures hold only the order of the
-- steps, with every name qualified, and functions do the rest.

CREATE PROCEDURE syncfeed.commit_if_online() LANGUAGE plpgsql AS $$
BEGIN
    IF syncfeed.can_commit() THEN
        COMMIT;
    END IF;
END $$;

-- One procedure at a time works on a table. Waiting polls, because a waiter that kept its snapshot
-- would hold up the other's index build.
CREATE PROCEDURE syncfeed.begin_work(tbl regclass) LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT syncfeed.try_claim(tbl, syncfeed.can_commit()) LOOP
        IF NOT syncfeed.can_commit() THEN
            RAISE object_in_use USING
                MESSAGE = pg_catalog.format('another connection is running a sync_ procedure on table "%s"', syncfeed.label(tbl)),
                HINT = 'Run this again when it has finished. The view sync_tables shows its progress.';
        END IF;
        PERFORM pg_catalog.pg_sleep(0.1);
        COMMIT;
    END LOOP;
END $$;

CREATE PROCEDURE syncfeed.end_work(tbl regclass) LANGUAGE plpgsql AS $$
BEGIN
    IF syncfeed.can_commit() THEN
        PERFORM syncfeed.report_progress(tbl, NULL);
        COMMIT;
        PERFORM syncfeed.release(tbl);
    END IF;
END $$;

CREATE FUNCTION syncfeed.estimated_rows(tbl oid) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(oid))), 0) FROM syncfeed.members(tbl) WHERE relkind = 'r'
$$;

CREATE FUNCTION syncfeed.is_large(tbl oid) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(pg_relation_size(leaf)), 0) >= 2 * 1024 * 1024 FROM unnest(syncfeed.leaves(tbl)) AS leaf
$$;

CREATE FUNCTION syncfeed.warn_if_blocking(tbl regclass, online boolean, work text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT online AND syncfeed.is_large(tbl) THEN
        RAISE WARNING USING
            MESSAGE = format('table "%s" is large, and writes to it are blocked while %s', syncfeed.label(tbl), work),
            HINT = 'Outside a transaction block, the same CALL runs online.';
    END IF;
END $$;

-- Shows a phase in sync_tables, and with `aloud` as a NOTICE. `done` is the part of the work since `started`.
CREATE FUNCTION syncfeed.announce(
    tbl regclass, phase text, aloud boolean, rows_done bigint = NULL, done float8 = NULL, started timestamptz = NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rows_total bigint := nullif(greatest(syncfeed.estimated_rows(tbl), rows_done), 0);
    seconds_left int := ceil(extract(epoch FROM clock_timestamp() - started) * (1 - done) / done) WHERE done > 0.0001;
BEGIN
    PERFORM syncfeed.report_progress(tbl, jsonb_build_object(
        'phase', phase, 'rows_done', rows_done, 'rows_total', rows_total, 'seconds_left', seconds_left));
    IF aloud THEN
        RAISE NOTICE '%', concat(syncfeed.label(tbl), ': ', phase, ': ' || rows_done || ' of about ' || rows_total || ' rows',
                                 ', about ' || seconds_left || ' s left');
    END IF;
END $$;

-- With `briefly`, gives up once writers have queued behind it for 80 ms.
CREATE FUNCTION syncfeed.try_lock(tbl regclass, mode text, briefly boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    usual_timeout text := current_setting('lock_timeout');
    member regclass;
    deadline timestamptz;
BEGIN
    IF NOT briefly THEN
        EXECUTE format('LOCK TABLE %s IN %s MODE', tbl, mode);
        RETURN true;
    END IF;
    BEGIN
        -- Autovacuum gives way only after deadlock_timeout. Nobody queues behind this mode.
        PERFORM set_config('lock_timeout', (setting::int + 1000)::text, true) FROM pg_settings WHERE name = 'deadlock_timeout';
        EXECUTE format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);
        FOR member IN SELECT oid FROM syncfeed.members(tbl) LOOP
            deadline := coalesce(deadline, clock_timestamp() + interval '80 ms');
            PERFORM set_config('lock_timeout', greatest(1, extract(epoch FROM deadline - clock_timestamp()) * 1000)::int::text, true);
            EXECUTE format('LOCK TABLE ONLY %s IN %s MODE', member, mode);
        END LOOP;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        RETURN false;
    END;
    PERFORM set_config('lock_timeout', usual_timeout, true);
    RETURN true;
END $$;

-- Returns with the table and its partitions locked.
CREATE PROCEDURE syncfeed.lock(tbl regclass, mode text = 'ACCESS EXCLUSIVE') LANGUAGE plpgsql AS $$
DECLARE
    first_try boolean := true;
BEGIN
    CALL syncfeed.commit_if_online();
    WHILE NOT syncfeed.try_lock(tbl, mode, syncfeed.can_commit()) LOOP
        PERFORM syncfeed.announce(tbl, 'waiting for a lock', first_try);
        first_try := false;
        COMMIT;
        PERFORM pg_catalog.pg_sleep(0.4);
        COMMIT;
    END LOOP;
END $$;
-- Building and dropping the indexes that we need.

-- <table>_<suffix>, cut to fit, with a number if that is taken.
CREATE FUNCTION syncfeed.free_index_name(tbl regclass, suffix text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT candidate
    FROM pg_class AS owning, generate_series(0, 99) AS number,
         LATERAL (SELECT concat(left(relname, kept), '_', suffix, nullif(number, 0)) AS candidate
                  FROM generate_series(63, 1, -1) AS kept
                  WHERE octet_length(concat(left(relname, kept), '_', suffix, nullif(number, 0))) <= 63 LIMIT 1) AS fitting
    WHERE owning.oid = tbl
      AND NOT EXISTS (SELECT FROM pg_class WHERE relname = candidate::name AND relnamespace = owning.relnamespace)
    ORDER BY number LIMIT 1
$$;

-- Those with our name and our shape. The name alone will not do: Postgres calls an index on last_sync
-- books_last_sync_idx. One that was adopted under another name is the user's.
CREATE FUNCTION syncfeed.our_indexes(tbl regclass, suffix text) RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT indexrelid::regclass
        FROM syncfeed.members(tbl) AS member JOIN pg_index ON indrelid = member.oid
        JOIN pg_class AS index ON index.oid = indexrelid,
        LATERAL (SELECT array_agg(attname::text ORDER BY place) AS columns
                 FROM unnest(indkey) WITH ORDINALITY AS key (number, place)
                 JOIN pg_attribute ON attrelid = indrelid AND attnum = number) AS indexed
        WHERE index.relname ~ format('_%s\d*$', suffix) AND NOT index.relispartition
          AND NOT indisunique AND NOT indisexclusion AND indexprs IS NULL AND indpred IS NULL
          AND strpos(index.relname, format('_%s_idx', array_to_string(columns, '_'))) = 0
          AND CASE suffix WHEN 'sync_idx' THEN 'sync_version' = ANY (columns[:2])
                          WHEN 'sync_time_idx' THEN syncfeed.config(tbl) #>> '{time,stamp}' = columns[indnatts]
                          ELSE indnatts = 3 END)
$$;

-- What an interrupted build left behind.
CREATE FUNCTION syncfeed.invalid_indexes(tbl regclass, suffix text) RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(indexrelid::regclass) FROM pg_index
    WHERE indexrelid = ANY (syncfeed.our_indexes(tbl, suffix)) AND NOT indisvalid
$$;

CREATE FUNCTION syncfeed.drop_indexes(indexes regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(indexes) > 0 THEN
        EXECUTE 'DROP INDEX ' || array_to_string(indexes, ', ');
    END IF;
END $$;

CREATE FUNCTION syncfeed.create_index(tbl regclass, columns text[], suffix text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF syncfeed.find_index(tbl, columns) IS NULL THEN
        EXECUTE format('CREATE INDEX %I ON %s (%s)', syncfeed.free_index_name(tbl, suffix), tbl,
                       (SELECT string_agg(quote_ident(name), ', ') FROM unnest(columns) AS name));
    END IF;
END $$;

-- A partitioned table's index takes over only those of its partitions that match it exactly.
CREATE FUNCTION syncfeed.unindexed_leaves(tbl regclass, columns text[]) RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT leaf FROM unnest(syncfeed.leaves(tbl)) AS leaf, syncfeed.find_index(leaf, columns) AS found
                 WHERE NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = found
                                   AND (leaf = tbl OR indnatts = cardinality(columns) AND NOT indisunique)))
$$;

-- Called once a second while a worker builds an index. The shares of the phases are rough.
CREATE FUNCTION syncfeed.report_index_progress(tbl oid, worker int) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.announce(tbl, phase, true, (part * syncfeed.estimated_rows(relid))::bigint,
                             CASE WHEN phase LIKE 'building index%scanning table' THEN 0.4 * part
                                  WHEN phase LIKE 'building index%' THEN 0.4 + 0.3 * part
                                  WHEN phase = 'index validation: scanning table' THEN 0.8 + 0.2 * part
                                  WHEN phase LIKE 'index validation%' THEN 0.75 END,
                             backend_start)
    FROM pg_stat_progress_create_index JOIN pg_stat_activity USING (pid),
         coalesce(tuples_done::float8 / nullif(tuples_total, 0), blocks_done::float8 / nullif(blocks_total, 0)) AS part
    WHERE pid = worker AND phase IS NOT NULL
$$;

-- Makes sure that an index leads with these columns. Online, each partition's is built concurrently,
-- and the parent's then only attaches them.
CREATE PROCEDURE syncfeed.ensure_index(tbl regclass, columns text[], suffix text) LANGUAGE plpgsql AS $$
DECLARE
    leaf pg_catalog.regclass;
BEGIN
    IF syncfeed.invalid_indexes(tbl, suffix) IS NOT NULL THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.drop_indexes(syncfeed.invalid_indexes(tbl, suffix));
        CALL syncfeed.commit_if_online();
    END IF;
    IF syncfeed.find_index(tbl, columns) IS NULL AND syncfeed.can_commit() THEN
        FOREACH leaf IN ARRAY syncfeed.unindexed_leaves(tbl, columns) LOOP
            PERFORM syncfeed.announce(tbl, 'building index', syncfeed.is_large(leaf), 0);
            CALL syncfeed.build_index(tbl, leaf, syncfeed.free_index_name(leaf, suffix), columns);
        END LOOP;
    END IF;
    IF syncfeed.find_index(tbl, columns) IS NULL THEN
        PERFORM syncfeed.warn_if_blocking(tbl, syncfeed.can_commit(), 'its index is built');
        CALL syncfeed.lock(tbl, 'SHARE');
        PERFORM syncfeed.create_index(tbl, columns, suffix);
        CALL syncfeed.commit_if_online();
    END IF;
END $$;
-- The triggers on tracked tables. Row triggers reach partitions by themselves; TRUNCATE's do not.

-- For each of our triggers that a table or partition should have, its firing mode, or '-'.
CREATE FUNCTION syncfeed.trigger_modes(member pg_class) RETURNS TABLE (trigger_name text, mode text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT wanted.name, coalesce(tgenabled::text, '-')
    FROM (VALUES ('zzz_syncfeed_after', 'syncfeed.after_write'::regproc),
                 ('zzz_syncfeed_stamp', 'syncfeed.stamp'),
                 ('zzz_syncfeed_truncate', 'syncfeed.truncated')) AS wanted (name, fn)
    LEFT JOIN pg_trigger ON tgrelid = member.oid AND tgname = wanted.name::name AND tgfoid = fn
    WHERE member.relkind = 'r' OR wanted.name <> 'zzz_syncfeed_truncate'
    ORDER BY 1
$$;

-- So that logical replication, and session_replication_role = replica, are stamped too.
CREATE FUNCTION syncfeed.make_triggers_fire_always(member oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    demoted text;
BEGIN
    FOREACH demoted IN ARRAY
        ARRAY(SELECT trigger_name FROM pg_class, syncfeed.trigger_modes(pg_class) WHERE oid = member AND mode = 'O')
    LOOP
        EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', member::regclass, demoted);
    END LOOP;
END $$;

CREATE FUNCTION syncfeed.add_truncate_trigger(member oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = member AND relkind = 'r') THEN
        EXECUTE format('CREATE OR REPLACE TRIGGER zzz_syncfeed_truncate AFTER TRUNCATE ON %s
                        EXECUTE FUNCTION syncfeed.truncated()', member::regclass);
    END IF;
END $$;

CREATE FUNCTION syncfeed.drop_trigger(member oid, trigger_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member AND tgname = trigger_name::name) THEN
        EXECUTE format('DROP TRIGGER %I ON %s', trigger_name, member::regclass);
    END IF;
END $$;

CREATE FUNCTION syncfeed.add_triggers(tbl regclass, notify boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    members oid[] := ARRAY(SELECT oid FROM syncfeed.members(tbl));
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER zzz_syncfeed_stamp BEFORE INSERT OR UPDATE ON %s
                    FOR EACH ROW EXECUTE FUNCTION syncfeed.stamp()', tbl);
    EXECUTE format('CREATE OR REPLACE TRIGGER zzz_syncfeed_after AFTER %s DELETE ON %s
                    FOR EACH ROW EXECUTE FUNCTION syncfeed.after_write()', CASE WHEN notify THEN 'INSERT OR UPDATE OR' END, tbl);
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER zzz_syncfeed_stamp, ENABLE ALWAYS TRIGGER zzz_syncfeed_after', tbl);
    PERFORM syncfeed.add_truncate_trigger(member), syncfeed.make_triggers_fire_always(member) FROM unnest(members) AS member;
END $$;

CREATE FUNCTION syncfeed.has_triggers(tbl regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT bool_and(mode = 'A') FROM syncfeed.members(tbl) AS member, syncfeed.trigger_modes(member)
$$;
-- Checks the arguments of sync_track, and turns them into a configuration.

CREATE FUNCTION syncfeed.require_trackable(tbl regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := pg_class FROM pg_class WHERE oid = tbl;
    version pg_attribute := pg_attribute FROM pg_attribute WHERE attrelid = tbl AND attname = 'sync_version';
    tracked_partition oid := min(tgrelid) FROM syncfeed.members(tbl) AS member JOIN pg_trigger ON tgrelid = member.oid
        WHERE tgrelid <> tbl AND tgname = 'zzz_syncfeed_stamp' AND tgparentid = 0;
BEGIN
    IF EXISTS (SELECT FROM syncfeed.members(tbl) WHERE relkind NOT IN ('r', 'p') OR relpersistence <> 'p')
        OR class.relnamespace IN ('pg_catalog'::regnamespace, 'syncfeed'::regnamespace)
    THEN
        RAISE wrong_object_type USING
            MESSAGE = format('"%s" is not a permanent table', syncfeed.label(tbl)),
            HINT = 'Track an ordinary or partitioned table, with no part that is temporary, unlogged or foreign.';
    ELSIF class.relispartition THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table "%s" is a partition', syncfeed.label(tbl)),
            HINT = format('Track "%s", which covers all of its partitions.', syncfeed.label(pg_partition_root(tbl)));
    ELSIF tracked_partition IS NOT NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('partition "%s" is tracked by itself', syncfeed.label(tracked_partition)),
            HINT = 'Run CALL sync_untrack() on it first.';
    ELSIF class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = tbl) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table "%s" has inheritance children', syncfeed.label(tbl)),
            HINT = 'Track each child, or use declarative partitioning.';
    ELSIF syncfeed.column_type(tbl, 'sync_version') <> 'bigint'::regtype
        OR NOT version.attnotnull OR version.attgenerated <> '' OR version.attidentity <> ''
    THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "sync_version" of table "%s" cannot be adopted', syncfeed.label(tbl)),
            HINT = 'Make it bigint NOT NULL DEFAULT 0, or rename it.';
    END IF;
END $$;

CREATE FUNCTION syncfeed.require_key(tbl regclass, typed name[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key text[] := syncfeed.require_columns(tbl, typed);
    is_unique boolean;
BEGIN
    WITH unique_keys AS (
        SELECT indisprimary, ARRAY(SELECT attname::text FROM unnest(indkey[:indnkeyatts - 1]) WITH ORDINALITY AS part (attnum, place)
                                   LEFT JOIN pg_attribute ON attrelid = tbl AND pg_attribute.attnum = part.attnum ORDER BY place) AS columns
        FROM pg_index WHERE indrelid = tbl AND indisunique AND indisvalid AND NOT indisexclusion AND indpred IS NULL
          -- Under another order than the columns' own, two keys could share a place in the sync index.
          AND NOT EXISTS (
              SELECT FROM unnest(indkey, indclass, indcollation) AS part (attnum, class, "collation")
              JOIN pg_attribute ON attrelid = tbl AND pg_attribute.attnum = part.attnum JOIN pg_opclass ON pg_opclass.oid = part.class
              WHERE syncfeed.column_type(tbl, attname) NOT IN ('text', 'varchar', 'bpchar') AND (NOT opcdefault OR opcintype = 'text'::regtype)
                 OR part."collation" <> attcollation AND (SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation)))
    SELECT coalesce(key, min(columns) FILTER (WHERE indisprimary)), bool_or(coalesce(columns <@ key, indisprimary))
    INTO key, is_unique FROM unique_keys;

    IF is_unique IS NOT TRUE OR cardinality(key) > 30 OR 'sync_version' = ANY (key)
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl AND attname = ANY (key) AND NOT attnotnull)
        -- The text of a regclass and its like changes when what it names does.
        OR EXISTS (SELECT FROM unnest(key) AS part JOIN pg_type ON oid = syncfeed.column_type(tbl, part)
                   WHERE typname ~ '^_?reg' AND typnamespace = 'pg_catalog'::regnamespace)
    THEN
        RAISE invalid_table_definition USING
            MESSAGE = format('table "%s" has no usable key', syncfeed.label(tbl)),
            HINT = 'Add a primary key, or pass as key up to 30 NOT NULL columns that have a unique index, none of a reg* type.';
    END IF;
    PERFORM syncfeed.require_ordered(tbl, part) FROM unnest(key) AS part;
    RETURN key;
END $$;

-- The kind of user id that a feed's other tables have. It tells no more than the catalogs do.
CREATE FUNCTION syncfeed.feed_kind(feed text, other_than oid) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.id_kind(relid, config #>> '{tracking,owner}') FROM syncfeed.tracked
    WHERE config #>> '{tracking,feed}' = feed AND config #>> '{tracking,owner}' IS NOT NULL AND relid <> other_than
    LIMIT 1
$$;

CREATE FUNCTION syncfeed.require_owner_column(tbl regclass, typed name, everyone boolean, feed text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner text := syncfeed.require_column(tbl, typed);
    kind text := syncfeed.id_kind(tbl, owner);
BEGIN
    IF everyone AND owner IS NOT NULL THEN
        PERFORM syncfeed.refuse('a table cannot both have an owner and go to everyone', 'Pass only one of owner and everyone.');
    ELSIF everyone AND (SELECT relrowsecurity FROM pg_class WHERE oid = tbl) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" has row-level security, so it cannot go to everyone', syncfeed.label(tbl)),
            DETAIL = 'Its deleted keys could not pass through its policies.',
            HINT = 'Track it with an owner, or disable row-level security on it.';
    ELSIF everyone AND syncfeed.config(tbl) -> 'reads' <> 'null' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" keeps read watermarks, so it needs an owner', syncfeed.label(tbl)),
            HINT = 'Run CALL sync_untrack_reads() first.';
    ELSIF NOT everyone AND owner IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('table "%s" needs an owner', syncfeed.label(tbl)),
            HINT = 'Pass owner => ''column'', or everyone => true.';
    ELSIF NOT everyone AND (kind IS NULL OR owner = 'sync_version') THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of table "%s" cannot hold a user id', owner, syncfeed.label(tbl)),
            HINT = 'Name a text, uuid or integer column.';
    ELSIF kind <> syncfeed.feed_kind(feed, tbl) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('the owner of table "%s" is %s, but feed "%s" has %s user ids',
                             syncfeed.label(tbl), kind, feed, syncfeed.feed_kind(feed, tbl)),
            HINT = 'Put the table in a feed of its own, with feed => ''name''.';
    END IF;
    RETURN owner;
END $$;

CREATE FUNCTION syncfeed.tracking_options(
    tbl regclass, owner name, everyone boolean, feed text, columns name[], exclude name[], key name[],
    soft_delete name, skip_unchanged boolean, ignore name[], notify boolean, numbers_as_text boolean)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options jsonb := jsonb_build_object(
        'feed', feed, 'skip_unchanged', skip_unchanged, 'notify', notify, 'numbers_as_text', numbers_as_text);
BEGIN
    PERFORM syncfeed.require_arguments(options || jsonb_build_object('everyone', everyone));
    PERFORM syncfeed.require_trackable(tbl);
    IF octet_length(feed) NOT BETWEEN 1 AND 200 THEN
        PERFORM syncfeed.refuse('a feed''s name must have 1 to 200 bytes', 'Leave feed out to use "default".');
    END IF;
    options := options || jsonb_build_object(
        'owner', syncfeed.require_owner_column(tbl, owner, everyone, feed),
        'key', syncfeed.require_key(tbl, key),
        'columns', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, columns)),
        'exclude', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, coalesce(exclude, '{}'))),
        'ignore', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, coalesce(ignore, '{}'))),
        'soft_delete', syncfeed.require_column(tbl, soft_delete, '{boolean,timestamptz,timestamp,date}'));
    IF options -> 'ignore' <> '[]' AND NOT skip_unchanged THEN
        PERFORM syncfeed.refuse('ignore has no effect without skip_unchanged', 'Also pass skip_unchanged => true.');
    END IF;
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[options ->> 'owner', options ->> 'soft_delete'], false);
    RETURN options;
END $$;
-- sync_track and sync_untrack. Each step looks at what is there, so the same CALL finishes an
-- interrupted one.

-- (owner, sync_version, key...). An owner that is in the key is repeated only by an adopted index.
CREATE FUNCTION syncfeed.sync_index_columns(tbl regclass, options jsonb) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN syncfeed.find_index(tbl, front || key) IS NOT NULL THEN front || key
                ELSE front || array_remove(key, options ->> 'owner') END
    FROM syncfeed.names(options -> 'key') AS key, array_remove(ARRAY[options ->> 'owner', 'sync_version'], NULL) AS front
$$;

CREATE FUNCTION syncfeed.is_stamping(tbl regclass, options jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(syncfeed.has_triggers(tbl) AND ((config -> 'ready')::boolean OR config -> 'tracking' = options), false)
    FROM syncfeed.config(tbl) AS config
$$;

-- A table that is already in the feed keeps its options until their index is there.
CREATE FUNCTION syncfeed.start_stamping(tbl regclass, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    config jsonb := syncfeed.config(tbl);
    patch jsonb := jsonb_build_object('tracking', options, 'ready', false);
BEGIN
    IF (config -> 'ready')::boolean THEN
        PERFORM syncfeed.add_triggers(tbl, (config #> '{tracking,notify}')::boolean);
        RETURN;
    END IF;
    IF syncfeed.column_type(tbl, 'sync_version') IS NULL THEN
        EXECUTE format('ALTER TABLE %s ADD COLUMN sync_version bigint NOT NULL DEFAULT 0', tbl);
        patch := patch || jsonb_build_object('stamped_in', syncfeed.database_id());
    END IF;
    PERFORM syncfeed.add_triggers(tbl, (options -> 'notify')::boolean);
    PERFORM syncfeed.save(tbl, patch);
END $$;

CREATE FUNCTION syncfeed.has_other_options(tbl regclass, options jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.config(tbl) -> 'tracking' <> options
$$;

CREATE FUNCTION syncfeed.change_options(tbl regclass, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    needed regclass := syncfeed.find_index(tbl, syncfeed.sync_index_columns(tbl, options));
    ours regclass[] := syncfeed.our_indexes(tbl, 'sync_idx');
BEGIN
    PERFORM syncfeed.add_triggers(tbl, (options -> 'notify')::boolean);
    PERFORM syncfeed.save(tbl, jsonb_build_object('tracking', options));
    IF array_remove(ours, needed) <> '{}' THEN
        PERFORM syncfeed.drop_indexes(array_remove(ours, needed));
        IF (SELECT relname ~ '_sync_idx\d+$' FROM pg_class WHERE oid = needed) THEN
            EXECUTE format('ALTER INDEX %s RENAME TO %I', needed, syncfeed.free_index_name(tbl, 'sync_idx'));
        END IF;
    END IF;
END $$;

CREATE PROCEDURE @extschema@.sync_track(
    tbl regclass, owner name = NULL, everyone boolean = false, feed text = 'default', columns name[] = NULL,
    exclude name[] = NULL, key name[] = NULL, soft_delete name = NULL, skip_unchanged boolean = false,
    ignore name[] = NULL, notify boolean = false, numbers_as_text boolean = false)
LANGUAGE plpgsql AS $$
DECLARE
    options pg_catalog.jsonb;
BEGIN
    CALL syncfeed.begin_work(tbl);
    options := syncfeed.tracking_options(
        tbl, owner, everyone, feed, columns, exclude, key, soft_delete, skip_unchanged, ignore, notify, numbers_as_text);
    IF NOT syncfeed.is_stamping(tbl, options) THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.start_stamping(tbl, options);
        CALL syncfeed.commit_if_online();
    END IF;
    CALL syncfeed.ensure_index(tbl, syncfeed.sync_index_columns(tbl, options), 'sync_idx');
    IF syncfeed.has_other_options(tbl, options) THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.change_options(tbl, options);
    END IF;
    PERFORM syncfeed.save(tbl, '{"ready": true}');
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_track IS 'adds a table to a feed, or changes its options';

-- A restore of the schema alone leaves the triggers with no configuration.
CREATE FUNCTION syncfeed.has_traces(tbl regclass) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.config(tbl) IS NOT NULL
        OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = tbl AND tgname = 'zzz_syncfeed_stamp' AND tgparentid = 0)
$$;

CREATE FUNCTION syncfeed.remove_tracking(tbl regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM syncfeed.drop_indexes(syncfeed.our_indexes(tbl, 'sync_time_idx') || syncfeed.our_indexes(tbl, 'sync_unread_idx'));
    PERFORM syncfeed.forget(tbl);
    PERFORM syncfeed.drop_trigger(tbl, 'zzz_syncfeed_stamp'), syncfeed.drop_trigger(tbl, 'zzz_syncfeed_after');
    PERFORM syncfeed.drop_trigger(leaf, 'zzz_syncfeed_truncate') FROM unnest(syncfeed.leaves(tbl)) AS leaf;
    IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl AND attname = 'sync_version' AND attinhcount = 0) THEN
        EXECUTE format('ALTER TABLE %s DROP COLUMN sync_version', tbl);
    END IF;
END $$;

CREATE PROCEDURE @extschema@.sync_untrack(tbl regclass) LANGUAGE plpgsql AS $$
BEGIN
    CALL syncfeed.begin_work(tbl);
    CALL syncfeed.stop_counting_unread(tbl);
    IF syncfeed.has_traces(tbl) THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.remove_tracking(tbl);
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_untrack IS 'takes a table out of its feed, and removes all but its data';
-- Registering read watermarks and unread counts.

-- A section of a table's configuration; NULL if it has none.
CREATE FUNCTION syncfeed.section(tbl regclass, name text) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT nullif(syncfeed.config(tbl) -> name, 'null')
$$;

CREATE FUNCTION syncfeed.section_differs(tbl regclass, name text, wanted jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT NOT coalesce(syncfeed.section(tbl, name) @> wanted, false)
$$;

CREATE FUNCTION syncfeed.is_in_rule(tbl regclass, column_name text) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM jsonb_array_elements(syncfeed.section(tbl, 'rules')) AS rule
                   WHERE rule ->> 'clock' = column_name OR rule -> 'columns' ? column_name)
$$;

-- The name of a column that we write: one that is there and of a fitting type, or else a new one.
CREATE FUNCTION syncfeed.column_to_keep(tbl regclass, typed text, types regtype[]) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.section(tbl, 'tracking');
    found_name text := syncfeed.require_column(tbl, syncfeed.find_column(tbl, typed), types);
BEGIN
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[found_name], true);
    IF tracking -> 'key' ? found_name OR found_name IN (tracking ->> 'owner', tracking ->> 'soft_delete', 'sync_version')
        OR syncfeed.unquoted(typed) = ''
    THEN
        PERFORM syncfeed.refuse(format('column "%s" of table "%s" cannot take this part', typed, syncfeed.label(tbl)),
                                'Name a column other than the key, the owner, the soft-delete column and sync_version.');
    END IF;
    RETURN coalesce(found_name, syncfeed.unquoted(typed));
END $$;

CREATE FUNCTION syncfeed.add_missing_column(tbl regclass, column_name text, definition text) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF syncfeed.column_type(tbl, column_name) IS NULL THEN
        EXECUTE format('ALTER TABLE %s ADD COLUMN %I %s', tbl, column_name, definition);
    END IF;
END $$;

CREATE FUNCTION syncfeed.require_owned_rows(tbl regclass) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner text := syncfeed.require_tracked(tbl) #>> '{tracking,owner}';
BEGIN
    IF owner IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" goes to everyone, and read state belongs to one user', syncfeed.label(tbl)),
            HINT = 'Track it with an owner.';
    END IF;
    RETURN owner;
END $$;

CREATE FUNCTION syncfeed.reads_options(tbl regclass, peer name, watermark name, normalizer jsonb, unread_flag name, notify boolean)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner text;
    options jsonb;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('peer', peer, 'watermark', watermark, 'notify', notify));
    owner := syncfeed.require_owned_rows(tbl);
    options := jsonb_build_object(
        'peer', syncfeed.require_column(tbl, peer),
        'watermark', syncfeed.column_to_keep(tbl, watermark, '{bigint,integer,smallint}'),
        'unread_flag', syncfeed.column_to_keep(tbl, unread_flag, '{boolean}'),
        'normalizer', normalizer, 'notify', notify);
    PERFORM syncfeed.require_ordered(tbl, options ->> 'peer'), syncfeed.refuse_generated(tbl, ARRAY[options ->> 'peer'], false);
    IF options ->> 'watermark' IN (options ->> 'peer', options ->> 'unread_flag') OR syncfeed.is_in_rule(tbl, options ->> 'watermark') THEN
        PERFORM syncfeed.refuse('the watermark needs a column of its own', 'Name a column other than peer and unread_flag, and in no merge rule.');
    END IF;
    IF NOT EXISTS (SELECT FROM pg_index WHERE indrelid = tbl AND indisunique AND indkey[:indnkeyatts - 1] <@ ARRAY(
        SELECT attnum FROM pg_attribute WHERE attrelid = tbl AND attname IN (owner, options ->> 'peer')))
    THEN
        RAISE WARNING USING
            MESSAGE = format('nothing keeps table "%s" to one row for each owner and peer', syncfeed.label(tbl)),
            HINT = format('Add a unique index on (%I, %I), which also makes marking quick.', owner, options ->> 'peer');
    END IF;
    RETURN options;
END $$;

CREATE FUNCTION syncfeed.start_reads(tbl regclass, options jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.add_missing_column(tbl, options ->> 'watermark', 'bigint NOT NULL DEFAULT 0');
    SELECT syncfeed.add_missing_column(tbl, options ->> 'unread_flag', 'boolean NOT NULL DEFAULT false');
    SELECT syncfeed.save(tbl, jsonb_build_object('reads', options));
$$;

CREATE PROCEDURE @extschema@.sync_track_reads(
    tbl regclass, peer name, watermark name = 'last_read_row_id', normalizer text = NULL,
    unread_flag name = NULL, notify boolean = true)
LANGUAGE plpgsql AS $$
DECLARE
    options pg_catalog.jsonb;
BEGIN
    CALL syncfeed.begin_work(tbl);
    options := syncfeed.reads_options(tbl, peer, watermark, syncfeed.require_function(normalizer, 'pg_catalog.text'), unread_flag, notify);
    IF syncfeed.section_differs(tbl, 'reads', options) THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.start_reads(tbl, options);
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_track_reads IS 'keeps a read watermark in a table with one row for each owner and peer';

CREATE PROCEDURE @extschema@.sync_untrack_reads(tbl regclass) LANGUAGE plpgsql AS $$
BEGIN
    CALL syncfeed.begin_work(tbl);
    CALL syncfeed.stop_counting_unread(tbl);
    IF syncfeed.section(tbl, 'reads') IS NOT NULL THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.save(tbl, '{"reads": null}');
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_untrack_reads IS 'stops keeping a table''s read watermark, and leaves its column';

CREATE FUNCTION syncfeed.unread_options(tbl regclass, messages regclass, peer name, id name, inbound name, clamp boolean)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reads jsonb := syncfeed.section(tbl, 'reads');
    options jsonb;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('messages', messages, 'peer', peer, 'id', id, 'clamp', clamp));
    IF reads IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" keeps no read watermark', syncfeed.label(tbl)),
            HINT = 'Run CALL sync_track_reads() on it first.';
    END IF;
    options := jsonb_build_object(
        'messages', (SELECT jsonb_build_object('schema', nspname, 'name', relname)
                     FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = messages),
        'peer', syncfeed.require_column(messages, peer),
        'id', syncfeed.require_column(messages, id, '{bigint,integer,smallint}'),
        'inbound', syncfeed.require_column(messages, inbound, '{boolean}'),
        'clamp', clamp);
    IF syncfeed.id_kind(messages, syncfeed.require_owned_rows(messages)) <> syncfeed.id_kind(tbl, syncfeed.require_owned_rows(tbl))
        OR coalesce(syncfeed.id_kind(messages, options ->> 'peer'), syncfeed.column_type(messages, options ->> 'peer')::text)
            <> coalesce(syncfeed.id_kind(tbl, reads ->> 'peer'), syncfeed.column_type(tbl, reads ->> 'peer')::text)
    THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('tables "%s" and "%s" have owners or peers of different kinds', syncfeed.label(tbl), syncfeed.label(messages)),
            HINT = 'Name the column of messages that holds the same values as the watermark table''s peer.';
    END IF;
    PERFORM syncfeed.refuse_generated(messages, ARRAY[options ->> 'peer', options ->> 'id', options ->> 'inbound'], false);
    RETURN options;
END $$;

CREATE FUNCTION syncfeed.unread_index_columns(messages regclass, options jsonb) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY[syncfeed.require_owned_rows(messages), options ->> 'peer', options ->> 'id']
$$;

CREATE PROCEDURE @extschema@.sync_track_unread(
    tbl regclass, messages regclass, peer name, id name = 'id', inbound name = NULL, clamp boolean = false)
LANGUAGE plpgsql AS $$
DECLARE
    options pg_catalog.jsonb := syncfeed.unread_options(tbl, messages, peer, id, inbound, clamp);
BEGIN
    CALL syncfeed.begin_work(messages);
    CALL syncfeed.ensure_index(messages, syncfeed.unread_index_columns(messages, options), 'sync_unread_idx');
    CALL syncfeed.end_work(messages);
    CALL syncfeed.begin_work(tbl);
    options := syncfeed.unread_options(tbl, messages, peer, id, inbound, clamp);
    PERFORM syncfeed.save(tbl, pg_catalog.jsonb_build_object('unread', options));
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_track_unread IS 'names the messages that a table''s read watermarks count';

-- The messages table of a watermark table, if the caller may drop an index that we made on it and
-- that no other watermark table counts with.
CREATE FUNCTION syncfeed.messages_to_unindex(tbl regclass, caller name) RETURNS regclass
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT messages.relid
    FROM syncfeed.tracked AS messages JOIN pg_class ON pg_class.oid = messages.relid
    JOIN syncfeed.tracked AS threads
        ON threads.config #> '{unread,messages}' = jsonb_build_object('schema', messages.schema_name, 'name', messages.table_name)
    WHERE pg_has_role(caller, relowner, 'USAGE') AND syncfeed.our_indexes(messages.relid, 'sync_unread_idx') <> '{}'
    GROUP BY messages.relid HAVING array_agg(threads.relid) = ARRAY[tbl::oid]
$$;

CREATE PROCEDURE syncfeed.stop_counting_unread(tbl regclass) LANGUAGE plpgsql AS $$
DECLARE
    messages pg_catalog.regclass := syncfeed.messages_to_unindex(tbl, current_user);
BEGIN
    IF messages IS NOT NULL THEN
        CALL syncfeed.lock(messages);
        PERFORM syncfeed.drop_indexes(syncfeed.our_indexes(messages, 'sync_unread_idx'));
    END IF;
    IF syncfeed.section(tbl, 'unread') IS NOT NULL THEN
        PERFORM syncfeed.save(tbl, '{"unread": null}');
    END IF;
END $$;
-- A server-stamped column for clients that filter on a timestamp.
--
-- The trigger comes first, so that a live write keeps its own stamp. The backfill then works below
-- all triggers, and the index comes last, so that the backfill need not maintain it.
--
-- Updating a full block's rows at once moves them all, which doubles the table and writes to every
-- index. So a stretch of blocks is filled an eighth at a time. The first eighth moves out; each later
-- one fits, as a HOT update, in the room that the commit before it left.

CREATE FUNCTION syncfeed.time_options(tbl regclass, stamp name, batch_size int) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    config jsonb := syncfeed.require_tracked(tbl);
    stamp_name text := syncfeed.column_to_keep(tbl, stamp, '{timestamptz}');
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('stamp', stamp, 'batch_size', batch_size));
    IF batch_size < 1 THEN
        PERFORM syncfeed.refuse(format('batch_size %s is out of range', batch_size), 'Pass 1 or more.');
    ELSIF syncfeed.is_in_rule(tbl, stamp_name) OR EXISTS (
        SELECT FROM syncfeed.members(tbl) AS member JOIN pg_partitioned_table ON partrelid = member.oid
        JOIN pg_attribute ON attrelid = partrelid AND attnum = ANY (partattrs) WHERE attname = stamp_name)
    THEN
        PERFORM syncfeed.refuse(format('column "%s" is in a merge rule or a partition key', stamp_name),
                                'The server overwrites the stamp on every write, so give it a column of its own.');
    END IF;
    RETURN jsonb_build_object('stamp', stamp_name);
END $$;

CREATE FUNCTION syncfeed.start_time(tbl regclass, options jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.add_missing_column(tbl, options ->> 'stamp', 'timestamptz');
    SELECT syncfeed.drop_indexes(syncfeed.our_indexes(tbl, 'sync_time_idx'));
    SELECT syncfeed.save(tbl, jsonb_build_object('time', options || '{"ready": false}'));
$$;

CREATE FUNCTION syncfeed.time_index_columns(tbl regclass) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_remove(ARRAY[config #>> '{tracking,owner}', config #>> '{time,stamp}'], NULL) FROM syncfeed.config(tbl) AS config
$$;

CREATE TYPE syncfeed.backfill_state AS (
    leaves regclass[],     -- those still to do; the first is in hand
    file oid,              -- a rewrite moves rows, and starts the leaf over
    next_block bigint,
    end_block bigint,
    eighths int,           -- how much of the stretch in hand is filled
    stretch_end bigint,
    first_skipped bigint,  -- the blocks to come back to
    last_skipped bigint,
    pause float8,          -- seconds to wait before the next batch
    rows_done bigint,
    blocks_done bigint,
    blocks_total bigint,
    started timestamptz,
    announced timestamptz
);

CREATE FUNCTION syncfeed.begin_backfill(tbl regclass) RETURNS syncfeed.backfill_state
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state syncfeed.backfill_state;
BEGIN
    state.leaves := nullif(syncfeed.leaves(tbl), '{}');
    state.blocks_total := sum(pg_relation_size(leaf)) / current_setting('block_size')::int FROM unnest(state.leaves) AS leaf;
    SELECT 0, 0, 0, 0, 0, clock_timestamp(), clock_timestamp()
    INTO state.next_block, state.eighths, state.pause, state.rows_done, state.blocks_done, state.started, state.announced;
    PERFORM syncfeed.announce(tbl, 'backfilling', syncfeed.is_large(tbl), 0);
    RETURN state;
END $$;

CREATE FUNCTION syncfeed.backfill_batch(tbl regclass, sources text[], batch_size int, online boolean, INOUT state syncfeed.backfill_state)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch record;
BEGIN
    state.pause := 0;
    state.eighths := CASE WHEN online THEN state.eighths + 1 ELSE 8 END;
    SELECT * INTO batch FROM syncfeed.backfill(
        state.leaves[1], sources, state.next_block, coalesce(state.stretch_end, state.end_block), batch_size, state.eighths);
    state.rows_done := state.rows_done + batch.filled;
    IF state.eighths < 8 THEN
        state.stretch_end := coalesce(state.stretch_end, greatest(batch.next_block, state.next_block + 1));
        IF batch.filled = 0 THEN
            state.eighths := 7;
        END IF;
        RETURN;
    END IF;
    SELECT 0, NULL INTO state.eighths, state.stretch_end;
    state.blocks_done := state.blocks_done + greatest(batch.next_block - state.next_block, 0);
    state.next_block := batch.next_block;
    state.end_block := least(state.end_block, batch.block_count);
    state.first_skipped := least(state.first_skipped, batch.first_skipped);
    state.last_skipped := greatest(state.last_skipped, batch.last_skipped);

    IF batch.file <> state.file OR state.next_block >= state.end_block THEN
        IF batch.file <> state.file THEN
            SELECT 0, NULL INTO state.next_block, state.end_block;
        ELSIF state.first_skipped IS NOT NULL THEN
            SELECT state.first_skipped, state.last_skipped + 1, 0.2 INTO state.next_block, state.end_block, state.pause;
        ELSE
            SELECT 0, NULL, nullif(state.leaves[2:], '{}'), NULL INTO state.next_block, state.end_block, state.leaves, batch.file;
        END IF;
        SELECT NULL, NULL INTO state.first_skipped, state.last_skipped;
    END IF;
    state.file := batch.file;

    IF clock_timestamp() > state.announced + interval '1 s' OR state.leaves IS NULL AND syncfeed.is_large(tbl) THEN
        state.announced := clock_timestamp();
        PERFORM syncfeed.announce(tbl, CASE WHEN state.pause > 0 THEN 'waiting for locked rows' ELSE 'backfilling' END, true,
                                  state.rows_done, least(1, state.blocks_done::float8 / nullif(state.blocks_total, 0)), state.started);
    END IF;
END $$;

CREATE PROCEDURE syncfeed.backfill_all(tbl regclass, sources text[], batch_size int) LANGUAGE plpgsql AS $$
DECLARE
    state syncfeed.backfill_state;
BEGIN
    IF NOT syncfeed.can_commit() THEN
        -- Polling for locked rows while holding others would be a deadlock that Postgres cannot see.
        PERFORM syncfeed.warn_if_blocking(tbl, false, 'it is backfilled');
        CALL syncfeed.lock(tbl, 'EXCLUSIVE');
    END IF;
    state := syncfeed.begin_backfill(tbl);
    WHILE state.leaves IS NOT NULL LOOP
        CALL syncfeed.commit_if_online();
        PERFORM pg_catalog.pg_sleep(state.pause);
        state := syncfeed.backfill_batch(tbl, sources, batch_size, syncfeed.can_commit(), state);
    END LOOP;
    CALL syncfeed.commit_if_online();
END $$;

CREATE PROCEDURE @extschema@.sync_track_time(
    tbl regclass, stamp name = 'synced_at', backfill_from name[] = NULL, batch_size int = 10000)
LANGUAGE plpgsql AS $$
DECLARE
    options pg_catalog.jsonb;
    sources pg_catalog.text[];
BEGIN
    CALL syncfeed.begin_work(tbl);
    options := syncfeed.time_options(tbl, stamp, batch_size);
    sources := syncfeed.require_columns(tbl, COALESCE(backfill_from, '{}'), '{pg_catalog.timestamptz,pg_catalog.timestamp,pg_catalog.date}');
    PERFORM syncfeed.refuse_generated(tbl, sources, false);
    IF syncfeed.section_differs(tbl, 'time', options) THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.start_time(tbl, options);
        CALL syncfeed.commit_if_online();
    END IF;
    IF syncfeed.section_differs(tbl, 'time', '{"ready": true}') THEN
        CALL syncfeed.backfill_all(tbl, sources, batch_size);
    END IF;
    CALL syncfeed.ensure_index(tbl, syncfeed.time_index_columns(tbl), 'sync_time_idx');
    PERFORM syncfeed.save(tbl, pg_catalog.jsonb_build_object('time', pg_catalog.jsonb_set(syncfeed.section(tbl, 'time'), '{ready}', 'true')));
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_track_time IS 'keeps a server-stamped timestamp column for clients that filter on one';

CREATE PROCEDURE @extschema@.sync_untrack_time(tbl regclass) LANGUAGE plpgsql AS $$
BEGIN
    CALL syncfeed.begin_work(tbl);
    IF syncfeed.section(tbl, 'time') IS NOT NULL THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.drop_indexes(syncfeed.our_indexes(tbl, 'sync_time_idx'));
        PERFORM syncfeed.save(tbl, '{"time": null}');
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_untrack_time IS 'stops stamping a table''s timestamp column, and leaves the column';
-- Registering merge rules.

CREATE FUNCTION syncfeed.rules_without(tbl regclass, clock text) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_agg(rule), '[]') FROM jsonb_array_elements(syncfeed.section(tbl, 'rules')) AS rule
    WHERE rule ->> 'clock' <> clock
$$;

CREATE FUNCTION syncfeed.merge_rule(tbl regclass, clock name, columns name[], ties text, max_skew interval) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    config jsonb := syncfeed.require_tracked(tbl);
    clock_name text := syncfeed.require_column(tbl, clock);
    column_names text[] := syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, columns));
    governed text[] := column_names || clock_name;
    others jsonb := syncfeed.rules_without(tbl, clock_name);
    taken text;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('clock', clock, 'ties', ties, 'max_skew', max_skew));
    PERFORM syncfeed.require_ordered(tbl, clock_name), syncfeed.refuse_generated(tbl, governed, true);
    ties := lower(trim(ties));
    IF ties NOT IN ('incoming', 'stored', 'row') OR ties = 'row' AND columns IS NULL THEN
        PERFORM syncfeed.refuse(format('ties cannot be "%s" here', ties),
                                'Pass ''incoming'' or ''stored'', or for a rule that names its columns also ''row''.');
    ELSIF max_skew NOT BETWEEN interval '0' AND interval '10000 years' THEN
        PERFORM syncfeed.refuse('max_skew is out of range', 'Pass an interval from 0 to 10000 years.');
    ELSIF columns IS NULL AND others @> '[{"columns": null}]' THEN
        PERFORM syncfeed.refuse(format('table "%s" already has a rule for the row', syncfeed.label(tbl)),
                                'Name this rule''s columns, or run CALL sync_drop_merge_rule() on the other.');
    END IF;

    SELECT min(name) INTO taken FROM unnest(governed) AS name
    WHERE config #> '{tracking,key}' ? name
       OR name IN (config #>> '{tracking,owner}', config #>> '{reads,watermark}', config #>> '{time,stamp}', 'sync_version')
       OR EXISTS (SELECT FROM jsonb_array_elements(others) AS rule WHERE rule ->> 'clock' = name OR rule -> 'columns' ? name);
    IF taken IS NOT NULL THEN
        PERFORM syncfeed.refuse(format('column "%s" of table "%s" cannot be in this rule', taken, syncfeed.label(tbl)),
                                'A column has at most one rule, and the key, the owner, the watermark and the stamps have none.');
    END IF;
    RETURN jsonb_build_object('clock', clock_name, 'columns', column_names, 'ties', ties,
                              'max_skew_microseconds', (extract(epoch FROM max_skew) * 1000000)::bigint);
END $$;

CREATE FUNCTION syncfeed.has_rule(tbl regclass, wanted jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM jsonb_array_elements(syncfeed.section(tbl, 'rules')) AS rule WHERE rule = wanted)
$$;

CREATE FUNCTION syncfeed.put_rule(tbl regclass, rule jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.save(tbl, jsonb_build_object('rules', syncfeed.rules_without(tbl, rule ->> 'clock') || rule))
$$;

CREATE PROCEDURE @extschema@.sync_merge_rule(
    tbl regclass, clock name, columns name[] = NULL, ties text = 'incoming', max_skew interval = '1 minute')
LANGUAGE plpgsql AS $$
BEGIN
    CALL syncfeed.begin_work(tbl);
    IF NOT syncfeed.has_rule(tbl, syncfeed.merge_rule(tbl, clock, columns, ties, max_skew)) THEN
        CALL syncfeed.lock(tbl, 'SHARE ROW EXCLUSIVE');
        PERFORM syncfeed.put_rule(tbl, syncfeed.merge_rule(tbl, clock, columns, ties, max_skew));
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_merge_rule IS 'lets the newer write win, for a row or for a group of its columns';

CREATE PROCEDURE @extschema@.sync_drop_merge_rule(tbl regclass, clock name) LANGUAGE plpgsql AS $$
BEGIN
    CALL syncfeed.begin_work(tbl);
    PERFORM syncfeed.require_arguments(pg_catalog.jsonb_build_object('clock', clock)), syncfeed.require_tracked(tbl);
    clock := syncfeed.require_column(tbl, clock);
    IF NOT syncfeed.section_differs(tbl, 'rules', pg_catalog.jsonb_build_array(pg_catalog.jsonb_build_object('clock', clock))) THEN
        CALL syncfeed.lock(tbl, 'SHARE ROW EXCLUSIVE');
        PERFORM syncfeed.save(tbl, pg_catalog.jsonb_build_object('rules', syncfeed.rules_without(tbl, clock)));
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_drop_merge_rule IS 'removes the merge rule that has this clock';
-- What the extension's owner runs, and what anybody can look at.

CREATE FUNCTION syncfeed.require_extension_owner() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_has_role(extowner, 'USAGE') FROM pg_extension WHERE extname = 'pg_syncfeed' THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'must be owner of extension pg_syncfeed', HINT = 'Run this as the role that created the extension.';
    END IF;
END $$;

CREATE FUNCTION syncfeed.store_identity(fn jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    LOCK TABLE syncfeed.identity IN SHARE ROW EXCLUSIVE MODE;
    DELETE FROM syncfeed.identity;
    INSERT INTO syncfeed.identity VALUES (fn ->> 'schema', fn ->> 'name');
$$;

CREATE PROCEDURE @extschema@.sync_set_identity(fn text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM syncfeed.require_extension_owner(), syncfeed.require_arguments(pg_catalog.jsonb_build_object('fn', fn));
    PERFORM syncfeed.store_identity(syncfeed.require_function(fn, ''));
END $$;
COMMENT ON PROCEDURE @extschema@.sync_set_identity IS 'names the function that returns the current user''s id';

CREATE FUNCTION syncfeed.prune_cutoff(older_than interval) RETURNS timestamptz
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.require_extension_owner(), syncfeed.require_arguments(jsonb_build_object('older_than', older_than));
    SELECT syncfeed.refuse('older_than must not be negative', 'Pass the longest time that a device may stay away.')
    WHERE older_than < interval '0';
    SELECT clock_timestamp() - least(older_than, interval '1000 years');
$$;

-- Prunes a stretch of the history's blocks, and returns the next block; NULL at the end.
--
-- Only versions below the oldest open transaction go, so one mark for each owner, at the highest
-- version removed, tells exactly which frontiers can have missed one. The newest reset of an owner
-- stays as it is, because a mark would also reset cursors that merely have an older id open.
CREATE FUNCTION syncfeed.prune_batch(first_block bigint, cutoff timestamptz) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    end_block bigint := first_block + 256;
    first_row tid := format('(%s,0)', first_block);
    end_row tid := format('(%s,0)', end_block);
    oldest_open bigint := pg_snapshot_xmin(pg_current_snapshot())::text;
    tables oid[] := ARRAY(SELECT relid FROM syncfeed.tracked WHERE relid IS NOT NULL);
BEGIN
    WITH removed AS (
        DELETE FROM syncfeed.history AS old
        WHERE ctid >= first_row AND ctid < end_row AND version < oldest_open
          AND (relid <> ALL (tables) OR written_at < cutoff AND (NOT is_reset OR cause <> 'pruned' AND EXISTS (
              SELECT FROM syncfeed.history AS newer
              WHERE (newer.relid, newer.owner_hash, newer.is_reset) = (old.relid, old.owner_hash, true)
                AND newer.version > old.version AND newer.cause <> 'pruned' OFFSET 0)))
        RETURNING relid, owner_hash, version),
    highest AS (
        SELECT relid, owner_hash, max(version) AS version,
               (SELECT mark.ctid FROM syncfeed.history AS mark
                WHERE (mark.relid, mark.owner_hash, mark.is_reset, mark.cause) = (removed.relid, removed.owner_hash, true, 'pruned')
                LIMIT 1) AS mark
        FROM removed WHERE relid = ANY (tables) GROUP BY relid, owner_hash),
    replaced AS (
        DELETE FROM syncfeed.history WHERE ctid = ANY (ARRAY(SELECT mark FROM highest)) RETURNING relid, owner_hash, version)
    INSERT INTO syncfeed.history (relid, owner_hash, version, sequence, written_at, is_reset, cause)
    SELECT relid, owner_hash, greatest(highest.version, replaced.version), 0, now(), true, 'pruned'
    FROM highest LEFT JOIN replaced USING (relid, owner_hash);

    IF end_block * current_setting('block_size')::int < pg_relation_size('syncfeed.history') THEN
        RETURN end_block;
    END IF;
    DELETE FROM syncfeed.tracked WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid);
    UPDATE syncfeed.instance SET pruned_at = now();
    RETURN NULL;
END $$;

CREATE PROCEDURE @extschema@.sync_prune(older_than interval = '30 days') LANGUAGE plpgsql AS $$
DECLARE
    cutoff pg_catalog.timestamptz := syncfeed.prune_cutoff(older_than);
    next_block bigint := 0;
BEGIN
    CALL syncfeed.begin_work('syncfeed.history');
    WHILE next_block IS NOT NULL LOOP
        -- Two batches at once could each move the same mark. Writers and readers do not wait for this mode.
        LOCK TABLE syncfeed.history IN SHARE UPDATE EXCLUSIVE MODE;
        next_block := syncfeed.prune_batch(next_block, cutoff);
        CALL syncfeed.commit_if_online();
    END LOOP;
    CALL syncfeed.end_work('syncfeed.history');
END $$;
COMMENT ON PROCEDURE @extschema@.sync_prune IS 'removes old tombstones, in batches';

CREATE FUNCTION @extschema@.sync_resync(tbl regclass = NULL, user_id text = NULL) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_resync';
CREATE FUNCTION @extschema@.sync_resync(tbl regclass, user_uuid uuid) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_resync';
CREATE FUNCTION @extschema@.sync_resync(tbl regclass, user_number bigint) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_resync';
COMMENT ON FUNCTION @extschema@.sync_resync(regclass, text) IS 'makes devices download one table, or all, again';
COMMENT ON FUNCTION @extschema@.sync_resync(regclass, uuid) IS 'makes devices download one table, or all, again';
COMMENT ON FUNCTION @extschema@.sync_resync(regclass, bigint) IS 'makes devices download one table, or all, again';

-- The part of sync_check that is not about one tracked table's state: [[table, severity, problem, hint], ...]
CREATE FUNCTION syncfeed.findings() RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT json_agg(finding) FROM (
        SELECT json_build_array(syncfeed.label(tgrelid), 'error', 'it has pg_syncfeed''s triggers, but is not tracked',
                                'After a restore of the schema alone, run CALL sync_track() again, or sync_untrack().')
        FROM pg_trigger
        WHERE tgfoid = 'syncfeed.stamp'::regproc AND tgparentid = 0 AND NOT EXISTS (SELECT FROM syncfeed.tracked WHERE relid = tgrelid)
        UNION ALL
        SELECT json_build_array(syncfeed.label(relid), 'error', format('partition "%s" is half detached', member.relname),
                                'Run ALTER TABLE ... DETACH PARTITION ... FINALIZE.')
        FROM syncfeed.tracked, syncfeed.members(relid) AS member JOIN pg_inherits ON inhrelid = member.oid WHERE inhdetachpending
        UNION ALL
        SELECT json_build_array(NULL, 'error', format('event trigger "%s" is not enabled always, so DDL may go unnoticed', evtname),
                                'Run ALTER EVENT TRIGGER ... ENABLE ALWAYS, and sync_resync() if tracked tables changed.')
        FROM pg_event_trigger WHERE evtfoid IN ('syncfeed.ddl_starts'::regproc, 'syncfeed.ddl_ends'::regproc) AND evtenabled <> 'A'
        UNION ALL
        SELECT json_build_array(syncfeed.label(relid), 'warning',
                                format('its tombstones are not being pruned: %s are kept, the oldest from %s', count(*), min(written_at)::date),
                                'Schedule CALL sync_prune().')
        FROM syncfeed.history JOIN syncfeed.tracked USING (relid), syncfeed.instance
        WHERE NOT is_reset AND coalesce(pruned_at < now() - interval '30 days', true)
        GROUP BY relid HAVING count(*) >= 100000 OR min(written_at) < now() - interval '60 days'
    ) AS findings (finding)
$$;

CREATE FUNCTION @extschema@.sync_check() RETURNS TABLE (table_name text, severity text, problem text, hint text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_check';
COMMENT ON FUNCTION @extschema@.sync_check IS 'what is wrong with tracked tables; no rows when all is well';

CREATE VIEW @extschema@.sync_tables WITH (security_barrier) AS
SELECT syncfeed.label(relid) AS table_name,
       relid::regclass AS tbl,
       tracking.feed,
       CASE WHEN (config -> 'ready')::boolean AND config #> '{time,ready}' IS DISTINCT FROM 'false' THEN 'ready'
            WHEN is_claimed THEN 'adopting' ELSE 'interrupted' END AS state,
       tracking.owner, tracking.owner IS NULL AS everyone, tracking.key, tracking.columns, tracking.exclude,
       tracking.soft_delete, tracking.skip_unchanged, tracking.ignore, tracking.notify, tracking.numbers_as_text,
       nullif(config -> 'reads', 'null') - 'registered' AS reads,
       nullif(config -> 'unread', 'null') AS unread,
       config #>> '{time,stamp}' AS stamp,
       (SELECT jsonb_agg(rule - 'max_skew_microseconds' || jsonb_build_object(
                   'max_skew', justify_hours((rule ->> 'max_skew_microseconds')::bigint * interval '1 microsecond')))
        FROM jsonb_array_elements(config -> 'rules') AS rule) AS merge_rules,
       (SELECT count(*) FROM syncfeed.history WHERE history.relid = tracked.relid AND NOT is_reset) AS tombstones,
       (SELECT sum(pg_relation_size(indexrelid))::bigint FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
        WHERE indrelid = ANY (syncfeed.leaves(relid)) AND attname = 'sync_version') AS index_bytes,
       work.phase, work.rows_done, work.rows_total, work.seconds_left * interval '1 second' AS time_left
FROM syncfeed.tracked
CROSS JOIN LATERAL (
    SELECT relid = ANY (ARRAY(SELECT objid FROM pg_locks JOIN pg_database ON pg_database.oid = database AND datname = current_database()
                              WHERE classid = 'pg_extension'::regclass AND objsubid = 1))) AS claim (is_claimed)
LEFT JOIN (SELECT relid AS busy, phase, rows_done, rows_total, seconds_left FROM syncfeed.progress) AS work ON is_claimed AND busy = relid,
jsonb_to_record(config -> 'tracking') AS tracking (
    feed text, owner name, key name[], columns name[], exclude name[], soft_delete name, skip_unchanged boolean,
    ignore name[], notify boolean, numbers_as_text boolean)
WHERE has_any_column_privilege(relid, 'SELECT');
COMMENT ON VIEW @extschema@.sync_tables IS 'the tracked tables that the caller may read: their options, state and size';
-- What src/tracking/follow.rs compares before and after DDL. It runs under a snapshot of the past,
-- so it reads only catalog tables: functions such as format_type would answer for the present.
CREATE FUNCTION syncfeed.shape(tbl oid) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN json_build_object(
        'name', json_build_object('schema', nspname, 'name', relname),
        'columns', ARRAY(
            SELECT json_build_object(
                'number', attnum, 'name', attname, 'type', atttypid::bigint, 'typmod', atttypmod,
                'collation', attcollation::bigint,
                'expression', (SELECT adbin FROM pg_attrdef WHERE attgenerated <> '' AND (adrelid, adnum) = (attrelid, attnum)),
                'has_default', atthasdef OR attidentity <> '' OR typdefault IS NOT NULL OR attname = ANY (ARRAY(
                    SELECT stored.attname FROM pg_attribute AS stored
                    WHERE stored.atthasmissing AND stored.attrelid = ANY (ARRAY(SELECT oid FROM syncfeed.members(tbl))))),
                'parts', CASE WHEN atttypid >= 16384 THEN syncfeed.type_parts(atttypid) ELSE '{}' END)
            FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
            WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        'members', ARRAY(
            SELECT json_build_object(
                'oid', member.oid::bigint, 'file', member.relfilenode::bigint,
                'is_permanent', member.relpersistence = 'p' AND member.relkind IN ('r', 'p'),
                'triggers', (SELECT string_agg(mode, '') FROM syncfeed.trigger_modes(member)))
            FROM syncfeed.members(tbl) AS member ORDER BY member.oid),
        'keys', ARRAY(
            SELECT to_json(indkey[:indnkeyatts - 1]) FROM pg_index
            WHERE indrelid = tbl AND indisunique AND indisvalid AND indpred IS NULL AND indkey[:indnkeyatts - 1] <@ ARRAY(
                SELECT attnum FROM pg_attribute WHERE attrelid = tbl AND attnotnull)
            ORDER BY indexrelid))
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = tbl;
END $$;

-- The enum labels and the fields of composites, anywhere inside a type.
CREATE FUNCTION syncfeed.type_parts(type oid) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH RECURSIVE types (oid) AS (
            SELECT type
            UNION
            SELECT inner_type FROM types JOIN pg_type USING (oid), LATERAL (
                SELECT typelem UNION ALL SELECT typbasetype
                UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
                UNION ALL SELECT rngsubtype FROM pg_range WHERE types.oid IN (rngtypid, rngmultitypid)) AS inside (inner_type)
            WHERE inner_type >= 16384)
        SELECT coalesce(json_object_agg(id, part), '{}') FROM (
            SELECT 'label ' || pg_enum.oid, enumlabel::text FROM types JOIN pg_enum ON enumtypid = types.oid
            UNION ALL
            SELECT 'fields ' || types.oid, string_agg(format('%I %s', attname, atttypid), ',' ORDER BY attnum)
            FROM types JOIN pg_type USING (oid) JOIN pg_attribute ON attrelid = typrelid AND attnum > 0 GROUP BY types.oid
        ) AS parts (id, part));
END $$;
-- Default privileges may have granted the private tables to somebody, or withheld our functions.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE ALL ON %s FROM %s', oid::regclass, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_class, aclexplode(relacl) WHERE relnamespace = 'syncfeed'::regnamespace AND grantee <> relowner
        UNION
        SELECT format('REVOKE CREATE ON SCHEMA syncfeed FROM %s', coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_namespace, aclexplode(nspacl) WHERE nspname = 'syncfeed' AND grantee <> nspowner
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA syncfeed TO PUBLIC;
GRANT SELECT ON @extschema@.sync_tables TO PUBLIC;

-- Last, so that they do not fire for this script.
CREATE EVENT TRIGGER syncfeed_ddl_starts ON ddl_command_start EXECUTE FUNCTION syncfeed.ddl_starts();
CREATE EVENT TRIGGER syncfeed_ddl_ends ON ddl_command_end EXECUTE FUNCTION syncfeed.ddl_ends();
ALTER EVENT TRIGGER syncfeed_ddl_starts ENABLE ALWAYS;
ALTER EVENT TRIGGER syncfeed_ddl_ends ENABLE ALWAYS;
