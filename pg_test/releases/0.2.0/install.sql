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
-- All that the procedures ask of the library. src/lib.rs says where each one is.

CREATE FUNCTION syncfeed.stamp() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_stamp';
CREATE FUNCTION syncfeed.after_write() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_after_write';
CREATE FUNCTION syncfeed.truncated() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_truncated';
CREATE FUNCTION syncfeed.config_changed() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_config_changed';
CREATE FUNCTION syncfeed.skip_replicated() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_skip_replicated';
CREATE FUNCTION syncfeed.ddl_starts() RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_ddl_starts';
CREATE FUNCTION syncfeed.ddl_ends() RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_ddl_ends';

CREATE FUNCTION syncfeed.can_commit() RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_can_commit';
CREATE FUNCTION syncfeed.database_id() RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_database_id';
CREATE FUNCTION syncfeed.record_run() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_record_run';
CREATE FUNCTION syncfeed.is_refused(tbl oid) RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_is_refused';
CREATE FUNCTION syncfeed.links_to(tbl oid) RETURNS TABLE (child oid, inherited text) LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_links_to';
CREATE FUNCTION syncfeed.passes_filter(tbl oid, VARIADIC inputs "any") RETURNS boolean
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'syncfeed_passes_filter';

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
CREATE FUNCTION syncfeed.fill_owner(
    leaf regclass, owner text, first_block bigint, end_block bigint, batch_size int, eighths int,
    OUT filled bigint, OUT next_block bigint, OUT first_skipped bigint, OUT last_skipped bigint,
    OUT block_count bigint, OUT file oid)
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_fill_owner';
CREATE FUNCTION syncfeed.check_link(tbl regclass, link jsonb, is_adopted boolean) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_check_link';
CREATE FUNCTION syncfeed.keys_of_strays(tbl regclass, owner text) RETURNS TABLE (key text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_keys_of_strays';
CREATE FUNCTION syncfeed.mend(tbl regclass, owner text, key text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_mend';
CREATE FUNCTION syncfeed.parse_filter(tbl regclass, filter text) RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_parse_filter';
CREATE FUNCTION syncfeed.try_filter(tbl regclass, filter text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_try_filter';

CREATE FUNCTION syncfeed.release(tbl regclass) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_release';

-- These raise unless the caller owns the extension.
CREATE FUNCTION syncfeed.prune_blocks(first_block bigint, end_block bigint, cutoff timestamptz) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_prune_blocks';
CREATE FUNCTION syncfeed.forget_user(user_id text, feed text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_forget_user';

DO $$
DECLARE
    private text;
BEGIN
    FOREACH private IN ARRAY '{tracked,identity,instance,history,progress,former_names,runs,devices}'::text[] LOOP
        EXECUTE format('CREATE TRIGGER skip_replicated BEFORE INSERT OR UPDATE OR DELETE ON syncfeed.%1$I
                            FOR EACH ROW EXECUTE FUNCTION syncfeed.skip_replicated();
                        ALTER TABLE syncfeed.%1$I ENABLE REPLICA TRIGGER skip_replicated', private);
    END LOOP;
    FOREACH private IN ARRAY '{tracked,identity,instance,former_names}'::text[] LOOP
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
            ('sync_fetch', 'fetch',
             '<user>, request json = ''{}'', feed text = ''default''',
             'RETURNS json',
             'the page that a JSON request asks for, as the document of sync_pull'),
            ('sync_groups', 'groups',
             '<user>, feed text = ''default''',
             'RETURNS TABLE (groups text, group_id text)',
             'the groups whose rows reach a user, with the function that gives each'),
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

-- The same as a configuration knows it.
CREATE FUNCTION syncfeed.table_name(tbl oid) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('schema', nspname, 'name', relname)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = tbl
$$;

CREATE FUNCTION syncfeed.names(list jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT jsonb_array_elements_text(list)) WHERE jsonb_typeof(list) = 'array'
$$;

CREATE FUNCTION syncfeed.base_type(type oid) RETURNS regtype
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE types (oid, depth) AS (
        SELECT type, 0
        UNION ALL
        SELECT typbasetype, depth + 1 FROM types JOIN pg_type USING (oid) WHERE typtype = 'd')
    SELECT oid FROM types ORDER BY depth DESC LIMIT 1
$$;

-- A column's type, under any domains.
CREATE FUNCTION syncfeed.column_type(tbl oid, column_name text) RETURNS regtype
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.base_type(atttypid) FROM pg_attribute WHERE attrelid = tbl AND attname = column_name
$$;

-- By itself, or inside an expression.
CREATE FUNCTION syncfeed.is_in_partition_key(tbl oid, column_name text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM syncfeed.members(tbl) AS member JOIN pg_attribute ON attrelid = member.oid AND attname = column_name
        JOIN pg_depend ON (classid, objid, objsubid, refobjid, deptype) = ('pg_class'::regclass, attrelid, attnum, attrelid, 'i'))
$$;

-- Since Postgres 18, a NOT NULL that is NOT VALID leaves the NULLs that were there.
CREATE FUNCTION syncfeed.is_never_null(attribute pg_attribute) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT attribute.attnotnull AND NOT EXISTS (
        SELECT FROM pg_constraint
        WHERE conrelid = attribute.attrelid AND contype = 'n' AND conkey = ARRAY[attribute.attnum] AND NOT convalidated)
$$;

-- text, uuid or integer; NULL for a type that can be the id of no user or group.
CREATE FUNCTION syncfeed.type_kind(type oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN oid = 'uuid'::regtype THEN 'uuid'
                WHEN oid = ANY ('{int2,int4,int8}'::regtype[]) THEN 'integer'
                WHEN typcategory = 'S' THEN 'text' END
    FROM pg_type WHERE oid = syncfeed.base_type(type)
$$;

CREATE FUNCTION syncfeed.id_kind(tbl oid, column_name text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.type_kind(atttypid) FROM pg_attribute WHERE attrelid = tbl AND attname = column_name
$$;

-- Where policies hide rows from the caller, any row may be one.
CREATE FUNCTION syncfeed.has_row_where(tbl regclass, condition text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer boolean;
BEGIN
    IF row_security_active(tbl) THEN
        RETURN EXISTS (SELECT FROM unnest(syncfeed.leaves(tbl)) AS leaf WHERE pg_relation_size(leaf) > 0);
    END IF;
    EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %s)', tbl, condition) INTO answer;
    RETURN answer;
END $$;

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
-- A table's owner columns, as the `tracking` of its configuration has them.

-- [{"column", "groups"}, ...], with sync_track's own first. It is empty for everyone.
CREATE FUNCTION syncfeed.owners(tracking jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE jsonb_typeof(tracking -> 'owner')
               WHEN 'array' THEN tracking -> 'owner'
               WHEN 'string' THEN jsonb_build_array(jsonb_build_object('column', tracking -> 'owner', 'groups', NULL))
               ELSE '[]' END
$$;

-- The reverse, in the form that syncfeed.config gives and syncfeed.save takes: a list only for a shared table.
CREATE FUNCTION syncfeed.with_owners(tracking jsonb, owners jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT tracking || jsonb_build_object(
        'owner', CASE WHEN jsonb_array_length(owners) > 1 OR owners #> '{0,groups}' <> 'null' THEN owners ELSE owners #> '{0,column}' END)
$$;

-- The same as rows, with a `place` that counts from 0. `groups` is NULL in a column of user ids.
CREATE FUNCTION syncfeed.owner_columns(tracking jsonb) RETURNS TABLE (place int, column_name text, groups jsonb, owner jsonb)
LANGUAGE sql IMMUTABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    SELECT number::int - 1, item ->> 'column', nullif(item -> 'groups', 'null'), item
    FROM jsonb_array_elements(syncfeed.owners(tracking)) WITH ORDINALITY AS items (item, number)
$$;

CREATE FUNCTION syncfeed.first_owner(tracking jsonb) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.owners(tracking) #>> '{0,column}'
$$;

-- The kind of user id that an owner column takes: its own, or that of its function's argument.
CREATE FUNCTION syncfeed.user_kind(tbl oid, owner jsonb) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN takes IS NULL THEN syncfeed.id_kind(tbl, owner ->> 'column')
                WHEN takes IN ('int2', 'int4', 'int8') THEN 'integer'
                WHEN takes = 'uuid' THEN 'uuid' ELSE 'text' END
    FROM (SELECT owner #>> '{groups,takes}') AS argument (takes)
$$;

-- The kind of user id that a feed's other tables have. It tells no more than the catalogs do.
CREATE FUNCTION syncfeed.feed_kind(feed text, other_than oid) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.user_kind(relid, syncfeed.owners(config -> 'tracking') -> 0) FROM syncfeed.tracked
    WHERE config #>> '{tracking,feed}' = feed AND syncfeed.first_owner(config -> 'tracking') IS NOT NULL AND relid <> other_than
    LIMIT 1
$$;
-- Finding a `groups` function, and the tables that it reads.

-- The functions that a typed name can mean: with an argument list at most one, and else every overload.
-- It has no search_path of its own, because the name is the caller's.
CREATE FUNCTION syncfeed.functions_called(typed text) RETURNS oid[]
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF pg_catalog.regexp_like(typed, '\([^()]*[^()\s][^()]*\)\s*$') THEN
        RETURN ARRAY[pg_catalog.to_regprocedure(typed)::pg_catalog.oid];
    END IF;
    RETURN syncfeed.overloads(typed, pg_catalog.current_schemas(false));
EXCEPTION WHEN syntax_error OR invalid_name OR invalid_text_representation OR invalid_parameter_value OR undefined_object THEN
    RETURN '{}';
END $$;

-- Those in the first schema that has any. A name that is not found as SQL reads it is tried as it stands.
CREATE FUNCTION syncfeed.overloads(typed text, path name[]) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH bare (text) AS (SELECT trim(regexp_replace(typed, '\(\s*\)\s*$', ''))),
    readings (parts, rank) AS (SELECT parse_ident(text), 1 FROM bare UNION ALL SELECT string_to_array(text, '.'), 2 FROM bare)
    SELECT coalesce((
        SELECT array_agg(pg_proc.oid)
        FROM readings JOIN pg_proc ON proname = parts[cardinality(parts)]::name JOIN pg_namespace ON pg_namespace.oid = pronamespace
        WHERE CASE cardinality(parts) WHEN 1 THEN nspname = ANY (path) WHEN 2 THEN nspname = parts[1]::name END
        GROUP BY rank, nspname ORDER BY rank, array_position(path, nspname) LIMIT 1), '{}')
$$;

-- Why a function cannot give the groups of a column of this kind; NULL if it can.
CREATE FUNCTION syncfeed.unfitness(fn pg_proc, kind text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN fn.pronargs <> 1 OR syncfeed.type_kind(fn.proargtypes[0]) IS NULL THEN 'does not take one text, uuid or integer'
                WHEN NOT fn.proretset THEN 'does not return a set'
                WHEN syncfeed.type_kind(fn.prorettype) IS DISTINCT FROM kind
                    THEN format('returns %s, and the column holds %s ids', fn.prorettype::regtype, kind)
                WHEN fn.provolatile = 'v' THEN 'is volatile' END
$$;

-- {"schema", "name", "takes"} of the one among these overloads that suits the column and the feed.
CREATE FUNCTION syncfeed.require_groups(tbl regclass, column_name text, typed text, overloads oid[], user_kind text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := syncfeed.id_kind(tbl, column_name);
    best record;
BEGIN
    SELECT nspname, proname, typname, problem, count(*) OVER (PARTITION BY problem IS NULL, is_foreign) AS equals INTO best
    FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
    LEFT JOIN pg_type ON pg_type.oid = syncfeed.base_type(proargtypes[0]), syncfeed.unfitness(pg_proc, kind) AS problem,
    coalesce(syncfeed.type_kind(proargtypes[0]) <> user_kind, false) AS is_foreign
    WHERE pg_proc.oid = ANY (overloads) AND prokind = 'f' AND pronamespace <> pg_my_temp_schema()
    ORDER BY problem IS NOT NULL, is_foreign, pronargs <> 1 LIMIT 1;
    IF NOT FOUND THEN
        RAISE undefined_function USING
            MESSAGE = format('function %s does not exist', left(typed, 200)),
            HINT = 'Give the name of a permanent function, with its schema if that is not on the search_path. After it may come the type of its argument, but no argument name.';
    ELSIF best.problem IS NOT NULL THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('function %s cannot give the groups of column "%s" of table "%s": it %s', typed, column_name, syncfeed.label(tbl), best.problem),
            HINT = CASE best.problem WHEN 'is volatile' THEN format('Run ALTER FUNCTION %I.%I STABLE.', best.nspname, best.proname)
                   ELSE format('Name a STABLE function that takes a user id, and RETURNS SETOF %s.', syncfeed.column_type(tbl, column_name)) END;
    ELSIF best.equals > 1 THEN
        RAISE ambiguous_function USING
            MESSAGE = format('several functions are named %s', typed),
            HINT = format('Add the type of its argument, as in groups => %L.', format('%I(%s)', best.proname, best.typname));
    END IF;
    RETURN jsonb_build_object('schema', best.nspname, 'name', best.proname, 'takes', best.typname);
END $$;

-- For src/admin/functions.rs. It runs under a snapshot of the past, so it reads only catalog tables.
CREATE FUNCTION syncfeed.stable_function(schema_name text, function_name text, takes text) RETURNS oid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_proc.oid
    FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace JOIN pg_type ON pg_type.oid = syncfeed.base_type(proargtypes[0])
    WHERE (nspname, proname, typname) = (schema_name::name, function_name::name, takes::name)
      AND pronargs = 1 AND proretset AND provolatile <> 'v'
$$;

-- A function and all that it uses, through other functions, views, policies and partitions. Postgres
-- records these only for a body of parsed SQL.
CREATE FUNCTION syncfeed.objects_used_by(fn oid) RETURNS TABLE (catalog oid, object oid)
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE used (catalog, object) AS (
        SELECT 'pg_proc'::regclass::oid, fn
        UNION
        SELECT further.* FROM used, LATERAL (
            SELECT refclassid, refobjid FROM pg_depend
            WHERE (classid, objid) = (catalog, object) AND catalog <> 'pg_class'::regclass
              AND refclassid = ANY ('{pg_class,pg_proc,pg_operator}'::regclass[])
            UNION ALL
            SELECT 'pg_rewrite'::regclass, oid FROM pg_rewrite WHERE catalog = 'pg_class'::regclass AND ev_class = object AND ev_type = '1'
            UNION ALL
            SELECT 'pg_policy'::regclass, oid FROM pg_policy WHERE catalog = 'pg_class'::regclass AND polrelid = object AND polcmd IN ('r', '*')
            UNION ALL
            SELECT 'pg_class'::regclass, inhrelid FROM pg_inherits WHERE catalog = 'pg_class'::regclass AND inhparent = object) AS further)
    TABLE used
$$;

-- Whether a function whose body Postgres cannot see into is taken to read no table all the same.
CREATE FUNCTION syncfeed.is_taken_to_read_nothing(fn pg_proc) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT fn.provolatile = 'i' AND fn.prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))
        OR EXISTS (SELECT FROM syncfeed.identity JOIN pg_namespace ON nspname = schema_name
                   WHERE (pg_namespace.oid, function_name, 0) = (fn.pronamespace, fn.proname, fn.pronargs))
$$;

-- The tables from which ON UPDATE CASCADE leads to these, and whether a push can start that. It cannot
-- change a row's key.
CREATE FUNCTION syncfeed.cascades_into(tables oid[]) RETURNS TABLE (source oid, can_start boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE sources (source, numbers) AS (
        SELECT unnest(tables), '{}'::int2[]
        UNION
        SELECT confrelid, confkey FROM sources JOIN pg_constraint ON conrelid = source AND confupdtype = 'c')
    SELECT source, bool_or(coalesce(NOT config #> '{tracking,key}' ? attname, false))
    FROM sources JOIN pg_attribute ON attrelid = source AND attnum = ANY (numbers)
    LEFT JOIN syncfeed.tracked ON relid = source OR relid = pg_partition_root(source)
    GROUP BY source
$$;

-- For src/model/closed.rs, which says what the members mean.
CREATE FUNCTION syncfeed.reads_of(fn oid) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH used AS (SELECT * FROM syncfeed.objects_used_by(fn)),
    read (relations) AS (SELECT ARRAY(SELECT object FROM used WHERE catalog = 'pg_class'::regclass ORDER BY 1))
    SELECT json_build_object(
        'relations', relations::bigint[],
        'sources', ARRAY(SELECT json_build_array(source::bigint, can_start) FROM syncfeed.cascades_into(relations) ORDER BY source),
        'opaque', (SELECT min(proname) FROM used JOIN pg_proc ON catalog = 'pg_proc'::regclass AND oid = object
                   WHERE prosqlbody IS NULL AND (oid = fn OR NOT syncfeed.is_taken_to_read_nothing(pg_proc))))
    FROM read
$$;
-- Links to parents, as the `links` of a configuration has them: src/model/link.rs says what the members mean.

CREATE FUNCTION syncfeed.links(config jsonb) RETURNS SETOF jsonb
LANGUAGE sql IMMUTABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_array_elements(config -> 'links')
$$;

-- NULL if the column is not copied from a parent.
CREATE FUNCTION syncfeed.link_of(config jsonb, column_name text) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT link FROM syncfeed.links(config) AS link WHERE link ->> 'owner' = column_name
$$;

-- NULL if it is gone.
CREATE FUNCTION syncfeed.parent_in(link jsonb) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_class.oid FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE (nspname, relname) = ((link #>> '{parent,table,schema}')::name, (link #>> '{parent,table,name}')::name)
$$;

-- The tables that copy one of a table's owner columns, and which. The library of release 0.1.0 cannot
-- say, and works only where there are none.
CREATE FUNCTION syncfeed.children(tbl oid) RETURNS TABLE (child oid, inherited text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM syncfeed.links_to(tbl);
EXCEPTION WHEN undefined_function THEN
    RETURN;
END $$;

-- Raises if these options, or NULL for none, would take away or redefine a column that a child copies.
CREATE FUNCTION syncfeed.require_children_kept(tbl regclass, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    orphaned record;
BEGIN
    SELECT syncfeed.label(child) AS child, inherited INTO orphaned
    FROM syncfeed.children(tbl)
    JOIN syncfeed.owner_columns(syncfeed.config(tbl) -> 'tracking') AS earlier ON earlier.column_name = inherited
    LEFT JOIN syncfeed.owner_columns(options) AS later ON later.column_name = inherited
    WHERE later.column_name IS NULL OR (later.groups IS NULL) <> (earlier.groups IS NULL)
    ORDER BY 1 LIMIT 1;
    IF FOUND THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('column "%s" of table "%s" must stay the owner column that it is, because table "%s" copies it',
                             orphaned.inherited, syncfeed.label(tbl), orphaned.child),
            HINT = format('First run CALL sync_untrack() or sync_unshare() on "%s".', orphaned.child);
    END IF;
END $$;
-- Living beside the application's own event triggers, row triggers, columns and subscriptions.

-- All of our DDL goes through here, with every name qualified. Event triggers expect the search_path
-- of whoever made the CALL, which begin_work has kept. A role that a function switched to does not
-- get it, since that path was another's choice.
CREATE FUNCTION syncfeed.run_ddl(statement text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    callers_path text := nullif(current_setting('syncfeed_call.search_path', true), '');
BEGIN
    IF callers_path IS NOT NULL AND current_user = coalesce(nullif(current_setting('role'), 'none'), session_user) THEN
        PERFORM set_config('search_path', callers_path, true);
    END IF;
    EXECUTE statement;
END $$;

-- The application's triggers on a table that may depend on how many columns it has. One in PL/pgSQL
-- does not if it has no *, and uses NEW and OLD only to name a field or to return them.
CREATE FUNCTION syncfeed.triggers_on_whole_rows(tbl oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(DISTINCT format('"%s"', tgname), ', ')
    FROM syncfeed.members(tbl) AS member JOIN pg_trigger ON tgrelid = member.oid
    JOIN pg_proc ON pg_proc.oid = tgfoid JOIN pg_language ON pg_language.oid = prolang
    WHERE lanname NOT IN ('c', 'internal')
      AND (lanname <> 'plpgsql' OR coalesce(tgoldtable, tgnewtable) IS NOT NULL
           OR regexp_replace(prosrc, '\mreturn\s+(new|old)\M', '', 'gi') ~* '\*|\m(new|old)\M(?!\s*\.)')
$$;

-- `change` is "gains" or "loses".
CREATE FUNCTION syncfeed.warn_of_other_columns(tbl regclass, change text, column_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    triggers text := syncfeed.triggers_on_whole_rows(tbl);
    what text := format('table "%s" %s the column "%s"', syncfeed.label(tbl), change, column_name);
BEGIN
    IF triggers IS NOT NULL THEN
        RAISE WARNING USING
            MESSAGE = format('%s, which may break its trigger %s', what, triggers),
            HINT = 'If a trigger copies whole rows, as with NEW.*, make it name its columns, or make the same change to the table that it copies to.';
    END IF;
    IF change = 'gains' AND EXISTS (SELECT FROM pg_attribute, aclexplode(attacl) WHERE attrelid = tbl AND privilege_type = 'SELECT') THEN
        RAISE WARNING USING
            MESSAGE = format('%s, and has grants on single columns', what),
            HINT = 'A role that reads the feed through such grants needs SELECT on sync_version and on each published column.';
    END IF;
    IF change = 'gains' AND EXISTS (
        SELECT FROM pg_publication_rel WHERE prrelid IN (SELECT oid FROM syncfeed.members(tbl)) AND prattrs IS NULL
        UNION ALL SELECT FROM pg_publication_namespace WHERE pnnspid IN (SELECT relnamespace FROM syncfeed.members(tbl))
        UNION ALL SELECT FROM pg_publication WHERE puballtables)
    THEN
        RAISE WARNING USING
            MESSAGE = format('%s, and is in a publication', what),
            HINT = 'A subscriber stops until its table has the column too, unless the publication lists its columns.';
    END IF;
END $$;

CREATE FUNCTION syncfeed.add_column(tbl regclass, column_name text, definition text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.run_ddl(format('ALTER TABLE %s ADD COLUMN %I %s', tbl, column_name, definition));
    SELECT syncfeed.warn_of_other_columns(tbl, 'gains', column_name);
$$;

-- With no primary key or identity index, a subscriber finds a row by comparing all of its columns.
-- Its own sync_version then differs from the publisher's, and it drops the update or the delete.
CREATE FUNCTION syncfeed.subscription_fault(tbl oid, OUT problem text, OUT hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'it is subscribed with no primary key or replica identity index, so replicated updates and deletes would not find their rows',
           'Add a primary key, or run ALTER TABLE ... REPLICA IDENTITY USING INDEX with the index of its key, on each partition too.'
    WHERE EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid IN (SELECT oid FROM syncfeed.members(tbl)))
      AND EXISTS (SELECT FROM unnest(syncfeed.leaves(tbl)) AS leaf WHERE NOT EXISTS (
          SELECT FROM pg_index WHERE indrelid = leaf AND (indisprimary OR indisreplident) AND indisvalid AND indimmediate))
$$;

-- It only warns, since an error would leave the subscription's slot behind on the publisher.
CREATE FUNCTION syncfeed.subscription_changed() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault record;
BEGIN
    FOR fault IN
        SELECT tgrelid, problem, hint FROM pg_trigger, syncfeed.subscription_fault(tgrelid)
        WHERE tgfoid = 'syncfeed.stamp'::regproc AND tgparentid = 0 AND problem IS NOT NULL
    LOOP
        RAISE WARNING USING
            MESSAGE = format('table "%s" is tracked, and %s', syncfeed.label(fault.tgrelid), fault.problem), HINT = fault.hint;
    END LOOP;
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
    PERFORM pg_catalog.set_config('syncfeed_call.search_path', pg_catalog.current_setting('search_path'), false);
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

-- Returns with the table and its partitions locked. A table that the next step reads is locked first,
-- so that writers are not held up during a wait for it.
CREATE PROCEDURE syncfeed.lock(tbl regclass, mode text = 'ACCESS EXCLUSIVE', also_read regclass = NULL) LANGUAGE plpgsql AS $$
DECLARE
    first_try boolean := true;
BEGIN
    CALL syncfeed.commit_if_online();
    LOOP
        IF also_read IS NOT NULL THEN
            EXECUTE pg_catalog.format('LOCK TABLE %s IN ACCESS SHARE MODE', also_read);
        END IF;
        EXIT WHEN syncfeed.try_lock(tbl, mode, syncfeed.can_commit());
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
                          WHEN 'sync_parent_idx' THEN indnatts = 1
                          ELSE indnatts IN (2, 3) END)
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
        PERFORM syncfeed.run_ddl('DROP INDEX ' || array_to_string(indexes, ', '));
    END IF;
END $$;

CREATE FUNCTION syncfeed.create_index(tbl regclass, columns text[], suffix text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF syncfeed.find_index(tbl, columns) IS NULL THEN
        PERFORM syncfeed.run_ddl(format('CREATE INDEX %I ON %s (%s)', syncfeed.free_index_name(tbl, suffix), tbl,
                                        (SELECT string_agg(quote_ident(name), ', ') FROM unnest(columns) AS name)));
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

CREATE PROCEDURE syncfeed.drop_invalid_indexes(tbl regclass, suffix text) LANGUAGE plpgsql AS $$
BEGIN
    IF syncfeed.invalid_indexes(tbl, suffix) IS NOT NULL THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.drop_indexes(syncfeed.invalid_indexes(tbl, suffix));
        CALL syncfeed.commit_if_online();
    END IF;
END $$;

-- Makes sure that an index leads with these columns. Online, each partition's is built concurrently,
-- and the parent's then only attaches them.
CREATE PROCEDURE syncfeed.ensure_index(tbl regclass, columns text[], suffix text) LANGUAGE plpgsql AS $$
DECLARE
    leaf pg_catalog.regclass;
BEGIN
    CALL syncfeed.drop_invalid_indexes(tbl, suffix);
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
        PERFORM syncfeed.run_ddl(format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', member::regclass, demoted));
    END LOOP;
END $$;

CREATE FUNCTION syncfeed.add_truncate_trigger(member oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = member AND relkind = 'r') THEN
        PERFORM syncfeed.run_ddl(format('CREATE OR REPLACE TRIGGER zzz_syncfeed_truncate AFTER TRUNCATE ON %s
                                         EXECUTE FUNCTION syncfeed.truncated()', member::regclass));
    END IF;
END $$;

CREATE FUNCTION syncfeed.drop_trigger(member oid, trigger_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member AND tgname = trigger_name::name) THEN
        PERFORM syncfeed.run_ddl(format('DROP TRIGGER %I ON %s', trigger_name, member::regclass));
    END IF;
END $$;

CREATE FUNCTION syncfeed.add_triggers(tbl regclass, notify boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    members oid[] := ARRAY(SELECT oid FROM syncfeed.members(tbl));
    -- Postgres keeps an event in memory for each row, so only those who need to hear of these do.
    further_events text := 'INSERT OR UPDATE OR' WHERE notify OR EXISTS (SELECT FROM syncfeed.children(tbl));
BEGIN
    PERFORM syncfeed.run_ddl(format('CREATE OR REPLACE TRIGGER zzz_syncfeed_stamp BEFORE INSERT OR UPDATE ON %s
                                     FOR EACH ROW EXECUTE FUNCTION syncfeed.stamp()', tbl));
    PERFORM syncfeed.run_ddl(format('CREATE OR REPLACE TRIGGER zzz_syncfeed_after AFTER %s DELETE ON %s
                                     FOR EACH ROW EXECUTE FUNCTION syncfeed.after_write()', further_events, tbl));
    PERFORM syncfeed.run_ddl(format('ALTER TABLE %s ENABLE ALWAYS TRIGGER zzz_syncfeed_stamp, ENABLE ALWAYS TRIGGER zzz_syncfeed_after', tbl));
    PERFORM syncfeed.add_truncate_trigger(member), syncfeed.make_triggers_fire_always(member) FROM unnest(members) AS member;
END $$;

CREATE FUNCTION syncfeed.has_triggers(tbl regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT bool_and(mode = 'A') FROM syncfeed.members(tbl) AS member, syncfeed.trigger_modes(member)
$$;
-- Filling a column of ours in a live table, below all triggers.
--
-- Updating a full block's rows at once moves them all, which doubles the table and writes to every
-- index. So a stretch of blocks is filled an eighth at a time. The first eighth moves out; each later
-- one fits, as a HOT update, in the room that the commit before it left.
--
-- A sweep goes over a range of one leaf's blocks, stretch by stretch. It passes over rows that are
-- locked, and another sweep comes back for those.

-- The backfill computes no generated column, and runs none of the triggers behind foreign keys and
-- deferrable constraints. This describes one of those that reads the column; NULL if none does.
CREATE FUNCTION syncfeed.obstacle_to_backfill(tbl regclass, column_name text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT min(pg_describe_object(classid, objid, objsubid))
    FROM syncfeed.members(tbl) AS member JOIN pg_attribute ON attrelid = member.oid AND attname = column_name
    JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum)
    WHERE CASE classid
        WHEN 'pg_constraint'::regclass THEN (SELECT condeferrable OR contype = 'f' FROM pg_constraint WHERE oid = objid)
        WHEN 'pg_attrdef'::regclass THEN (SELECT adnum <> attnum FROM pg_attrdef WHERE oid = objid)
        WHEN 'pg_class'::regclass THEN (SELECT NOT indimmediate FROM pg_index WHERE indexrelid = objid) END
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

-- After one eighth: the same blocks come again. With nothing to fill, the next batch takes the rest.
CREATE FUNCTION syncfeed.stay_in_stretch(INOUT state syncfeed.backfill_state, filled bigint, reached bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    state.stretch_end := coalesce(state.stretch_end, greatest(reached, state.next_block + 1));
    IF filled = 0 THEN
        state.eighths := 7;
    END IF;
END $$;

CREATE FUNCTION syncfeed.leave_stretch(
    INOUT state syncfeed.backfill_state, reached bigint, block_count bigint, first_skipped bigint, last_skipped bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    state.eighths := 0;
    state.stretch_end := NULL;
    state.blocks_done := state.blocks_done + greatest(reached - state.next_block, 0);
    state.next_block := reached;
    state.end_block := least(state.end_block, block_count);
    state.first_skipped := least(state.first_skipped, first_skipped);
    state.last_skipped := greatest(state.last_skipped, last_skipped);
END $$;

-- With no end, the sweep takes all the blocks that the leaf has.
CREATE FUNCTION syncfeed.start_sweep(INOUT state syncfeed.backfill_state, first_block bigint, end_block bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    state.next_block := first_block;
    state.end_block := end_block;
    state.first_skipped := NULL;
    state.last_skipped := NULL;
END $$;

-- A leaf is done after a sweep that met no locked row.
CREATE FUNCTION syncfeed.end_sweep(INOUT state syncfeed.backfill_state)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF state.first_skipped IS NOT NULL THEN
        state := syncfeed.start_sweep(state, state.first_skipped, state.last_skipped + 1);
        state.pause := 0.2;
    ELSE
        state := syncfeed.start_sweep(state, 0, NULL);
        state.leaves := nullif(state.leaves[2:], '{}');
        state.file := NULL;
    END IF;
END $$;

-- Once a second, and at the end of a large table.
CREATE FUNCTION syncfeed.announce_backfill(tbl regclass, INOUT state syncfeed.backfill_state)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    phase text := CASE WHEN state.pause > 0 THEN 'waiting for locked rows' ELSE 'backfilling' END;
    done float8 := least(1, state.blocks_done::float8 / nullif(state.blocks_total, 0));
BEGIN
    IF clock_timestamp() > state.announced + interval '1 s' OR state.leaves IS NULL AND syncfeed.is_large(tbl) THEN
        state.announced := clock_timestamp();
        PERFORM syncfeed.announce(tbl, phase, true, state.rows_done, done, state.started);
    END IF;
END $$;

CREATE FUNCTION syncfeed.begin_backfill(tbl regclass) RETURNS syncfeed.backfill_state
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state syncfeed.backfill_state;
BEGIN
    state.leaves := nullif(syncfeed.leaves(tbl), '{}');
    state.blocks_total := sum(pg_relation_size(leaf)) / current_setting('block_size')::int FROM unnest(state.leaves) AS leaf;
    state.eighths := 0;
    state.pause := 0;
    state.rows_done := 0;
    state.blocks_done := 0;
    state.started := clock_timestamp();
    state.announced := state.started;
    PERFORM syncfeed.announce(tbl, 'backfilling', syncfeed.is_large(tbl), 0);
    RETURN syncfeed.start_sweep(state, 0, NULL);
END $$;

CREATE FUNCTION syncfeed.backfill_batch(
    tbl regclass, sources text[], copied text, batch_size int, online boolean, INOUT state syncfeed.backfill_state)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    end_block bigint := coalesce(state.stretch_end, state.end_block);
    batch record;
    was_rewritten boolean;
BEGIN
    state.pause := 0;
    state.eighths := CASE WHEN online THEN state.eighths + 1 ELSE 8 END;
    IF copied IS NULL THEN
        SELECT * INTO batch FROM syncfeed.backfill(state.leaves[1], sources, state.next_block, end_block, batch_size, state.eighths);
    ELSE
        SELECT * INTO batch FROM syncfeed.fill_owner(state.leaves[1], copied, state.next_block, end_block, batch_size, state.eighths);
    END IF;
    state.rows_done := state.rows_done + batch.filled;
    IF state.eighths < 8 THEN
        state := syncfeed.stay_in_stretch(state, batch.filled, batch.next_block);
        RETURN;
    END IF;

    state := syncfeed.leave_stretch(state, batch.next_block, batch.block_count, batch.first_skipped, batch.last_skipped);
    was_rewritten := batch.file <> state.file;
    state.file := batch.file;
    IF was_rewritten THEN
        state := syncfeed.start_sweep(state, 0, NULL);
    ELSIF state.next_block >= state.end_block THEN
        state := syncfeed.end_sweep(state);
    END IF;
    state := syncfeed.announce_backfill(tbl, state);
END $$;

-- Fills the table's stamp from `sources`, or else the column `copied` from its parent.
CREATE PROCEDURE syncfeed.backfill_all(tbl regclass, sources text[], copied text, batch_size int) LANGUAGE plpgsql AS $$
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
        state := syncfeed.backfill_batch(tbl, sources, copied, batch_size, syncfeed.can_commit(), state);
    END LOOP;
    CALL syncfeed.commit_if_online();
END $$;
-- Checks the arguments parent, parent_table and parent_owner, and turns them into a link.

-- The table and the column that a column refers to. `named` is parent_table, if that was given.
CREATE FUNCTION syncfeed.require_referenced(tbl regclass, reference text, named regclass, OUT parent regclass, OUT key text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parents oid[];
BEGIN
    SELECT array_agg(DISTINCT confrelid), min(referenced.attname) INTO parents, key
    FROM pg_constraint JOIN pg_attribute AS own ON own.attrelid = tbl AND own.attname = reference
    JOIN pg_attribute AS referenced ON referenced.attrelid = confrelid AND referenced.attnum = confkey[array_position(conkey, own.attnum)]
    WHERE conrelid = tbl AND contype = 'f' AND conparentid = 0 AND confrelid = coalesce(named, confrelid);
    parent := coalesce(named, parents[1]);
    IF parent IS NULL OR cardinality(parents) > 1 THEN
        RAISE invalid_foreign_key USING
            MESSAGE = format('column "%s" of table "%s" has %s', reference, syncfeed.label(tbl),
                             CASE WHEN parent IS NULL THEN 'no foreign key' ELSE 'foreign keys to several tables' END),
            HINT = 'Say which table it refers to, with parent_table => ''name''.';
    ELSIF parent = tbl THEN
        RAISE invalid_recursion USING
            MESSAGE = format('table "%s" would be its own parent', syncfeed.label(tbl)),
            HINT = 'Name a column that refers to another table, such as the one that the whole tree belongs to.';
    END IF;
END $$;

-- The parent's key, for a column that has no foreign key to say.
CREATE FUNCTION syncfeed.require_single_key(parent regclass, tracking jsonb) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF jsonb_array_length(tracking -> 'key') > 1 THEN
        RAISE invalid_foreign_key USING
            MESSAGE = format('table "%s" has a key of several columns, so one column cannot refer to it', syncfeed.label(parent)),
            HINT = 'Give it a unique column, and a foreign key that refers to that.';
    END IF;
    RETURN tracking #>> '{key,0}';
END $$;

-- The parent's owner column that is copied: the one that was typed, the copy's namesake, or the first.
CREATE FUNCTION syncfeed.require_inherited(parent regclass, tracking jsonb, typed name, copy text, groups text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named text := syncfeed.require_column(parent, typed);
    chosen record;
BEGIN
    SELECT * INTO chosen FROM syncfeed.owner_columns(tracking) WHERE column_name = coalesce(named, column_name)
    ORDER BY column_name <> coalesce(syncfeed.find_column(parent, copy), ''), place LIMIT 1;
    IF NOT FOUND THEN
        PERFORM syncfeed.refuse(format('table "%s" has no owner column%s', syncfeed.label(parent), ' "' || named || '"'),
                                'A child copies a column that sync_track or sync_share has made an owner of its parent.');
    ELSIF (chosen.groups IS NULL) <> (groups IS NULL) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of the parent "%s" holds %s ids, and this call gives %s', chosen.column_name, syncfeed.label(parent),
                             CASE WHEN groups IS NULL THEN 'group' ELSE 'user' END, CASE WHEN groups IS NULL THEN 'no groups' ELSE 'groups' END),
            HINT = coalesce('Pass groups, such as the parent''s own ' || (chosen.groups ->> 'name') || '.', 'Leave groups out.')
                   || ' To copy another of its owner columns, pass parent_owner.';
    END IF;
    RETURN chosen.column_name;
END $$;

-- A BEFORE trigger reads the one and sets the other. It sees no generated value, and cannot pick a partition.
CREATE FUNCTION syncfeed.require_copyable(tbl regclass, reference text, copy text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse_generated(tbl, ARRAY[reference, copy], true);
    SELECT syncfeed.refuse(format('column "%s" of table "%s" cannot hold a copy of its parent''s owner', copy, syncfeed.label(tbl)),
                           'Pass as owner a column other than parent, and in no partition key. A new name adds the column.')
    WHERE copy IN (reference, '', 'sync_version') OR syncfeed.is_in_partition_key(tbl, copy);
    SELECT syncfeed.refuse('sync_version cannot refer to a parent', 'Name the column that holds the parent''s key.')
    WHERE reference = 'sync_version';
$$;

-- NULL with no parent.
CREATE FUNCTION syncfeed.link_options(tbl regclass, owner name, groups text, parent name, parent_table regclass, parent_owner name)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reference text := syncfeed.require_column(tbl, parent);
    copy text := coalesce(syncfeed.find_column(tbl, owner), syncfeed.unquoted(owner));
    referenced record;
    tracking jsonb;
BEGIN
    IF parent IS NULL THEN
        PERFORM syncfeed.refuse('parent_table and parent_owner have no effect without parent', 'Also pass parent => ''column''.')
        WHERE num_nonnulls(parent_table, parent_owner) > 0;
        RETURN NULL;
    END IF;
    PERFORM syncfeed.refuse('a table that has a parent needs an owner', 'Pass owner => ''name'' for the column that gets the parent''s owner.')
    WHERE owner IS NULL;
    PERFORM syncfeed.require_trackable(tbl), syncfeed.require_copyable(tbl, reference, copy);
    SELECT * INTO referenced FROM syncfeed.require_referenced(tbl, reference, parent_table);
    tracking := syncfeed.require_tracked(referenced.parent) -> 'tracking';
    RETURN jsonb_build_object('owner', copy, 'reference', reference, 'state', 'filling', 'parent', jsonb_build_object(
        'table', syncfeed.table_name(referenced.parent),
        'key', coalesce(referenced.key, syncfeed.require_single_key(referenced.parent, tracking)),
        'owner', syncfeed.require_inherited(referenced.parent, tracking, parent_owner, copy, groups)));
END $$;

-- Leaving out a column's parent would leave its rows with owners that no longer follow.
CREATE FUNCTION syncfeed.require_parent_kept(tbl regclass, column_name text, new_link jsonb, cure text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse(
        format('column "%s" of table "%s" is copied from its parent "%s", and this call gives none',
               column_name, syncfeed.label(tbl), old_link #>> '{parent,table,name}'),
        format('Pass parent again. If the column should no longer be kept, run CALL %s first.', cure))
    FROM syncfeed.link_of(syncfeed.config(tbl), column_name) AS old_link WHERE old_link IS NOT NULL AND new_link IS NULL
$$;
-- The steps that make a link, and those that take one away.
--
-- The child's writers start copying first, and then the parent's start moving children. Only then are
-- the older rows filled, and last comes a look for those that missed a move in between.

-- It has the parent's type, less any domain and length, which could refuse what the parent comes to hold.
CREATE FUNCTION syncfeed.add_copy(tbl regclass, link jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    inherited pg_attribute := pg_attribute FROM pg_attribute WHERE attrelid = syncfeed.parent_in(link) AND attname = link #>> '{parent,owner}';
    type pg_type := pg_type FROM pg_type WHERE oid = syncfeed.base_type(inherited.atttypid);
    collating text := format(' COLLATE %s.%I', collnamespace::regnamespace, collname)
        FROM pg_collation WHERE oid = nullif(inherited.attcollation, type.typcollation);
BEGIN
    PERFORM syncfeed.add_column(tbl, link ->> 'owner', format('%s.%I%s', type.typnamespace::regnamespace, type.typname, collating));
    RAISE NOTICE 'table "%" gains the column "%", as a copy of "%" in "%"',
        syncfeed.label(tbl), link ->> 'owner', inherited.attname, syncfeed.label(inherited.attrelid);
END $$;

-- The state in which the table has this link already; NULL if it has not.
CREATE FUNCTION syncfeed.state_of_link(tbl regclass, link jsonb) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT known ->> 'state' FROM syncfeed.links(syncfeed.config(tbl)) AS known WHERE known - 'state' = link - 'state'
$$;

-- Makes sure that the table has a column for the copy. It does not commit one that it adds, since the
-- other options can only be checked once that is there.
CREATE PROCEDURE syncfeed.prepare_copy(tbl regclass, link jsonb) LANGUAGE plpgsql AS $$
DECLARE
    copy pg_catalog.text := pg_catalog.jsonb_extract_path_text(link, 'owner');
BEGIN
    IF link IS NULL THEN
        RETURN;
    ELSIF syncfeed.column_type(tbl, copy) IS NULL THEN
        CALL syncfeed.lock(tbl, also_read => syncfeed.parent_in(link));
        PERFORM syncfeed.add_copy(tbl, link);
        PERFORM syncfeed.check_link(tbl, link, false);
    ELSE
        PERFORM syncfeed.check_link(tbl, link, syncfeed.state_of_link(tbl, link) IS NULL);
    END IF;
END $$;

CREATE FUNCTION syncfeed.save_link(tbl regclass, link jsonb, state text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.save(tbl, jsonb_build_object('links', jsonb_agg(each ORDER BY each ->> 'owner')))
    FROM (SELECT other FROM syncfeed.links(syncfeed.config(tbl)) AS other WHERE other -> 'owner' <> link -> 'owner'
          UNION ALL SELECT link || jsonb_build_object('state', state)) AS links (each)
$$;

-- Whether its AFTER trigger fires for updates too, as that of a parent must.
CREATE FUNCTION syncfeed.reports_updates(tbl regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = tbl AND tgname = 'zzz_syncfeed_after' AND tgtype & 16 <> 0)
$$;

CREATE FUNCTION syncfeed.renew_triggers(tbl regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.add_triggers(tbl, (syncfeed.config(tbl) #> '{tracking,notify}')::boolean)
$$;

-- A column that already says whose the rows are cannot be changed behind the backs of devices and children.
CREATE FUNCTION syncfeed.can_fill_quietly(tbl regclass, copy text) RETURNS boolean
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.obstacle_to_backfill(tbl, copy) IS NULL AND NOT EXISTS (
        SELECT FROM syncfeed.config(tbl) AS config, syncfeed.owner_columns(config -> 'tracking')
        WHERE (config -> 'ready')::boolean AND column_name = copy)
$$;

-- Gives each child that has another owner than its parent the right one, as a move of that parent would.
CREATE PROCEDURE syncfeed.mend_strays(tbl regclass, copy text) LANGUAGE plpgsql AS $$
DECLARE
    stray_key pg_catalog.text;
BEGIN
    PERFORM syncfeed.announce(tbl, 'comparing with parents', syncfeed.is_large(tbl));
    CALL syncfeed.commit_if_online();
    FOREACH stray_key IN ARRAY ARRAY(SELECT key FROM syncfeed.keys_of_strays(tbl, copy)) LOOP
        PERFORM syncfeed.mend(tbl, copy, stray_key);
        CALL syncfeed.commit_if_online();
    END LOOP;
END $$;

CREATE FUNCTION syncfeed.is_in_working_order(tbl regclass, link jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(syncfeed.state_of_link(tbl, link) = 'ready', false)
       AND syncfeed.has_triggers(syncfeed.parent_in(link)) AND syncfeed.reports_updates(syncfeed.parent_in(link))
$$;

-- The wait shows in the child's row of sync_tables, since that is the table being worked on.
CREATE PROCEDURE syncfeed.lock_parent(tbl regclass, link jsonb) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM syncfeed.announce(tbl, 'waiting for a lock', false);
    CALL syncfeed.lock(syncfeed.parent_in(link), 'SHARE ROW EXCLUSIVE');
END $$;

CREATE PROCEDURE syncfeed.follow_parent(tbl regclass, link jsonb) LANGUAGE plpgsql AS $$
DECLARE
    copy pg_catalog.text := pg_catalog.jsonb_extract_path_text(link, 'owner');
    is_filled_quietly boolean := syncfeed.can_fill_quietly(tbl, copy);
BEGIN
    IF link IS NULL THEN
        RETURN;
    END IF;
    CALL syncfeed.ensure_index(tbl, ARRAY[pg_catalog.jsonb_extract_path_text(link, 'reference')], 'sync_parent_idx');
    IF syncfeed.state_of_link(tbl, link) IS NULL THEN
        CALL syncfeed.lock(tbl, 'SHARE ROW EXCLUSIVE', also_read => syncfeed.parent_in(link));
        PERFORM syncfeed.save_link(tbl, link, 'filling');
    END IF;
    IF NOT syncfeed.is_in_working_order(tbl, link) THEN
        -- The lock also waits for the writers that began before they could know of the child.
        CALL syncfeed.lock_parent(tbl, link);
        PERFORM syncfeed.renew_triggers(syncfeed.parent_in(link));
        CALL syncfeed.commit_if_online();
    END IF;
    IF is_filled_quietly THEN
        CALL syncfeed.backfill_all(tbl, NULL, copy, 10000);
        -- A move that is still open may have passed an orphan by, which the fill then gave the old owner.
        CALL syncfeed.lock_parent(tbl, link);
        CALL syncfeed.commit_if_online();
    END IF;
    CALL syncfeed.mend_strays(tbl, copy);
    PERFORM syncfeed.save_link(tbl, link, 'ready');
    CALL syncfeed.commit_if_online();
END $$;

-- The table's links whose columns are owners under these options.
CREATE FUNCTION syncfeed.links_kept(tbl regclass, options jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_agg(link ORDER BY link ->> 'owner'), '[]') FROM syncfeed.links(syncfeed.config(tbl)) AS link
    WHERE link ->> 'owner' IN (SELECT column_name FROM syncfeed.owner_columns(options))
$$;

CREATE FUNCTION syncfeed.needless_parent_indexes(tbl regclass, links jsonb) RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT unnest(syncfeed.our_indexes(tbl, 'sync_parent_idx'))
                 EXCEPT SELECT syncfeed.find_index(tbl, ARRAY[link ->> 'reference']) FROM jsonb_array_elements(links) AS link)
$$;

CREATE FUNCTION syncfeed.parents_of(tbl regclass) RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT DISTINCT syncfeed.parent_in(link) FROM syncfeed.links(syncfeed.config(tbl)) AS link)
$$;

CREATE FUNCTION syncfeed.reports_needlessly(tbl regclass) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN pg_has_role(relowner, 'USAGE') AND syncfeed.reports_updates(tbl) AND NOT EXISTS (SELECT FROM syncfeed.children(tbl))
                THEN NOT (syncfeed.config(tbl) #> '{tracking,notify}')::boolean END
    FROM pg_class WHERE oid = tbl
$$;

-- Those of these tables that have no child left stop paying for one, if they are the caller's.
CREATE PROCEDURE syncfeed.release_parents(parents regclass[]) LANGUAGE plpgsql AS $$
DECLARE
    parent pg_catalog.regclass;
BEGIN
    FOREACH parent IN ARRAY parents LOOP
        IF syncfeed.reports_needlessly(parent) THEN
            CALL syncfeed.lock(parent, 'SHARE ROW EXCLUSIVE');
            PERFORM syncfeed.renew_triggers(parent);
        END IF;
    END LOOP;
END $$;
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
        OR version.attnum IS NOT NULL AND NOT syncfeed.is_never_null(version)
        OR version.attgenerated <> '' OR version.attidentity <> ''
    THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "sync_version" of table "%s" cannot be adopted', syncfeed.label(tbl)),
            HINT = 'Rename it if it is the application''s, and drop it if it was copied from a tracked table. Ours is bigint NOT NULL DEFAULT 0.';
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
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl AND attname = ANY (key) AND NOT syncfeed.is_never_null(pg_attribute))
        -- The text of a regclass and its like changes when what it names does.
        OR EXISTS (SELECT FROM unnest(key) AS part JOIN pg_type ON oid = syncfeed.column_type(tbl, part)
                   WHERE typname ~ '^_?reg' AND typnamespace = 'pg_catalog'::regnamespace)
    THEN
        RAISE invalid_table_definition USING
            MESSAGE = format('table "%s" has no usable key', syncfeed.label(tbl)),
            HINT = 'Add a primary key, or pass as key up to 30 columns that have a valid NOT NULL and a unique index, none of a reg* type.';
    END IF;
    PERFORM syncfeed.require_ordered(tbl, part) FROM unnest(key) AS part;
    RETURN key;
END $$;

-- {"column", "groups"} for an owner column. `overloads` are the functions that `groups` can mean.
CREATE FUNCTION syncfeed.require_owner(tbl regclass, typed name, groups text, overloads oid[], user_kind text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    column_name text := syncfeed.require_column(tbl, typed);
BEGIN
    IF syncfeed.id_kind(tbl, column_name) IS NULL OR column_name = 'sync_version' THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of table "%s" cannot hold a %s id', column_name, syncfeed.label(tbl),
                             CASE WHEN groups IS NULL THEN 'user' ELSE 'group' END),
            HINT = 'Name a text, uuid or integer column. For a list of readers, name a column that stands for the list, and pass groups.';
    END IF;
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[column_name], false);
    RETURN jsonb_build_object('column', column_name, 'groups', CASE WHEN groups IS NOT NULL THEN
        syncfeed.require_groups(tbl, column_name, groups, overloads, user_kind) END);
END $$;

-- A call takes one user id, which must fit each owner column of its feed.
CREATE FUNCTION syncfeed.require_one_user_kind(tbl regclass, tracking jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    feed_kind text := coalesce(syncfeed.feed_kind(tracking ->> 'feed', tbl), syncfeed.user_kind(tbl, syncfeed.owners(tracking) -> 0));
    other record;
BEGIN
    SELECT * INTO other FROM syncfeed.owner_columns(tracking), syncfeed.user_kind(tbl, owner) AS kind WHERE kind <> feed_kind LIMIT 1;
    IF FOUND THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('%s of table "%s" is %s, but feed "%s" has %s user ids',
                             CASE WHEN other.groups IS NOT NULL THEN format('the argument of the groups function %s', other.groups ->> 'name')
                                  WHEN other.place > 0 THEN format('the owner column "%s"', other.column_name) ELSE 'the owner' END,
                             syncfeed.label(tbl), other.kind, tracking ->> 'feed', feed_kind),
            HINT = CASE WHEN other.groups IS NULL THEN 'If the column names a group, pass groups => ''function''.'
                        ELSE format('Make the function take the feed''s %s id.', feed_kind) END
                   || ' Otherwise put the table in a feed of its own, with feed => ''name''.';
    END IF;
END $$;

CREATE FUNCTION syncfeed.require_open_to_everyone(tbl regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT relrowsecurity FROM pg_class WHERE oid = tbl) AND NOT EXISTS (
        SELECT FROM pg_policy WHERE polrelid = tbl AND polcmd IN ('r', '*') AND polpermissive AND pg_get_expr(polqual, tbl) = 'true')
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" has row-level security that hides rows, so it cannot go to everyone', syncfeed.label(tbl)),
            DETAIL = 'Its deleted keys could not pass through its policies.',
            HINT = 'Give it a policy FOR SELECT USING (true), or track it with an owner.';
    END IF;
END $$;

-- sync_track's own owner column, as a list of one; an empty list for everyone.
CREATE FUNCTION syncfeed.require_audience(tbl regclass, typed name, everyone boolean, groups text, overloads oid[], feed text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF everyone AND coalesce(syncfeed.require_column(tbl, typed), groups) IS NOT NULL THEN
        PERFORM syncfeed.refuse('a table cannot both have an owner or groups and go to everyone', 'Pass only one of owner and everyone.');
    ELSIF NOT everyone AND typed IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('table "%s" needs an owner', syncfeed.label(tbl)),
            HINT = 'Pass owner => ''column'', or everyone => true.';
    ELSIF (everyone OR groups IS NOT NULL) AND syncfeed.config(tbl) -> 'reads' <> 'null' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" keeps read watermarks, so it needs an owner that is a user', syncfeed.label(tbl)),
            HINT = 'Run CALL sync_untrack_reads() first. To show its rows to a group as well, use CALL sync_share().';
    ELSIF everyone THEN
        PERFORM syncfeed.require_open_to_everyone(tbl);
        RETURN '[]';
    END IF;
    RETURN jsonb_build_array(syncfeed.require_owner(tbl, typed, groups, overloads, syncfeed.feed_kind(feed, tbl)));
END $$;

-- Leaving out a column's groups would send the rows of channel 7 to user 7.
CREATE FUNCTION syncfeed.require_groups_kept(tbl regclass, old jsonb, new jsonb, cure text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse(
        format('column "%s" of table "%s" has the groups of function %s, and this call gives none',
               old ->> 'column', syncfeed.label(tbl), old #>> '{groups,name}'),
        format('Pass groups again. If the rows should no longer go to groups, run CALL %s first.', cure))
    WHERE old -> 'groups' <> 'null' AND new #>> '{groups,name}' IS NULL
$$;

-- What require_audience gave, and then the columns that sync_share has added.
CREATE FUNCTION syncfeed.with_shares(tbl regclass, audience jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.config(tbl) -> 'tracking';
    shares jsonb := coalesce(jsonb_agg(owner ORDER BY place), '[]') FROM syncfeed.owner_columns(tracking)
        WHERE place > 0 AND column_name IS DISTINCT FROM audience #>> '{0,column}';
BEGIN
    PERFORM syncfeed.require_groups_kept(tbl, owner, audience -> 0, 'sync_untrack()')
    FROM syncfeed.owner_columns(tracking) WHERE place = 0 OR column_name = audience #>> '{0,column}';
    IF audience = '[]' AND shares <> '[]' THEN
        PERFORM syncfeed.refuse(format('table "%s" is shared by column "%s", so it cannot go to everyone', syncfeed.label(tbl), shares #>> '{0,column}'),
                                'Run CALL sync_unshare() first.');
    END IF;
    RETURN audience || shares;
END $$;

CREATE FUNCTION syncfeed.tracking_options(
    tbl regclass, owner name, everyone boolean, feed text, columns name[], exclude name[], key name[],
    soft_delete name, skip_unchanged boolean, ignore name[], notify boolean, numbers_as_text boolean, groups text, overloads oid[],
    filter jsonb, link jsonb)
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
    options := syncfeed.with_owners(options, syncfeed.with_shares(tbl, syncfeed.require_audience(tbl, owner, everyone, groups, overloads, feed)));
    PERFORM syncfeed.require_parent_kept(tbl, column_name, link, 'sync_untrack()')
    FROM unnest(ARRAY[syncfeed.first_owner(syncfeed.config(tbl) -> 'tracking'), syncfeed.first_owner(options)]) AS column_name;
    PERFORM syncfeed.require_children_kept(tbl, options), syncfeed.require_one_user_kind(tbl, options);
    options := options || jsonb_build_object(
        'key', syncfeed.require_key(tbl, key),
        'columns', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, columns)),
        'exclude', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, coalesce(exclude, '{}'))),
        'ignore', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, coalesce(ignore, '{}'))),
        'soft_delete', syncfeed.require_column(tbl, soft_delete, '{boolean,timestamptz,timestamp,date,smallint,integer,bigint}'));
    IF options -> 'ignore' <> '[]' AND NOT skip_unchanged THEN
        PERFORM syncfeed.refuse('ignore has no effect without skip_unchanged', 'Also pass skip_unchanged => true.');
    END IF;
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[options ->> 'soft_delete'], false);
    RETURN options || jsonb_strip_nulls(jsonb_build_object('filter', filter));
END $$;
-- sync_track and sync_untrack. Each step looks at what is there, so the same CALL finishes an
-- interrupted one.

-- (owner, sync_version, key...) for each owner column, or once with none for everyone. An owner that
-- is in the key is repeated only by an adopted index.
CREATE FUNCTION syncfeed.sync_indexes(tbl regclass, options jsonb) RETURNS SETOF text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN syncfeed.find_index(tbl, front || key) IS NOT NULL THEN front || key
                ELSE front || array_remove(key, column_name) END
    FROM syncfeed.names(options -> 'key') AS key LEFT JOIN syncfeed.owner_columns(options) ON true,
         array_remove(ARRAY[column_name, 'sync_version'], NULL) AS front
    ORDER BY place
$$;

-- The columns of one that is missing; NULL if none is.
CREATE FUNCTION syncfeed.missing_sync_index(tbl regclass, options jsonb) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT columns FROM syncfeed.sync_indexes(tbl, options) AS columns WHERE syncfeed.find_index(tbl, columns) IS NULL LIMIT 1
$$;

-- Every write overwrites sync_version. So one that the table already has must be meant for us: its
-- default is 0, and it holds nothing else unless it comes with the sync index.
CREATE FUNCTION syncfeed.require_version_column_free(tbl regclass, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_in_use boolean := EXISTS (
        SELECT FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        WHERE adrelid = tbl AND attname = 'sync_version' AND pg_get_expr(adbin, adrelid) !~ '^[('']*0[)'']*(::\w+)?$');
BEGIN
    IF syncfeed.column_type(tbl, 'sync_version') IS NULL THEN
        RETURN;
    ELSIF NOT is_in_use AND syncfeed.missing_sync_index(tbl, options) IS NOT NULL THEN
        is_in_use := syncfeed.has_row_where(tbl, 'sync_version <> 0');
    END IF;
    IF is_in_use THEN
        RAISE duplicate_column USING
            MESSAGE = format('table "%s" has a column "sync_version" of its own', syncfeed.label(tbl)),
            DETAIL = 'It has a value or a default other than 0, and tracking would overwrite it at each write.',
            HINT = 'Rename the column. If it was only copied from a tracked table, drop it.';
    END IF;
    RAISE WARNING USING
        MESSAGE = format('column "sync_version" of table "%s" is adopted, so each write overwrites it', syncfeed.label(tbl)),
        HINT = 'If the application uses it for something else, run CALL sync_untrack(), which leaves it, and rename it.';
END $$;

CREATE FUNCTION syncfeed.require_subscribable(tbl regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault record;
BEGIN
    SELECT * INTO fault FROM syncfeed.subscription_fault(tbl);
    IF fault.problem IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" cannot be tracked: %s', syncfeed.label(tbl), fault.problem), HINT = fault.hint;
    END IF;
END $$;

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
        PERFORM syncfeed.add_column(tbl, 'sync_version', 'bigint NOT NULL DEFAULT 0');
        patch := patch || jsonb_build_object('stamped_in', syncfeed.database_id());
    ELSIF NOT syncfeed.has_traces(tbl) THEN
        patch := patch || '{"version_adopted": true}';
    END IF;
    PERFORM syncfeed.add_triggers(tbl, (options -> 'notify')::boolean);
    PERFORM syncfeed.save(tbl, patch);
END $$;

CREATE FUNCTION syncfeed.has_other_options(tbl regclass, options jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT config -> 'tracking' <> options OR coalesce(config -> 'links', '[]') <> links
        OR syncfeed.needless_parent_indexes(tbl, links) <> '{}'
    FROM syncfeed.config(tbl) AS config, syncfeed.links_kept(tbl, options) AS links
$$;

CREATE FUNCTION syncfeed.change_options(tbl regclass, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    needed regclass[] := ARRAY(SELECT syncfeed.find_index(tbl, columns) FROM syncfeed.sync_indexes(tbl, options) AS columns);
    needless regclass[] := ARRAY(SELECT unnest(syncfeed.our_indexes(tbl, 'sync_idx')) EXCEPT SELECT unnest(needed));
    links jsonb := syncfeed.links_kept(tbl, options);
BEGIN
    -- A child may have come while the lock was awaited.
    PERFORM syncfeed.require_children_kept(tbl, options);
    PERFORM syncfeed.add_triggers(tbl, (options -> 'notify')::boolean);
    PERFORM syncfeed.save(tbl, jsonb_build_object('tracking', options, 'links', links));
    PERFORM syncfeed.drop_indexes(syncfeed.needless_parent_indexes(tbl, links));
    IF needless <> '{}' THEN
        PERFORM syncfeed.drop_indexes(needless);
        IF (SELECT relname ~ '_sync_idx\d+$' FROM pg_class WHERE oid = needed[1]) THEN
            PERFORM syncfeed.run_ddl(format('ALTER INDEX %s RENAME TO %I', needed[1], syncfeed.free_index_name(tbl, 'sync_idx')));
        END IF;
    END IF;
END $$;

-- Fills the copy of a link, builds the indexes that the options need, and only then puts them in force.
CREATE PROCEDURE syncfeed.apply_options(tbl regclass, options jsonb, link jsonb) LANGUAGE plpgsql AS $$
DECLARE
    earlier_parents pg_catalog.regclass[] := syncfeed.parents_of(tbl);
BEGIN
    CALL syncfeed.follow_parent(tbl, link);
    CALL syncfeed.drop_invalid_indexes(tbl, 'sync_idx');
    FOR owner_column IN 1..8 LOOP
        EXIT WHEN syncfeed.missing_sync_index(tbl, options) IS NULL;
        CALL syncfeed.ensure_index(tbl, syncfeed.missing_sync_index(tbl, options), 'sync_idx');
    END LOOP;
    IF syncfeed.has_other_options(tbl, options) THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.change_options(tbl, options);
    END IF;
    CALL syncfeed.release_parents(earlier_parents);
END $$;

-- A filter that is new must work on the rows that are there.
CREATE FUNCTION syncfeed.try_new_filter(tbl regclass, filter jsonb) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF filter IS DISTINCT FROM syncfeed.config(tbl) #> '{tracking,filter}' THEN
        PERFORM syncfeed.try_filter(tbl, filter ->> 'text');
    END IF;
END $$;

CREATE PROCEDURE @extschema@.sync_track(
    tbl regclass, owner name = NULL, everyone boolean = false, feed text = 'default', columns name[] = NULL,
    exclude name[] = NULL, key name[] = NULL, soft_delete name = NULL, skip_unchanged boolean = false,
    ignore name[] = NULL, notify boolean = false, numbers_as_text boolean = false, groups text = NULL,
    filter text = NULL, parent name = NULL, parent_table regclass = NULL, parent_owner name = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    link pg_catalog.jsonb;
    parsed_filter pg_catalog.jsonb;
    options pg_catalog.jsonb;
BEGIN
    CALL syncfeed.begin_work(tbl);
    link := syncfeed.link_options(tbl, owner, groups, parent, parent_table, parent_owner);
    CALL syncfeed.prepare_copy(tbl, link);
    -- It is read here, under the caller's search_path.
    IF filter IS NOT NULL THEN
        parsed_filter := syncfeed.parse_filter(tbl, filter);
    END IF;
    options := syncfeed.tracking_options(
        tbl, owner, everyone, feed, columns, exclude, key, soft_delete, skip_unchanged, ignore, notify, numbers_as_text,
        groups, syncfeed.functions_called(groups), parsed_filter, link);
    CALL syncfeed.commit_if_online();
    PERFORM syncfeed.try_new_filter(tbl, parsed_filter);
    IF NOT syncfeed.has_traces(tbl) THEN
        PERFORM syncfeed.require_version_column_free(tbl, options), syncfeed.require_subscribable(tbl);
    END IF;
    IF NOT syncfeed.is_stamping(tbl, options) THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.start_stamping(tbl, options);
        CALL syncfeed.commit_if_online();
    END IF;
    CALL syncfeed.apply_options(tbl, options, link);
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
DECLARE
    was_adopted boolean := coalesce(syncfeed.config(tbl) ? 'version_adopted', false);
BEGIN
    PERFORM syncfeed.require_children_kept(tbl, NULL);
    PERFORM syncfeed.drop_indexes(syncfeed.our_indexes(tbl, 'sync_time_idx') || syncfeed.our_indexes(tbl, 'sync_unread_idx')
                                  || syncfeed.our_indexes(tbl, 'sync_parent_idx'));
    PERFORM syncfeed.forget(tbl);
    PERFORM syncfeed.drop_trigger(tbl, 'zzz_syncfeed_stamp'), syncfeed.drop_trigger(tbl, 'zzz_syncfeed_after');
    PERFORM syncfeed.drop_trigger(leaf, 'zzz_syncfeed_truncate') FROM unnest(syncfeed.leaves(tbl)) AS leaf;
    IF NOT was_adopted AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl AND attname = 'sync_version' AND attinhcount = 0) THEN
        PERFORM syncfeed.run_ddl(format('ALTER TABLE %s DROP COLUMN sync_version', tbl));
        PERFORM syncfeed.warn_of_other_columns(tbl, 'loses', 'sync_version');
    END IF;
END $$;

CREATE PROCEDURE @extschema@.sync_untrack(tbl regclass) LANGUAGE plpgsql AS $$
DECLARE
    earlier_parents pg_catalog.regclass[];
BEGIN
    CALL syncfeed.begin_work(tbl);
    PERFORM syncfeed.require_children_kept(tbl, NULL);
    earlier_parents := syncfeed.parents_of(tbl);
    CALL syncfeed.stop_counting_unread(tbl);
    IF syncfeed.has_traces(tbl) THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.remove_tracking(tbl);
    ELSE
        -- It may have the name of a table that was tracked.
        PERFORM syncfeed.forget(tbl);
    END IF;
    CALL syncfeed.release_parents(earlier_parents);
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
                   WHERE column_name IN (rule ->> 'clock', rule ->> 'or_clock') OR rule -> 'columns' ? column_name)
$$;

-- The name of a column that we write: one that is there and of a fitting type, or else a new one.
CREATE FUNCTION syncfeed.column_to_keep(tbl regclass, typed text, types regtype[]) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.section(tbl, 'tracking');
    found_name text := syncfeed.require_column(tbl, syncfeed.find_column(tbl, typed), types);
BEGIN
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[found_name], true);
    IF tracking -> 'key' ? found_name OR found_name IN (tracking ->> 'soft_delete', 'sync_version')
        OR found_name IN (SELECT column_name FROM syncfeed.owner_columns(tracking)) OR syncfeed.unquoted(typed) = ''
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
        PERFORM syncfeed.add_column(tbl, column_name, definition);
    END IF;
END $$;

CREATE FUNCTION syncfeed.require_owned_rows(tbl regclass) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner jsonb := syncfeed.owners(syncfeed.require_tracked(tbl) -> 'tracking') -> 0;
BEGIN
    IF owner IS NULL OR owner -> 'groups' <> 'null' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" goes to %s, and read state belongs to one user', syncfeed.label(tbl),
                             CASE WHEN owner IS NULL THEN 'everyone' ELSE 'groups' END),
            HINT = 'Track it with an owner that is a user. Where messages go to groups, name the column of groups as their peer.';
    END IF;
    RETURN owner ->> 'column';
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

-- The owner column that says which messages are a user's: the peer if it names a group, or else the
-- first that holds a user id and is not the peer. Unread::owner_in makes the same choice in the library.
CREATE FUNCTION syncfeed.owner_of_messages(messages regclass, peer text) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT owner FROM syncfeed.owner_columns(syncfeed.require_tracked(messages) -> 'tracking')
                     WHERE groups IS NULL OR column_name = peer ORDER BY groups IS NULL, column_name = peer, place LIMIT 1),
                    to_jsonb(syncfeed.require_owned_rows(messages)))
$$;

CREATE FUNCTION syncfeed.unread_options(tbl regclass, messages regclass, peer name, id name, inbound name, clamp boolean, sender name)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reads jsonb := syncfeed.section(tbl, 'reads');
    options jsonb;
    user_kind text;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('messages', messages, 'peer', peer, 'id', id, 'clamp', clamp));
    IF reads IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" keeps no read watermark', syncfeed.label(tbl)),
            HINT = 'Run CALL sync_track_reads() on it first.';
    END IF;
    options := jsonb_build_object(
        'messages', syncfeed.table_name(messages),
        'peer', syncfeed.require_column(messages, peer),
        'id', syncfeed.require_column(messages, id, '{bigint,integer,smallint}'),
        'inbound', syncfeed.require_column(messages, inbound, '{boolean}'),
        'clamp', clamp) || jsonb_strip_nulls(jsonb_build_object('sender', syncfeed.require_column(messages, sender)));
    user_kind := syncfeed.id_kind(tbl, syncfeed.require_owned_rows(tbl));
    IF syncfeed.user_kind(messages, syncfeed.owner_of_messages(messages, options ->> 'peer')) <> user_kind
        OR coalesce(syncfeed.id_kind(messages, options ->> 'peer'), syncfeed.column_type(messages, options ->> 'peer')::text)
            <> coalesce(syncfeed.id_kind(tbl, reads ->> 'peer'), syncfeed.column_type(tbl, reads ->> 'peer')::text)
    THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('tables "%s" and "%s" have owners or peers of different kinds', syncfeed.label(tbl), syncfeed.label(messages)),
            HINT = 'Name the column of messages that holds the same values as the watermark table''s peer.';
    ELSIF sender IS NOT NULL AND syncfeed.id_kind(messages, options ->> 'sender') IS DISTINCT FROM user_kind THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of table "%s" cannot hold a user id', options ->> 'sender', syncfeed.label(messages)),
            HINT = format('Name the column that says who wrote a message. User ids are %s here.', user_kind);
    END IF;
    PERFORM syncfeed.refuse_generated(messages, ARRAY[options ->> 'peer', options ->> 'id', options ->> 'inbound', options ->> 'sender'], false);
    RETURN options;
END $$;

CREATE FUNCTION syncfeed.unread_index_columns(messages regclass, options jsonb) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_remove(ARRAY[CASE WHEN owner -> 'groups' = 'null' THEN owner ->> 'column' END, options ->> 'peer', options ->> 'id'], NULL)
    FROM syncfeed.owner_of_messages(messages, options ->> 'peer') AS owner
$$;

CREATE PROCEDURE @extschema@.sync_track_unread(
    tbl regclass, messages regclass, peer name, id name = 'id', inbound name = NULL, clamp boolean = false, sender name = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    options pg_catalog.jsonb := syncfeed.unread_options(tbl, messages, peer, id, inbound, clamp, sender);
BEGIN
    CALL syncfeed.begin_work(messages);
    CALL syncfeed.ensure_index(messages, syncfeed.unread_index_columns(messages, options), 'sync_unread_idx');
    CALL syncfeed.end_work(messages);
    CALL syncfeed.begin_work(tbl);
    options := syncfeed.unread_options(tbl, messages, peer, id, inbound, clamp, sender);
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

CREATE FUNCTION syncfeed.require_fillable(tbl regclass, column_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reader text := syncfeed.obstacle_to_backfill(tbl, column_name);
BEGIN
    IF reader IS NULL THEN
        RETURN;
    ELSIF syncfeed.has_row_where(tbl, format('%I IS NULL', column_name)) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('column "%s" of table "%s" cannot be backfilled, because %s depends on it', column_name, syncfeed.label(tbl), reader),
            HINT = 'Fill its NULLs with an UPDATE of your own, and run the same CALL again.';
    END IF;
END $$;

CREATE FUNCTION syncfeed.time_options(tbl regclass, stamp name, batch_size int) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    config jsonb := syncfeed.require_tracked(tbl);
    stamp_name text := syncfeed.column_to_keep(tbl, stamp, '{timestamptz}');
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('stamp', stamp, 'batch_size', batch_size));
    IF batch_size < 1 THEN
        PERFORM syncfeed.refuse(format('batch_size %s is out of range', batch_size), 'Pass 1 or more.');
    ELSIF syncfeed.is_in_rule(tbl, stamp_name) OR syncfeed.is_in_partition_key(tbl, stamp_name) THEN
        PERFORM syncfeed.refuse(format('column "%s" is in a merge rule or a partition key', stamp_name),
                                'The server overwrites the stamp on every write, so give it a column of its own.');
    END IF;
    PERFORM syncfeed.require_fillable(tbl, stamp_name);
    IF syncfeed.column_type(tbl, stamp_name) IS NOT NULL AND stamp_name IS DISTINCT FROM config #>> '{time,stamp}' THEN
        RAISE WARNING USING
            MESSAGE = format('column "%s" of table "%s" is adopted, so each write overwrites it', stamp_name, syncfeed.label(tbl)),
            HINT = 'If the application sets it for something else, run CALL sync_untrack_time(), and name another stamp.';
    END IF;
    RETURN jsonb_build_object('stamp', stamp_name);
END $$;

CREATE FUNCTION syncfeed.start_time(tbl regclass, options jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.add_missing_column(tbl, options ->> 'stamp', 'pg_catalog.timestamptz');
    SELECT syncfeed.drop_indexes(syncfeed.our_indexes(tbl, 'sync_time_idx'));
    SELECT syncfeed.save(tbl, jsonb_build_object('time', options || '{"ready": false}'));
$$;

CREATE FUNCTION syncfeed.time_index_columns(tbl regclass) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_remove(ARRAY[syncfeed.first_owner(config -> 'tracking'), config #>> '{time,stamp}'], NULL) FROM syncfeed.config(tbl) AS config
$$;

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
        CALL syncfeed.backfill_all(tbl, sources, NULL, batch_size);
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

CREATE FUNCTION syncfeed.holds_time(tbl regclass, column_name text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.column_type(tbl, column_name) = ANY ('{date,timestamp,timestamptz}'::regtype[])
$$;

-- The unit as it is stored; NULL for NULL. It is for those of the clocks that hold no time.
CREATE FUNCTION syncfeed.require_unit(tbl regclass, clocks text[], typed text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unit text := lower(trim(typed));
    counters text[] := ARRAY(SELECT clock FROM unnest(clocks) AS clock WHERE NOT syncfeed.holds_time(tbl, clock));
    wide_enough regtype[] := CASE unit WHEN 's' THEN '{int4,int8,numeric,float8}' ELSE '{int8,numeric,float8}' END;
BEGIN
    IF unit NOT IN ('s', 'ms', 'us') THEN
        PERFORM syncfeed.refuse(format('unit cannot be "%s"', left(typed, 200)), 'Pass ''s'', ''ms'' or ''us''.');
    ELSIF counters = '{}' THEN
        PERFORM syncfeed.refuse(format('clock "%s" holds a time, and so has no unit', clocks[1]),
                                'Pass a unit only for a clock that is a number, and counts from 1970.');
    END IF;
    PERFORM syncfeed.require_columns(tbl, counters::name[], wide_enough);
    RETURN unit;
END $$;

CREATE FUNCTION syncfeed.merge_rule(
    tbl regclass, clock name, columns name[], ties text, max_skew interval, or_clock name, unit text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    config jsonb := syncfeed.require_tracked(tbl);
    clock_name text := syncfeed.require_column(tbl, clock);
    or_clock_name text := syncfeed.require_column(tbl, or_clock);
    clocks text[] := array_remove(ARRAY[clock_name, or_clock_name], NULL);
    column_names text[] := syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, columns));
    governed text[] := column_names || clocks;
    others jsonb := syncfeed.rules_without(tbl, clock_name);
    taken text;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('clock', clock, 'ties', ties, 'max_skew', max_skew));
    PERFORM syncfeed.require_ordered(tbl, name) FROM unnest(clocks) AS name;
    PERFORM syncfeed.refuse_generated(tbl, governed, true);
    ties := lower(trim(ties));
    IF ties NOT IN ('incoming', 'stored', 'row') OR ties = 'row' AND columns IS NULL THEN
        PERFORM syncfeed.refuse(format('ties cannot be "%s" here', ties),
                                'Pass ''incoming'' or ''stored'', or for a rule that names its columns also ''row''.');
    ELSIF max_skew NOT BETWEEN interval '0' AND interval '10000 years' THEN
        PERFORM syncfeed.refuse('max_skew is out of range', 'Pass an interval from 0 to 10000 years.');
    ELSIF or_clock_name = clock_name THEN
        PERFORM syncfeed.refuse(format('column "%s" cannot be both clocks of a rule', clock_name), 'Name another column as or_clock, or none.');
    ELSIF columns IS NULL AND others @> '[{"columns": null}]' THEN
        PERFORM syncfeed.refuse(format('table "%s" already has a rule for the row', syncfeed.label(tbl)),
                                'Name this rule''s columns, or run CALL sync_drop_merge_rule() on the other.');
    END IF;

    SELECT min(name) INTO taken FROM unnest(governed) AS name
    WHERE config #> '{tracking,key}' ? name
       OR name IN (syncfeed.first_owner(config -> 'tracking'), config #>> '{reads,watermark}', config #>> '{time,stamp}', 'sync_version')
       OR EXISTS (SELECT FROM jsonb_array_elements(others) AS rule WHERE name IN (rule ->> 'clock', rule ->> 'or_clock') OR rule -> 'columns' ? name);
    IF taken IS NOT NULL THEN
        PERFORM syncfeed.refuse(format('column "%s" of table "%s" cannot be in this rule', taken, syncfeed.label(tbl)),
                                'A column has at most one rule, and the key, the owner, the watermark and the stamps have none.');
    END IF;
    RETURN jsonb_build_object('clock', clock_name, 'columns', column_names, 'ties', ties,
                              'max_skew_microseconds', (extract(epoch FROM max_skew) * 1000000)::bigint)
           || jsonb_strip_nulls(jsonb_build_object('or_clock', or_clock_name, 'unit', syncfeed.require_unit(tbl, clocks, unit)));
END $$;

-- It only warns, since release 0.1.0 took such a rule. The default may never have been asked for, so it gets a notice.
CREATE FUNCTION syncfeed.report_idle_skew(tbl regclass, rule jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    counter text := min(clock) FROM unnest(ARRAY[rule ->> 'clock', rule ->> 'or_clock']) AS clock WHERE NOT syncfeed.holds_time(tbl, clock);
    problem text := format('max_skew has no effect on clock "%s", which is of type %s', counter, syncfeed.column_type(tbl, counter));
    cure text := 'A device that is far ahead can lock the others out. If the clock counts from 1970, pass unit => ''s'', ''ms'' or ''us''.';
BEGIN
    IF counter IS NULL OR rule ? 'unit' THEN
        RETURN;
    ELSIF rule -> 'max_skew_microseconds' = '60000000' THEN
        RAISE NOTICE USING MESSAGE = problem, HINT = cure;
    ELSE
        RAISE WARNING USING MESSAGE = problem, HINT = cure;
    END IF;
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
    tbl regclass, clock name, columns name[] = NULL, ties text = 'incoming', max_skew interval = '1 minute',
    or_clock name = NULL, unit text = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    rule pg_catalog.jsonb;
BEGIN
    CALL syncfeed.begin_work(tbl);
    rule := syncfeed.merge_rule(tbl, clock, columns, ties, max_skew, or_clock, unit);
    PERFORM syncfeed.report_idle_skew(tbl, rule);
    IF NOT syncfeed.has_rule(tbl, rule) THEN
        CALL syncfeed.lock(tbl, 'SHARE ROW EXCLUSIVE');
        PERFORM syncfeed.put_rule(tbl, syncfeed.merge_rule(tbl, clock, columns, ties, max_skew, or_clock, unit));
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
-- sync_share and sync_unshare: a table's further owner columns.

-- The table's options with this owner column, which takes the place of one of the same name.
CREATE FUNCTION syncfeed.sharing_options(tbl regclass, typed name, groups text, overloads oid[], link jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.require_tracked(tbl) -> 'tracking';
    owners jsonb := syncfeed.owners(tracking);
    share jsonb;
    known_place int;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('owner', typed));
    IF owners = '[]' THEN
        PERFORM syncfeed.refuse(format('table "%s" already goes to everyone', syncfeed.label(tbl)), 'Track it with an owner first.');
    END IF;
    share := syncfeed.require_owner(tbl, typed, groups, overloads, syncfeed.user_kind(tbl, owners -> 0));
    known_place := place FROM syncfeed.owner_columns(tracking) WHERE column_name = share ->> 'column';
    IF known_place = 0 AND (share <> owners -> 0 OR link IS NOT NULL AND syncfeed.state_of_link(tbl, link) IS NULL) THEN
        PERFORM syncfeed.refuse_first_owner(tbl, share ->> 'column');
    ELSIF known_place IS NULL AND jsonb_array_length(owners) >= 8 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('table "%s" already has 8 owner columns, and cannot be shared by "%s" too', syncfeed.label(tbl), share ->> 'column'),
            HINT = 'Put the readers of a row in a group, and share it by one column that names the group.';
    END IF;
    PERFORM syncfeed.require_groups_kept(tbl, owners -> known_place, share, 'sync_unshare()');
    PERFORM syncfeed.require_parent_kept(tbl, share ->> 'column', link, 'sync_unshare()');
    tracking := syncfeed.with_owners(tracking, jsonb_set(owners, ARRAY[coalesce(known_place, 8)::text], share));
    PERFORM syncfeed.require_children_kept(tbl, tracking), syncfeed.require_one_user_kind(tbl, tracking);
    RETURN tracking;
END $$;

CREATE FUNCTION syncfeed.refuse_first_owner(tbl regclass, column_name text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse(format('column "%s" is the owner that sync_track gave table "%s"', column_name, syncfeed.label(tbl)),
                           'Change it with CALL sync_track().')
$$;

CREATE PROCEDURE @extschema@.sync_share(
    tbl regclass, owner name, groups text = NULL, parent name = NULL, parent_table regclass = NULL, parent_owner name = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    link pg_catalog.jsonb;
    options pg_catalog.jsonb;
BEGIN
    CALL syncfeed.begin_work(tbl);
    PERFORM syncfeed.require_tracked(tbl);
    link := syncfeed.link_options(tbl, owner, groups, parent, parent_table, parent_owner);
    CALL syncfeed.prepare_copy(tbl, link);
    options := syncfeed.sharing_options(tbl, owner, groups, syncfeed.functions_called(groups), link);
    CALL syncfeed.commit_if_online();
    CALL syncfeed.apply_options(tbl, options, link);
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_share IS 'sends a tracked table''s rows also to the user or the group in one more column';

CREATE FUNCTION syncfeed.unsharing_options(tbl regclass, typed name) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.require_tracked(tbl) -> 'tracking';
    unshared text := syncfeed.require_column(tbl, typed);
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('owner', typed));
    PERFORM syncfeed.refuse_first_owner(tbl, unshared) WHERE unshared = syncfeed.first_owner(tracking);
    tracking := syncfeed.with_owners(tracking, coalesce(jsonb_agg(owner ORDER BY place), '[]'))
        FROM syncfeed.owner_columns(tracking) WHERE column_name <> unshared;
    PERFORM syncfeed.require_children_kept(tbl, tracking);
    RETURN tracking;
END $$;

CREATE PROCEDURE @extschema@.sync_unshare(tbl regclass, owner name) LANGUAGE plpgsql AS $$
BEGIN
    CALL syncfeed.begin_work(tbl);
    CALL syncfeed.apply_options(tbl, syncfeed.unsharing_options(tbl, owner), NULL);
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_unshare IS 'removes an owner column that sync_share added, and its index';
-- sync_allow_push, and the records that make a push happen only once.

-- In the order insert, update, delete.
CREATE FUNCTION syncfeed.require_ops(typed text[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known text[] := '{insert,update,delete}';
    given text[] := ARRAY(SELECT coalesce(lower(trim(op)), 'NULL') FROM unnest(typed) AS op);
BEGIN
    PERFORM syncfeed.refuse(format('"%s" cannot be one of ops', left(op, 200)),
                            'List any of insert, update and delete. An upsert is an insert or an update, whichever it comes to.')
    FROM unnest(given) AS op WHERE op <> ALL (known);
    RETURN ARRAY(SELECT op FROM unnest(known) AS op WHERE op = ANY (given));
END $$;

-- NULL for NULL.
CREATE FUNCTION syncfeed.require_author(tbl regclass, typed name, user_kind text) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    config jsonb := syncfeed.config(tbl);
    author text := syncfeed.require_column(tbl, typed);
BEGIN
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[author], true);
    IF syncfeed.id_kind(tbl, author) IS DISTINCT FROM user_kind THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of table "%s" is of type %s, and cannot be the author', author, syncfeed.label(tbl), syncfeed.column_type(tbl, author)),
            HINT = format('Name a column that holds this feed''s user ids, which are of the kind %s.', user_kind);
    ELSIF author = 'sync_version' OR syncfeed.link_of(config, author) IS NOT NULL THEN
        PERFORM syncfeed.refuse(format('column "%s" of table "%s" is written by pg_syncfeed, and cannot be the author', author, syncfeed.label(tbl)),
                                'Name an ordinary column.');
    END IF;
    RETURN author;
END $$;

CREATE FUNCTION syncfeed.push_rule(tbl regclass, ops text[], columns name[], author name, groups text, overloads oid[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.require_tracked(tbl) -> 'tracking';
    user_kind text := syncfeed.user_kind(tbl, syncfeed.owners(tracking) -> 0);
    grouped text := column_name FROM syncfeed.owner_columns(tracking) AS owners WHERE owners.groups IS NOT NULL ORDER BY place LIMIT 1;
    fn jsonb;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('ops', ops));
    IF syncfeed.first_owner(tracking) IS NULL THEN
        PERFORM syncfeed.refuse(format('table "%s" goes to everyone, and takes no pushes', syncfeed.label(tbl)),
                                'Write it with SQL on the server, or track it with an owner.');
    ELSIF groups IS NOT NULL AND grouped IS NULL THEN
        PERFORM syncfeed.refuse(format('table "%s" has no owner column with groups', syncfeed.label(tbl)), 'Leave groups out.');
    ELSIF groups IS NOT NULL THEN
        fn := syncfeed.require_groups(tbl, grouped, groups, overloads, user_kind);
    END IF;
    IF syncfeed.user_kind(tbl, jsonb_build_object('groups', fn)) <> user_kind THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('function %s takes another kind of user id than table "%s" has', groups, syncfeed.label(tbl)),
            HINT = format('Name a function whose argument is of the kind %s.', user_kind);
    END IF;
    RETURN jsonb_build_object(
        'ops', syncfeed.require_ops(ops), 'columns', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, columns)),
        'author', syncfeed.require_author(tbl, author, user_kind), 'groups', fn);
END $$;

CREATE FUNCTION syncfeed.has_push_rule(tbl regclass, wanted jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.section(tbl, 'push') IS NOT DISTINCT FROM wanted
$$;

CREATE PROCEDURE @extschema@.sync_allow_push(
    tbl regclass, ops text[] = '{insert,update,delete}', columns name[] = NULL, author name = NULL, groups text = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    overloads pg_catalog.oid[] := syncfeed.functions_called(groups);
BEGIN
    CALL syncfeed.begin_work(tbl);
    IF NOT syncfeed.has_push_rule(tbl, syncfeed.push_rule(tbl, ops, columns, author, groups, overloads)) THEN
        CALL syncfeed.lock(tbl, 'SHARE ROW EXCLUSIVE');
        PERFORM syncfeed.save(tbl, pg_catalog.jsonb_build_object('push', syncfeed.push_rule(tbl, ops, columns, author, groups, overloads)));
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_allow_push IS 'says what devices may write to a table with sync_push';

-- The library calls this as the extension's owner. A second copy of a device's first push waits here.
-- Nothing is evicted to make room, since a device that lost its record could have a push applied twice.
CREATE FUNCTION syncfeed.add_device(of_feed text, of_user text, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO syncfeed.devices VALUES (of_feed, of_user, name, -1, 0, now()) ON CONFLICT DO NOTHING;
    IF FOUND AND (SELECT count(*) > 1000 FROM syncfeed.devices WHERE feed = of_feed AND user_id = of_user) THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'the user already has 1000 devices on record in this feed',
            HINT = 'Keep one name for each device. CALL sync_prune() removes the records of those that no longer push.';
    END IF;
END $$;

-- A device that is pushing is not old, and is not waited for.
CREATE FUNCTION syncfeed.prune_devices(cutoff timestamptz) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM syncfeed.devices
    WHERE (feed, user_id, device) IN (SELECT feed, user_id, device FROM syncfeed.devices WHERE pushed_at < cutoff FOR UPDATE SKIP LOCKED)
$$;
-- What the extension's owner runs.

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
CREATE FUNCTION syncfeed.prune_batch(first_block bigint, cutoff timestamptz) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    end_block bigint := first_block + 256;
BEGIN
    PERFORM syncfeed.prune_blocks(first_block, end_block, cutoff);
    IF end_block * current_setting('block_size')::int < pg_relation_size('syncfeed.history') THEN
        RETURN end_block;
    END IF;
    DELETE FROM syncfeed.tracked WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid);
    DELETE FROM syncfeed.former_names WHERE syncfeed.table_oid(schema_name, table_name) IS NULL;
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
    PERFORM syncfeed.prune_devices(cutoff);
    CALL syncfeed.end_work('syncfeed.history');
END $$;
COMMENT ON PROCEDURE @extschema@.sync_prune IS 'removes old tombstones, in batches, and old records of pushes';

CREATE PROCEDURE @extschema@.sync_forget_user(user_id text, feed text = 'default') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM syncfeed.require_extension_owner();
    -- Pruning deletes the same rows, in another order.
    LOCK TABLE syncfeed.history IN SHARE UPDATE EXCLUSIVE MODE;
    PERFORM syncfeed.forget_user(user_id, feed);
END $$;
CREATE PROCEDURE @extschema@.sync_forget_user(user_uuid uuid, feed text = 'default') LANGUAGE sql AS $$
    CALL @extschema@.sync_forget_user(user_uuid::pg_catalog.text, feed)
$$;
CREATE PROCEDURE @extschema@.sync_forget_user(user_number bigint, feed text = 'default') LANGUAGE sql AS $$
    CALL @extschema@.sync_forget_user(user_number::pg_catalog.text, feed)
$$;
COMMENT ON PROCEDURE @extschema@.sync_forget_user(text, text) IS 'removes what the extension keeps about a user';
COMMENT ON PROCEDURE @extschema@.sync_forget_user(uuid, text) IS 'removes what the extension keeps about a user';
COMMENT ON PROCEDURE @extschema@.sync_forget_user(bigint, text) IS 'removes what the extension keeps about a user';

-- Emptying the history loses deletes that devices have yet to get.
CREATE FUNCTION syncfeed.history_emptied() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE syncfeed.instance SET id = DEFAULT;
    RETURN NULL;
END $$;
CREATE TRIGGER history_emptied AFTER TRUNCATE ON syncfeed.history EXECUTE FUNCTION syncfeed.history_emptied();
ALTER TABLE syncfeed.history ENABLE ALWAYS TRIGGER history_emptied;

CREATE FUNCTION @extschema@.sync_resync(tbl regclass = NULL, user_id text = NULL) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_resync';
CREATE FUNCTION @extschema@.sync_resync(tbl regclass, user_uuid uuid) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_resync';
CREATE FUNCTION @extschema@.sync_resync(tbl regclass, user_number bigint) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_resync';
COMMENT ON FUNCTION @extschema@.sync_resync(regclass, text) IS 'makes devices download one table, or all, again';
COMMENT ON FUNCTION @extschema@.sync_resync(regclass, uuid) IS 'makes devices download one table, or all, again';
COMMENT ON FUNCTION @extschema@.sync_resync(regclass, bigint) IS 'makes devices download one table, or all, again';
-- sync_check. The library checks each table, and adds these findings.

-- The published columns that are not granted to a role which has a grant on sync_version.
CREATE FUNCTION syncfeed.ungranted_columns(tbl oid, config jsonb) RETURNS TABLE (reader name, column_name name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT rolname, other.attname
    FROM pg_attribute AS version, aclexplode(version.attacl) JOIN pg_roles ON pg_roles.oid = grantee, pg_attribute AS other
    WHERE version.attrelid = tbl AND version.attname = 'sync_version' AND privilege_type = 'SELECT'
      AND other.attrelid = tbl AND other.attnum > 0 AND NOT other.attisdropped
      AND (config #> '{tracking,columns}' = 'null' OR config #> '{tracking,columns}' ? other.attname)
      AND NOT config #> '{tracking,exclude}' ? other.attname
      AND NOT has_column_privilege(grantee, tbl, other.attnum, 'SELECT')
$$;

-- [[table, severity, problem, hint], ...]
CREATE FUNCTION syncfeed.findings() RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT json_agg(finding) FROM (
        SELECT json_build_array(syncfeed.label(tgrelid), 'error', 'it has pg_syncfeed''s triggers, but is not tracked',
                                'After a restore of the schema alone, run CALL sync_track() again, or sync_untrack().')
        FROM pg_trigger
        WHERE tgfoid = 'syncfeed.stamp'::regproc AND tgparentid = 0 AND NOT EXISTS (SELECT FROM syncfeed.tracked WHERE relid = tgrelid)
        UNION ALL
        SELECT json_build_array(syncfeed.label(relid), 'error', problem, hint)
        FROM syncfeed.tracked, syncfeed.subscription_fault(relid) WHERE EXISTS (SELECT FROM pg_subscription_rel) AND problem IS NOT NULL
        UNION ALL
        SELECT json_build_array(syncfeed.label(oid), 'error', 'it is not tracked, but a tracked table used to have its name',
                                'Run CALL sync_untrack() if devices should not get it, or set it up as the other was: '
                                || syncfeed.definition(oid, config))
        FROM syncfeed.former_names JOIN pg_class ON oid = syncfeed.table_oid(schema_name, table_name) WHERE relkind IN ('r', 'p')
        UNION ALL
        SELECT json_build_array(syncfeed.label(relid), 'error',
                                format('role "%s" may read its sync_version but not its column "%s", so its calls fail', reader, column_name),
                                'Grant SELECT on the column, or exclude it in CALL sync_track().')
        FROM syncfeed.tracked, syncfeed.ungranted_columns(relid, config)
        UNION ALL
        SELECT json_build_array(NULL, 'error',
                                format('the owner columns of feed "%s" are of several kinds: %s', feed, string_agg(DISTINCT kind, ', ')),
                                'Give them all one kind of user id. A call fails if its user_id does not fit one of them.')
        FROM syncfeed.tracked, syncfeed.owner_columns(config -> 'tracking'), syncfeed.user_kind(relid, owner) AS kind,
             LATERAL (SELECT config #>> '{tracking,feed}') AS of (feed)
        GROUP BY feed HAVING count(DISTINCT kind) > 1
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
-- The view sync_tables.

-- `name => 'value'` for each of these members of an object that is not at its default.
CREATE FUNCTION syncfeed.named_arguments(given jsonb, names text[], defaults jsonb = '{}') RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(format(', %s => %s', name, CASE jsonb_typeof(value)
               WHEN 'boolean' THEN value::text
               WHEN 'array' THEN quote_literal(syncfeed.names(value))
               WHEN 'object' THEN quote_literal(format('%I.%I', value ->> 'schema', value ->> 'name'))
               ELSE quote_literal(value #>> '{}') END), '' ORDER BY place)
    FROM unnest(names) WITH ORDINALITY AS wanted (name, place), LATERAL (SELECT given -> name) AS member (value)
    WHERE value <> 'null' AND value IS DISTINCT FROM defaults -> name
$$;

-- A `groups` function as an argument names it: with its argument's type only where it is overloaded.
CREATE FUNCTION syncfeed.groups_argument(groups jsonb) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN cardinality(syncfeed.overloads(name, '{}')) > 1
                THEN coalesce(syncfeed.stable_function(groups ->> 'schema', groups ->> 'name', groups ->> 'takes')::regprocedure::text, name)
                ELSE name END
    FROM format('%I.%I', groups ->> 'schema', groups ->> 'name') AS name
$$;

-- A function or a table, as requests know it.
CREATE FUNCTION syncfeed.stored_label(stored jsonb) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws('.', nullif(stored ->> 'schema', 'public'), stored ->> 'name')
$$;

-- The arguments that name an owner column's parent, with the table as clients know it; {} with no parent.
CREATE FUNCTION syncfeed.parent_arguments(config jsonb, column_name text) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'parent', link -> 'reference', 'parent_table', syncfeed.stored_label(link #> '{parent,table}'), 'parent_owner', link #> '{parent,owner}'))
    FROM syncfeed.link_of(config, column_name) AS link
$$;

-- The CALLs that would set a table up as it is, one on each line.
CREATE FUNCTION syncfeed.definition(tbl regclass, config jsonb) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
    WITH owners (place, arguments) AS (
        SELECT place, jsonb_build_object('owner', column_name, 'groups', syncfeed.groups_argument(groups))
                      || syncfeed.parent_arguments(config, column_name)
                      || jsonb_build_object('parent_table', syncfeed.link_of(config, column_name) #> '{parent,table}')
        FROM syncfeed.owner_columns(config -> 'tracking')),
    tracking (options) AS (
        SELECT (config -> 'tracking') || coalesce((SELECT arguments FROM owners WHERE place = 0), '{"owner": null}') || jsonb_build_object(
            'everyone', syncfeed.first_owner(config -> 'tracking') IS NULL,
            'filter', config #> '{tracking,filter,text}',
            -- A column stays excluded after it is dropped, but sync_track would not find it.
            'exclude', syncfeed.in_column_order(tbl, syncfeed.names(config #> '{tracking,exclude}')))),
    calls (place, name, arguments) AS (
        SELECT 0, 'sync_track', syncfeed.named_arguments(
            options, '{owner,groups,parent,parent_table,parent_owner,everyone,feed,columns,exclude,key,soft_delete,filter,
                       skip_unchanged,ignore,notify,numbers_as_text}',
            '{"everyone": false, "feed": "default", "exclude": [], "skip_unchanged": false, "ignore": [], "notify": false, "numbers_as_text": false}')
        FROM tracking
        UNION ALL
        SELECT place, 'sync_share', syncfeed.named_arguments(arguments, '{owner,groups,parent,parent_table,parent_owner}')
        FROM owners WHERE place > 0
        UNION ALL
        SELECT 10, 'sync_track_reads', syncfeed.named_arguments(config -> 'reads', '{peer,watermark,normalizer,unread_flag,notify}', '{"notify": true}')
        UNION ALL
        SELECT 11, 'sync_track_unread', syncfeed.named_arguments(config -> 'unread', '{messages,peer,id,inbound,clamp,sender}', '{"clamp": false}')
        UNION ALL
        SELECT 12, 'sync_track_time', syncfeed.named_arguments(config -> 'time', '{stamp}')
        UNION ALL
        SELECT 12 + place, 'sync_merge_rule', syncfeed.named_arguments(
            rule || jsonb_build_object('max_skew', justify_hours((rule ->> 'max_skew_microseconds')::bigint * interval '1 microsecond')),
            '{clock,columns,ties,max_skew,or_clock,unit}', '{"ties": "incoming", "max_skew": "00:01:00"}')
        FROM jsonb_array_elements(config -> 'rules') WITH ORDINALITY AS rules (rule, place)
        UNION ALL
        SELECT 13 + jsonb_array_length(config -> 'rules'), 'sync_allow_push', syncfeed.named_arguments(
            (config -> 'push') || jsonb_build_object('groups', syncfeed.groups_argument(nullif(config #> '{push,groups}', 'null'))),
            '{ops,columns,author,groups}'))
    SELECT string_agg(format('CALL %s%s(%L%s);', nullif(extnamespace::regnamespace::text, 'public') || '.', name, tbl, arguments), E'\n' ORDER BY place)
    FROM calls, pg_extension WHERE extname = 'pg_syncfeed' AND arguments IS NOT NULL
$$;

-- A connection that still has the library of release 0.1.0 cannot tell.
CREATE FUNCTION syncfeed.is_broken(tbl oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN syncfeed.is_refused(tbl);
EXCEPTION WHEN undefined_function THEN
    RETURN false;
END $$;

CREATE VIEW @extschema@.sync_tables WITH (security_barrier) AS
SELECT syncfeed.label(relid) AS table_name,
       relid::regclass AS tbl,
       tracking.feed,
       CASE WHEN (config -> 'ready')::boolean AND syncfeed.is_broken(relid) THEN 'broken'
            WHEN (config -> 'ready')::boolean AND config #> '{time,ready}' IS DISTINCT FROM 'false'
                AND NOT config @> '{"links": [{"state": "filling"}]}' THEN 'ready'
            WHEN is_claimed THEN 'adopting' ELSE 'interrupted' END AS state,
       first_owner::name COLLATE "C" AS owner, first_owner IS NULL AS everyone, tracking.key, tracking.columns, tracking.exclude,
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
       work.phase, work.rows_done, work.rows_total, work.seconds_left * interval '1 second' AS time_left,
       syncfeed.definition(relid, config) AS definition,
       (SELECT syncfeed.stored_label(groups) FROM syncfeed.owner_columns(config -> 'tracking') WHERE place = 0) AS groups,
       (SELECT jsonb_agg(jsonb_build_object('owner', column_name, 'groups', syncfeed.stored_label(groups))
                         || syncfeed.parent_arguments(config, column_name) ORDER BY place)
        FROM syncfeed.owner_columns(config -> 'tracking') WHERE place > 0) AS shares,
       config #>> '{tracking,filter,text}' AS filter,
       link.parent, link.parent_table, link.parent_owner,
       (config -> 'push') || jsonb_build_object('groups', syncfeed.stored_label(nullif(config #> '{push,groups}', 'null'))) AS push
FROM syncfeed.tracked
CROSS JOIN LATERAL (
    SELECT relid = ANY (ARRAY(SELECT objid FROM pg_locks JOIN pg_database ON pg_database.oid = database AND datname = current_database()
                              WHERE classid = 'pg_extension'::regclass AND objsubid = 1))) AS claim (is_claimed)
LEFT JOIN (SELECT relid AS busy, phase, rows_done, rows_total, seconds_left FROM syncfeed.progress) AS work ON is_claimed AND busy = relid,
syncfeed.first_owner(config -> 'tracking') AS first_owner,
jsonb_to_record(syncfeed.parent_arguments(config, first_owner)) AS link (parent name, parent_table text, parent_owner name),
jsonb_to_record(config -> 'tracking') AS tracking (
    feed text, key name[], columns name[], exclude name[], soft_delete name, skip_unchanged boolean,
    ignore name[], notify boolean, numbers_as_text boolean)
WHERE has_any_column_privilege(relid, 'SELECT') OR relid IS NOT NULL AND pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW @extschema@.sync_tables IS 'the tracked tables that the caller may read or monitor: their options, state and size';
-- What src/admin/follow.rs compares before and after DDL. It runs under a snapshot of the past,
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
                -- Only the library of release 0.1.0 reads this.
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
                SELECT attnum FROM pg_attribute WHERE attrelid = tbl AND syncfeed.is_never_null(pg_attribute))
            ORDER BY indexrelid))
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = tbl;
END $$;

-- The enum labels, the fields of composites and the casts to json, anywhere inside a type.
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
            UNION ALL
            SELECT 'cast ' || types.oid, concat(prosrc, prosqlbody, proconfig)
            FROM types JOIN pg_type USING (oid)
            LEFT JOIN pg_cast ON castsource = types.oid AND casttarget = 'json'::regtype LEFT JOIN pg_proc ON pg_proc.oid = castfunc
            WHERE typtype NOT IN ('c', 'd') AND typcategory <> 'A'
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

SELECT syncfeed.record_run();
SELECT set_config('session_replication_role', current_setting('syncfeed_call.replication_role'), true);

-- Last, so that they do not fire for this script.
CREATE EVENT TRIGGER syncfeed_ddl_starts ON ddl_command_start EXECUTE FUNCTION syncfeed.ddl_starts();
CREATE EVENT TRIGGER syncfeed_ddl_ends ON ddl_command_end EXECUTE FUNCTION syncfeed.ddl_ends();
ALTER EVENT TRIGGER syncfeed_ddl_starts ENABLE ALWAYS;
ALTER EVENT TRIGGER syncfeed_ddl_ends ENABLE ALWAYS;
CREATE EVENT TRIGGER syncfeed_subscriptions ON ddl_command_end WHEN TAG IN ('CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION')
    EXECUTE FUNCTION syncfeed.subscription_changed();
