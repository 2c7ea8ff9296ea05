\echo Use "ALTER EXTENSION pg_syncfeed UPDATE" to load this file. \quit

-- The routines are copies of those in the numbered files, which have their comments.

SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_table_access_method = heap;
-- The application's event triggers may rely on a search_path that this script does not have.
SELECT set_config('syncfeed_call.replication_role', current_setting('session_replication_role'), true);
SET LOCAL session_replication_role = replica;

-- A connection keeps the library that it first loaded, and 0.1.0's lacks this function.
DO $$
BEGIN
    CREATE FUNCTION syncfeed.prune_blocks(first_block bigint, end_block bigint, cutoff timestamptz) RETURNS void
        LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_prune_blocks';
EXCEPTION WHEN undefined_function THEN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'this connection has the library of pg_syncfeed 0.1.0 loaded',
        HINT = 'Connect again, and run ALTER EXTENSION pg_syncfeed UPDATE there.';
END $$;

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

CREATE TRIGGER skip_replicated BEFORE INSERT OR UPDATE OR DELETE ON syncfeed.former_names
    FOR EACH ROW EXECUTE FUNCTION syncfeed.skip_replicated();
CREATE TRIGGER config_changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON syncfeed.former_names
    EXECUTE FUNCTION syncfeed.config_changed();
ALTER TABLE syncfeed.former_names ENABLE REPLICA TRIGGER skip_replicated, ENABLE ALWAYS TRIGGER config_changed;
CREATE TRIGGER skip_replicated BEFORE INSERT OR UPDATE OR DELETE ON syncfeed.runs
    FOR EACH ROW EXECUTE FUNCTION syncfeed.skip_replicated();
ALTER TABLE syncfeed.runs ENABLE REPLICA TRIGGER skip_replicated;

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
SELECT pg_extension_config_dump('syncfeed.devices', '');
CREATE TRIGGER skip_replicated BEFORE INSERT OR UPDATE OR DELETE ON syncfeed.devices
    FOR EACH ROW EXECUTE FUNCTION syncfeed.skip_replicated();
ALTER TABLE syncfeed.devices ENABLE REPLICA TRIGGER skip_replicated;

-- These gain arguments, so they are made anew. The old ones stay until their privileges are copied.
ALTER PROCEDURE @extschema@.sync_track(regclass, name, boolean, text, name[], name[], name[], name, boolean, name[], boolean, boolean)
    RENAME TO old_sync_track;
ALTER PROCEDURE @extschema@.sync_track_unread(regclass, regclass, name, name, name, boolean) RENAME TO old_sync_track_unread;
ALTER PROCEDURE @extschema@.sync_merge_rule(regclass, name, name[], text, interval) RENAME TO old_sync_merge_rule;

DROP FUNCTION syncfeed.require_owner_column;
DROP FUNCTION syncfeed.tracking_options;
DROP FUNCTION syncfeed.sync_index_columns;
DROP FUNCTION syncfeed.unread_options;
DROP FUNCTION syncfeed.merge_rule;
DROP FUNCTION syncfeed.backfill_batch;
DROP PROCEDURE syncfeed.backfill_all;
DROP PROCEDURE syncfeed.lock;

CREATE OR REPLACE FUNCTION syncfeed.store(tbl oid, new_config jsonb) RETURNS void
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

CREATE OR REPLACE FUNCTION syncfeed.unstore(tbl oid) RETURNS void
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

CREATE FUNCTION syncfeed.record_run() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_record_run';

CREATE FUNCTION syncfeed.is_refused(tbl oid) RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_is_refused';

CREATE FUNCTION syncfeed.links_to(tbl oid) RETURNS TABLE (child oid, inherited text) LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_links_to';

CREATE FUNCTION syncfeed.passes_filter(tbl oid, VARIADIC inputs "any") RETURNS boolean
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'syncfeed_passes_filter';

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

CREATE FUNCTION syncfeed.forget_user(user_id text, feed text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_forget_user';

CREATE FUNCTION syncfeed.table_name(tbl oid) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('schema', nspname, 'name', relname)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = tbl
$$;

CREATE FUNCTION syncfeed.base_type(type oid) RETURNS regtype
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE types (oid, depth) AS (
        SELECT type, 0
        UNION ALL
        SELECT typbasetype, depth + 1 FROM types JOIN pg_type USING (oid) WHERE typtype = 'd')
    SELECT oid FROM types ORDER BY depth DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION syncfeed.column_type(tbl oid, column_name text) RETURNS regtype
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.base_type(atttypid) FROM pg_attribute WHERE attrelid = tbl AND attname = column_name
$$;

CREATE FUNCTION syncfeed.is_in_partition_key(tbl oid, column_name text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM syncfeed.members(tbl) AS member JOIN pg_attribute ON attrelid = member.oid AND attname = column_name
        JOIN pg_depend ON (classid, objid, objsubid, refobjid, deptype) = ('pg_class'::regclass, attrelid, attnum, attrelid, 'i'))
$$;

CREATE FUNCTION syncfeed.is_never_null(attribute pg_attribute) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT attribute.attnotnull AND NOT EXISTS (
        SELECT FROM pg_constraint
        WHERE conrelid = attribute.attrelid AND contype = 'n' AND conkey = ARRAY[attribute.attnum] AND NOT convalidated)
$$;

CREATE FUNCTION syncfeed.type_kind(type oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN oid = 'uuid'::regtype THEN 'uuid'
                WHEN oid = ANY ('{int2,int4,int8}'::regtype[]) THEN 'integer'
                WHEN typcategory = 'S' THEN 'text' END
    FROM pg_type WHERE oid = syncfeed.base_type(type)
$$;

CREATE OR REPLACE FUNCTION syncfeed.id_kind(tbl oid, column_name text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.type_kind(atttypid) FROM pg_attribute WHERE attrelid = tbl AND attname = column_name
$$;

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

CREATE FUNCTION syncfeed.owners(tracking jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE jsonb_typeof(tracking -> 'owner')
               WHEN 'array' THEN tracking -> 'owner'
               WHEN 'string' THEN jsonb_build_array(jsonb_build_object('column', tracking -> 'owner', 'groups', NULL))
               ELSE '[]' END
$$;

CREATE FUNCTION syncfeed.with_owners(tracking jsonb, owners jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT tracking || jsonb_build_object(
        'owner', CASE WHEN jsonb_array_length(owners) > 1 OR owners #> '{0,groups}' <> 'null' THEN owners ELSE owners #> '{0,column}' END)
$$;

CREATE FUNCTION syncfeed.owner_columns(tracking jsonb) RETURNS TABLE (place int, column_name text, groups jsonb, owner jsonb)
LANGUAGE sql IMMUTABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    SELECT number::int - 1, item ->> 'column', nullif(item -> 'groups', 'null'), item
    FROM jsonb_array_elements(syncfeed.owners(tracking)) WITH ORDINALITY AS items (item, number)
$$;

CREATE FUNCTION syncfeed.first_owner(tracking jsonb) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.owners(tracking) #>> '{0,column}'
$$;

CREATE FUNCTION syncfeed.user_kind(tbl oid, owner jsonb) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN takes IS NULL THEN syncfeed.id_kind(tbl, owner ->> 'column')
                WHEN takes IN ('int2', 'int4', 'int8') THEN 'integer'
                WHEN takes = 'uuid' THEN 'uuid' ELSE 'text' END
    FROM (SELECT owner #>> '{groups,takes}') AS argument (takes)
$$;

CREATE OR REPLACE FUNCTION syncfeed.feed_kind(feed text, other_than oid) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.user_kind(relid, syncfeed.owners(config -> 'tracking') -> 0) FROM syncfeed.tracked
    WHERE config #>> '{tracking,feed}' = feed AND syncfeed.first_owner(config -> 'tracking') IS NOT NULL AND relid <> other_than
    LIMIT 1
$$;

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

CREATE FUNCTION syncfeed.unfitness(fn pg_proc, kind text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN fn.pronargs <> 1 OR syncfeed.type_kind(fn.proargtypes[0]) IS NULL THEN 'does not take one text, uuid or integer'
                WHEN NOT fn.proretset THEN 'does not return a set'
                WHEN syncfeed.type_kind(fn.prorettype) IS DISTINCT FROM kind
                    THEN format('returns %s, and the column holds %s ids', fn.prorettype::regtype, kind)
                WHEN fn.provolatile = 'v' THEN 'is volatile' END
$$;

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

CREATE FUNCTION syncfeed.stable_function(schema_name text, function_name text, takes text) RETURNS oid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_proc.oid
    FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace JOIN pg_type ON pg_type.oid = syncfeed.base_type(proargtypes[0])
    WHERE (nspname, proname, typname) = (schema_name::name, function_name::name, takes::name)
      AND pronargs = 1 AND proretset AND provolatile <> 'v'
$$;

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

CREATE FUNCTION syncfeed.is_taken_to_read_nothing(fn pg_proc) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT fn.provolatile = 'i' AND fn.prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))
        OR EXISTS (SELECT FROM syncfeed.identity JOIN pg_namespace ON nspname = schema_name
                   WHERE (pg_namespace.oid, function_name, 0) = (fn.pronamespace, fn.proname, fn.pronargs))
$$;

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

CREATE FUNCTION syncfeed.links(config jsonb) RETURNS SETOF jsonb
LANGUAGE sql IMMUTABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_array_elements(config -> 'links')
$$;

CREATE FUNCTION syncfeed.link_of(config jsonb, column_name text) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT link FROM syncfeed.links(config) AS link WHERE link ->> 'owner' = column_name
$$;

CREATE FUNCTION syncfeed.parent_in(link jsonb) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_class.oid FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE (nspname, relname) = ((link #>> '{parent,table,schema}')::name, (link #>> '{parent,table,name}')::name)
$$;

CREATE FUNCTION syncfeed.children(tbl oid) RETURNS TABLE (child oid, inherited text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM syncfeed.links_to(tbl);
EXCEPTION WHEN undefined_function THEN
    RETURN;
END $$;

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

CREATE FUNCTION syncfeed.triggers_on_whole_rows(tbl oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(DISTINCT format('"%s"', tgname), ', ')
    FROM syncfeed.members(tbl) AS member JOIN pg_trigger ON tgrelid = member.oid
    JOIN pg_proc ON pg_proc.oid = tgfoid JOIN pg_language ON pg_language.oid = prolang
    WHERE lanname NOT IN ('c', 'internal')
      AND (lanname <> 'plpgsql' OR coalesce(tgoldtable, tgnewtable) IS NOT NULL
           OR regexp_replace(prosrc, '\mreturn\s+(new|old)\M', '', 'gi') ~* '\*|\m(new|old)\M(?!\s*\.)')
$$;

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

CREATE FUNCTION syncfeed.subscription_fault(tbl oid, OUT problem text, OUT hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'it is subscribed with no primary key or replica identity index, so replicated updates and deletes would not find their rows',
           'Add a primary key, or run ALTER TABLE ... REPLICA IDENTITY USING INDEX with the index of its key, on each partition too.'
    WHERE EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid IN (SELECT oid FROM syncfeed.members(tbl)))
      AND EXISTS (SELECT FROM unnest(syncfeed.leaves(tbl)) AS leaf WHERE NOT EXISTS (
          SELECT FROM pg_index WHERE indrelid = leaf AND (indisprimary OR indisreplident) AND indisvalid AND indimmediate))
$$;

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

CREATE OR REPLACE PROCEDURE syncfeed.begin_work(tbl regclass) LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION syncfeed.our_indexes(tbl regclass, suffix text) RETURNS regclass[]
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

CREATE OR REPLACE FUNCTION syncfeed.drop_indexes(indexes regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(indexes) > 0 THEN
        PERFORM syncfeed.run_ddl('DROP INDEX ' || array_to_string(indexes, ', '));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION syncfeed.create_index(tbl regclass, columns text[], suffix text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF syncfeed.find_index(tbl, columns) IS NULL THEN
        PERFORM syncfeed.run_ddl(format('CREATE INDEX %I ON %s (%s)', syncfeed.free_index_name(tbl, suffix), tbl,
                                        (SELECT string_agg(quote_ident(name), ', ') FROM unnest(columns) AS name)));
    END IF;
END $$;

CREATE PROCEDURE syncfeed.drop_invalid_indexes(tbl regclass, suffix text) LANGUAGE plpgsql AS $$
BEGIN
    IF syncfeed.invalid_indexes(tbl, suffix) IS NOT NULL THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.drop_indexes(syncfeed.invalid_indexes(tbl, suffix));
        CALL syncfeed.commit_if_online();
    END IF;
END $$;

CREATE OR REPLACE PROCEDURE syncfeed.ensure_index(tbl regclass, columns text[], suffix text) LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION syncfeed.make_triggers_fire_always(member oid) RETURNS void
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

CREATE OR REPLACE FUNCTION syncfeed.add_truncate_trigger(member oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = member AND relkind = 'r') THEN
        PERFORM syncfeed.run_ddl(format('CREATE OR REPLACE TRIGGER zzz_syncfeed_truncate AFTER TRUNCATE ON %s
                                         EXECUTE FUNCTION syncfeed.truncated()', member::regclass));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION syncfeed.drop_trigger(member oid, trigger_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member AND tgname = trigger_name::name) THEN
        PERFORM syncfeed.run_ddl(format('DROP TRIGGER %I ON %s', trigger_name, member::regclass));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION syncfeed.add_triggers(tbl regclass, notify boolean) RETURNS void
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

CREATE FUNCTION syncfeed.start_sweep(INOUT state syncfeed.backfill_state, first_block bigint, end_block bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    state.next_block := first_block;
    state.end_block := end_block;
    state.first_skipped := NULL;
    state.last_skipped := NULL;
END $$;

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

CREATE OR REPLACE FUNCTION syncfeed.begin_backfill(tbl regclass) RETURNS syncfeed.backfill_state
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

CREATE FUNCTION syncfeed.require_copyable(tbl regclass, reference text, copy text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse_generated(tbl, ARRAY[reference, copy], true);
    SELECT syncfeed.refuse(format('column "%s" of table "%s" cannot hold a copy of its parent''s owner', copy, syncfeed.label(tbl)),
                           'Pass as owner a column other than parent, and in no partition key. A new name adds the column.')
    WHERE copy IN (reference, '', 'sync_version') OR syncfeed.is_in_partition_key(tbl, copy);
    SELECT syncfeed.refuse('sync_version cannot refer to a parent', 'Name the column that holds the parent''s key.')
    WHERE reference = 'sync_version';
$$;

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

CREATE FUNCTION syncfeed.require_parent_kept(tbl regclass, column_name text, new_link jsonb, cure text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse(
        format('column "%s" of table "%s" is copied from its parent "%s", and this call gives none',
               column_name, syncfeed.label(tbl), old_link #>> '{parent,table,name}'),
        format('Pass parent again. If the column should no longer be kept, run CALL %s first.', cure))
    FROM syncfeed.link_of(syncfeed.config(tbl), column_name) AS old_link WHERE old_link IS NOT NULL AND new_link IS NULL
$$;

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

CREATE FUNCTION syncfeed.state_of_link(tbl regclass, link jsonb) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT known ->> 'state' FROM syncfeed.links(syncfeed.config(tbl)) AS known WHERE known - 'state' = link - 'state'
$$;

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

CREATE FUNCTION syncfeed.reports_updates(tbl regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = tbl AND tgname = 'zzz_syncfeed_after' AND tgtype & 16 <> 0)
$$;

CREATE FUNCTION syncfeed.renew_triggers(tbl regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.add_triggers(tbl, (syncfeed.config(tbl) #> '{tracking,notify}')::boolean)
$$;

CREATE FUNCTION syncfeed.can_fill_quietly(tbl regclass, copy text) RETURNS boolean
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.obstacle_to_backfill(tbl, copy) IS NULL AND NOT EXISTS (
        SELECT FROM syncfeed.config(tbl) AS config, syncfeed.owner_columns(config -> 'tracking')
        WHERE (config -> 'ready')::boolean AND column_name = copy)
$$;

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

CREATE OR REPLACE FUNCTION syncfeed.require_trackable(tbl regclass) RETURNS void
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

CREATE OR REPLACE FUNCTION syncfeed.require_key(tbl regclass, typed name[]) RETURNS text[]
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

CREATE FUNCTION syncfeed.require_groups_kept(tbl regclass, old jsonb, new jsonb, cure text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse(
        format('column "%s" of table "%s" has the groups of function %s, and this call gives none',
               old ->> 'column', syncfeed.label(tbl), old #>> '{groups,name}'),
        format('Pass groups again. If the rows should no longer go to groups, run CALL %s first.', cure))
    WHERE old -> 'groups' <> 'null' AND new #>> '{groups,name}' IS NULL
$$;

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

CREATE FUNCTION syncfeed.sync_indexes(tbl regclass, options jsonb) RETURNS SETOF text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN syncfeed.find_index(tbl, front || key) IS NOT NULL THEN front || key
                ELSE front || array_remove(key, column_name) END
    FROM syncfeed.names(options -> 'key') AS key LEFT JOIN syncfeed.owner_columns(options) ON true,
         array_remove(ARRAY[column_name, 'sync_version'], NULL) AS front
    ORDER BY place
$$;

CREATE FUNCTION syncfeed.missing_sync_index(tbl regclass, options jsonb) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT columns FROM syncfeed.sync_indexes(tbl, options) AS columns WHERE syncfeed.find_index(tbl, columns) IS NULL LIMIT 1
$$;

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

CREATE OR REPLACE FUNCTION syncfeed.start_stamping(tbl regclass, options jsonb) RETURNS void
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

CREATE OR REPLACE FUNCTION syncfeed.has_other_options(tbl regclass, options jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT config -> 'tracking' <> options OR coalesce(config -> 'links', '[]') <> links
        OR syncfeed.needless_parent_indexes(tbl, links) <> '{}'
    FROM syncfeed.config(tbl) AS config, syncfeed.links_kept(tbl, options) AS links
$$;

CREATE OR REPLACE FUNCTION syncfeed.change_options(tbl regclass, options jsonb) RETURNS void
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

CREATE OR REPLACE FUNCTION syncfeed.remove_tracking(tbl regclass) RETURNS void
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

CREATE OR REPLACE PROCEDURE @extschema@.sync_untrack(tbl regclass) LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION syncfeed.column_to_keep(tbl regclass, typed text, types regtype[]) RETURNS text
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

CREATE OR REPLACE FUNCTION syncfeed.add_missing_column(tbl regclass, column_name text, definition text) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF syncfeed.column_type(tbl, column_name) IS NULL THEN
        PERFORM syncfeed.add_column(tbl, column_name, definition);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION syncfeed.require_owned_rows(tbl regclass) RETURNS text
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

CREATE OR REPLACE FUNCTION syncfeed.unread_index_columns(messages regclass, options jsonb) RETURNS text[]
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

CREATE OR REPLACE FUNCTION syncfeed.time_options(tbl regclass, stamp name, batch_size int) RETURNS jsonb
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

CREATE OR REPLACE FUNCTION syncfeed.start_time(tbl regclass, options jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.add_missing_column(tbl, options ->> 'stamp', 'pg_catalog.timestamptz');
    SELECT syncfeed.drop_indexes(syncfeed.our_indexes(tbl, 'sync_time_idx'));
    SELECT syncfeed.save(tbl, jsonb_build_object('time', options || '{"ready": false}'));
$$;

CREATE OR REPLACE FUNCTION syncfeed.time_index_columns(tbl regclass) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_remove(ARRAY[syncfeed.first_owner(config -> 'tracking'), config #>> '{time,stamp}'], NULL) FROM syncfeed.config(tbl) AS config
$$;

CREATE OR REPLACE PROCEDURE @extschema@.sync_track_time(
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

CREATE OR REPLACE FUNCTION syncfeed.prune_batch(first_block bigint, cutoff timestamptz) RETURNS bigint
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

CREATE OR REPLACE FUNCTION syncfeed.is_in_rule(tbl regclass, column_name text) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM jsonb_array_elements(syncfeed.section(tbl, 'rules')) AS rule
                   WHERE column_name IN (rule ->> 'clock', rule ->> 'or_clock') OR rule -> 'columns' ? column_name)
$$;

CREATE FUNCTION syncfeed.holds_time(tbl regclass, column_name text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.column_type(tbl, column_name) = ANY ('{date,timestamp,timestamptz}'::regtype[])
$$;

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

CREATE FUNCTION syncfeed.prune_devices(cutoff timestamptz) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM syncfeed.devices
    WHERE (feed, user_id, device) IN (SELECT feed, user_id, device FROM syncfeed.devices WHERE pushed_at < cutoff FOR UPDATE SKIP LOCKED)
$$;

CREATE OR REPLACE PROCEDURE @extschema@.sync_prune(older_than interval = '30 days') LANGUAGE plpgsql AS $$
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

CREATE FUNCTION syncfeed.history_emptied() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE syncfeed.instance SET id = DEFAULT;
    RETURN NULL;
END $$;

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

CREATE OR REPLACE FUNCTION syncfeed.findings() RETURNS json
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

CREATE FUNCTION syncfeed.groups_argument(groups jsonb) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN cardinality(syncfeed.overloads(name, '{}')) > 1
                THEN coalesce(syncfeed.stable_function(groups ->> 'schema', groups ->> 'name', groups ->> 'takes')::regprocedure::text, name)
                ELSE name END
    FROM format('%I.%I', groups ->> 'schema', groups ->> 'name') AS name
$$;

CREATE FUNCTION syncfeed.stored_label(stored jsonb) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws('.', nullif(stored ->> 'schema', 'public'), stored ->> 'name')
$$;

CREATE FUNCTION syncfeed.parent_arguments(config jsonb, column_name text) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'parent', link -> 'reference', 'parent_table', syncfeed.stored_label(link #> '{parent,table}'), 'parent_owner', link #> '{parent,owner}'))
    FROM syncfeed.link_of(config, column_name) AS link
$$;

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

CREATE FUNCTION syncfeed.is_broken(tbl oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN syncfeed.is_refused(tbl);
EXCEPTION WHEN undefined_function THEN
    RETURN false;
END $$;

CREATE OR REPLACE FUNCTION syncfeed.shape(tbl oid) RETURNS json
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

CREATE OR REPLACE FUNCTION syncfeed.type_parts(type oid) RETURNS json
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

DO $$
DECLARE
    definition record;
    signature text;
BEGIN
    FOR definition IN
        WITH kinds (type, suffix) AS (VALUES ('text', NULL), ('uuid', 'uuid'), ('bigint', 'number')),
        functions (name, symbol, arguments, result, comment) AS (VALUES
            ('sync_fetch', 'fetch',
             '<user>, request json = ''{}'', feed text = ''default''',
             'RETURNS json',
             'the page that a JSON request asks for, as the document of sync_pull'),
            ('sync_groups', 'groups',
             '<user>, feed text = ''default''',
             'RETURNS TABLE (groups text, group_id text)',
             'the groups whose rows reach a user, with the function that gives each'))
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

CREATE TRIGGER history_emptied AFTER TRUNCATE ON syncfeed.history EXECUTE FUNCTION syncfeed.history_emptied();

ALTER TABLE syncfeed.history ENABLE ALWAYS TRIGGER history_emptied;

CREATE OR REPLACE VIEW @extschema@.sync_tables WITH (security_barrier) AS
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

-- Default privileges may have withheld the new functions.
GRANT EXECUTE ON ROUTINE syncfeed.record_run, syncfeed.is_refused, syncfeed.links_to, syncfeed.passes_filter, syncfeed.fill_owner,
    syncfeed.check_link, syncfeed.keys_of_strays, syncfeed.mend, syncfeed.parse_filter, syncfeed.try_filter, syncfeed.prune_blocks,
    syncfeed.forget_user, syncfeed.table_name, syncfeed.base_type, syncfeed.is_in_partition_key, syncfeed.is_never_null,
    syncfeed.type_kind, syncfeed.has_row_where, syncfeed.owners, syncfeed.with_owners, syncfeed.owner_columns, syncfeed.first_owner,
    syncfeed.user_kind, syncfeed.functions_called, syncfeed.overloads, syncfeed.unfitness, syncfeed.require_groups,
    syncfeed.stable_function, syncfeed.objects_used_by, syncfeed.is_taken_to_read_nothing, syncfeed.cascades_into,
    syncfeed.reads_of, syncfeed.links, syncfeed.link_of, syncfeed.parent_in, syncfeed.children, syncfeed.require_children_kept,
    syncfeed.run_ddl, syncfeed.triggers_on_whole_rows, syncfeed.warn_of_other_columns, syncfeed.add_column,
    syncfeed.subscription_fault, syncfeed.subscription_changed, syncfeed.drop_invalid_indexes, syncfeed.obstacle_to_backfill,
    syncfeed.stay_in_stretch, syncfeed.leave_stretch, syncfeed.start_sweep, syncfeed.end_sweep, syncfeed.announce_backfill,
    syncfeed.backfill_batch, syncfeed.backfill_all, syncfeed.require_referenced, syncfeed.require_single_key,
    syncfeed.require_inherited, syncfeed.require_copyable, syncfeed.link_options, syncfeed.require_parent_kept, syncfeed.add_copy,
    syncfeed.state_of_link, syncfeed.prepare_copy, syncfeed.save_link, syncfeed.reports_updates, syncfeed.renew_triggers,
    syncfeed.can_fill_quietly, syncfeed.mend_strays, syncfeed.is_in_working_order, syncfeed.lock_parent, syncfeed.follow_parent,
    syncfeed.links_kept, syncfeed.needless_parent_indexes, syncfeed.parents_of, syncfeed.reports_needlessly,
    syncfeed.release_parents, syncfeed.require_owner, syncfeed.require_one_user_kind, syncfeed.require_open_to_everyone,
    syncfeed.require_audience, syncfeed.require_groups_kept, syncfeed.with_shares, syncfeed.tracking_options, syncfeed.sync_indexes,
    syncfeed.missing_sync_index, syncfeed.require_version_column_free, syncfeed.require_subscribable, syncfeed.apply_options,
    syncfeed.try_new_filter, syncfeed.owner_of_messages, syncfeed.unread_options, syncfeed.require_fillable,
    syncfeed.sharing_options, syncfeed.refuse_first_owner, syncfeed.unsharing_options, syncfeed.history_emptied,
    syncfeed.ungranted_columns, syncfeed.named_arguments, syncfeed.groups_argument, syncfeed.stored_label,
    syncfeed.parent_arguments, syncfeed.definition, syncfeed.is_broken, syncfeed.lock, syncfeed.holds_time, syncfeed.require_unit,
    syncfeed.merge_rule, syncfeed.report_idle_skew, syncfeed.require_ops, syncfeed.require_author, syncfeed.push_rule,
    syncfeed.has_push_rule, syncfeed.add_device, syncfeed.prune_devices TO PUBLIC;

-- They may also have granted the new tables. A routine that was made anew keeps its privileges, and a
-- new one gets those of sync_pull for the same kind of user id.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH ours AS (
            SELECT * FROM pg_proc WHERE pronamespace = $name$@extschema@$name$::regnamespace AND oid IN (
                SELECT objid FROM pg_depend JOIN pg_extension ON pg_extension.oid = refobjid WHERE deptype = 'e' AND extname = 'pg_syncfeed')),
        models (new, model) AS (
            SELECT new.oid, model.oid FROM ours AS new JOIN ours AS model ON model.proname = 'old_' || new.proname
            UNION ALL
            SELECT new.oid, model.oid FROM ours AS new, ours AS model
            WHERE new.proname IN ('sync_fetch', 'sync_groups', 'sync_share', 'sync_unshare', 'sync_allow_push', 'sync_forget_user')
              AND model.proname = 'sync_pull'
              AND model.proargtypes[0] = coalesce(nullif(new.proargtypes[0], 'regclass'::regtype), 'text'::regtype)),
        grants AS (
            SELECT oid, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS grantee, is_grantable
            FROM ours, aclexplode(coalesce(proacl, acldefault('f', proowner))) WHERE grantee <> proowner),
        given AS (SELECT new, grantee, is_grantable FROM models JOIN grants ON oid = new),
        wanted AS (SELECT new, grantee, is_grantable FROM models JOIN grants ON oid = model)
        SELECT change FROM (
            SELECT 1, format('REVOKE ALL ON %s FROM %s', oid::regclass, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
            FROM pg_class, aclexplode(relacl)
            WHERE oid = ANY ('{syncfeed.former_names,syncfeed.runs,syncfeed.runs_since_recovery,syncfeed.devices}'::regclass[])
              AND grantee <> relowner
            UNION ALL
            -- A role that could make a dump still can.
            SELECT 2, format('GRANT SELECT ON syncfeed.devices TO %s', grantee::regrole) FROM pg_class, aclexplode(relacl)
            WHERE oid = 'syncfeed.tracked'::regclass AND privilege_type = 'SELECT' AND grantee NOT IN (0, relowner)
            UNION ALL
            SELECT 2, format('REVOKE ALL ON ROUTINE %s FROM %s', new::regprocedure, grantee) FROM (TABLE given EXCEPT TABLE wanted) AS surplus
            UNION ALL
            SELECT 3, format('GRANT EXECUTE ON ROUTINE %s TO %s %s', new::regprocedure, grantee, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
            FROM (TABLE wanted EXCEPT TABLE given) AS missing) AS changes (step, change)
        ORDER BY step
    LOOP
        EXECUTE statement;
    END LOOP;
    -- The library reads the private tables as their owner, who need not be the role that runs this.
    FOR statement IN
        SELECT format('ALTER TABLE syncfeed.%I OWNER TO %s', name, relowner::regrole)
        FROM pg_class, unnest('{former_names,runs,runs_since_recovery,devices}'::text[]) AS name WHERE oid = 'syncfeed.tracked'::regclass
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

DROP PROCEDURE @extschema@.old_sync_track, @extschema@.old_sync_track_unread, @extschema@.old_sync_merge_rule;

CREATE EVENT TRIGGER syncfeed_subscriptions ON ddl_command_end WHEN TAG IN ('CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION')
    EXECUTE FUNCTION syncfeed.subscription_changed();

-- Every connection reads the configuration again, and finds the new tables.
UPDATE syncfeed.instance SET id = id WHERE false;
SELECT syncfeed.record_run();
SELECT set_config('session_replication_role', current_setting('syncfeed_call.replication_role'), true);
