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

CREATE FUNCTION syncfeed.forget_user(user_id text, feed text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_forget_user';

CREATE FUNCTION syncfeed.is_never_null(attribute pg_attribute) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT attribute.attnotnull AND NOT EXISTS (
        SELECT FROM pg_constraint
        WHERE conrelid = attribute.attrelid AND contype = 'n' AND conkey = ARRAY[attribute.attnum] AND NOT convalidated)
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
BEGIN
    PERFORM syncfeed.run_ddl(format('CREATE OR REPLACE TRIGGER zzz_syncfeed_stamp BEFORE INSERT OR UPDATE ON %s
                                     FOR EACH ROW EXECUTE FUNCTION syncfeed.stamp()', tbl));
    PERFORM syncfeed.run_ddl(format('CREATE OR REPLACE TRIGGER zzz_syncfeed_after AFTER %s DELETE ON %s
                                     FOR EACH ROW EXECUTE FUNCTION syncfeed.after_write()', CASE WHEN notify THEN 'INSERT OR UPDATE OR' END, tbl));
    PERFORM syncfeed.run_ddl(format('ALTER TABLE %s ENABLE ALWAYS TRIGGER zzz_syncfeed_stamp, ENABLE ALWAYS TRIGGER zzz_syncfeed_after', tbl));
    PERFORM syncfeed.add_truncate_trigger(member), syncfeed.make_triggers_fire_always(member) FROM unnest(members) AS member;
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

CREATE OR REPLACE FUNCTION syncfeed.require_owner_column(tbl regclass, typed name, everyone boolean, feed text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner text := syncfeed.require_column(tbl, typed);
    kind text := syncfeed.id_kind(tbl, owner);
BEGIN
    IF everyone AND owner IS NOT NULL THEN
        PERFORM syncfeed.refuse('a table cannot both have an owner and go to everyone', 'Pass only one of owner and everyone.');
    ELSIF everyone AND (SELECT relrowsecurity FROM pg_class WHERE oid = tbl) AND NOT EXISTS (
        SELECT FROM pg_policy WHERE polrelid = tbl AND polcmd IN ('r', '*') AND polpermissive AND pg_get_expr(polqual, tbl) = 'true')
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" has row-level security that hides rows, so it cannot go to everyone', syncfeed.label(tbl)),
            DETAIL = 'Its deleted keys could not pass through its policies.',
            HINT = 'Give it a policy FOR SELECT USING (true), or track it with an owner.';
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

CREATE FUNCTION syncfeed.require_version_column_free(tbl regclass, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_in_use boolean := EXISTS (
        SELECT FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        WHERE adrelid = tbl AND attname = 'sync_version' AND pg_get_expr(adbin, adrelid) !~ '^[('']*0[)'']*(::\w+)?$');
BEGIN
    IF syncfeed.column_type(tbl, 'sync_version') IS NULL THEN
        RETURN;
    ELSIF NOT is_in_use AND syncfeed.find_index(tbl, syncfeed.sync_index_columns(tbl, options)) IS NULL THEN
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

CREATE OR REPLACE FUNCTION syncfeed.change_options(tbl regclass, options jsonb) RETURNS void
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
            PERFORM syncfeed.run_ddl(format('ALTER INDEX %s RENAME TO %I', needed, syncfeed.free_index_name(tbl, 'sync_idx')));
        END IF;
    END IF;
END $$;

CREATE OR REPLACE PROCEDURE @extschema@.sync_track(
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
    IF NOT syncfeed.has_traces(tbl) THEN
        PERFORM syncfeed.require_version_column_free(tbl, options), syncfeed.require_subscribable(tbl);
    END IF;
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

CREATE OR REPLACE FUNCTION syncfeed.remove_tracking(tbl regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was_adopted boolean := coalesce(syncfeed.config(tbl) ? 'version_adopted', false);
BEGIN
    PERFORM syncfeed.drop_indexes(syncfeed.our_indexes(tbl, 'sync_time_idx') || syncfeed.our_indexes(tbl, 'sync_unread_idx'));
    PERFORM syncfeed.forget(tbl);
    PERFORM syncfeed.drop_trigger(tbl, 'zzz_syncfeed_stamp'), syncfeed.drop_trigger(tbl, 'zzz_syncfeed_after');
    PERFORM syncfeed.drop_trigger(leaf, 'zzz_syncfeed_truncate') FROM unnest(syncfeed.leaves(tbl)) AS leaf;
    IF NOT was_adopted AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl AND attname = 'sync_version' AND attinhcount = 0) THEN
        PERFORM syncfeed.run_ddl(format('ALTER TABLE %s DROP COLUMN sync_version', tbl));
        PERFORM syncfeed.warn_of_other_columns(tbl, 'loses', 'sync_version');
    END IF;
END $$;

CREATE OR REPLACE PROCEDURE @extschema@.sync_untrack(tbl regclass) LANGUAGE plpgsql AS $$
BEGIN
    CALL syncfeed.begin_work(tbl);
    CALL syncfeed.stop_counting_unread(tbl);
    IF syncfeed.has_traces(tbl) THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.remove_tracking(tbl);
    ELSE
        -- It may have the name of a table that was tracked.
        PERFORM syncfeed.forget(tbl);
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;

CREATE OR REPLACE FUNCTION syncfeed.add_missing_column(tbl regclass, column_name text, definition text) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF syncfeed.column_type(tbl, column_name) IS NULL THEN
        PERFORM syncfeed.add_column(tbl, column_name, definition);
    END IF;
END $$;

CREATE FUNCTION syncfeed.require_fillable(tbl regclass, column_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reader text := min(pg_describe_object(classid, objid, objsubid))
        FROM syncfeed.members(tbl) AS member JOIN pg_attribute ON attrelid = member.oid AND attname = column_name
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum)
        WHERE CASE classid
            WHEN 'pg_constraint'::regclass THEN (SELECT condeferrable OR contype = 'f' FROM pg_constraint WHERE oid = objid)
            WHEN 'pg_attrdef'::regclass THEN (SELECT adnum <> attnum FROM pg_attrdef WHERE oid = objid)
            WHEN 'pg_class'::regclass THEN (SELECT NOT indimmediate FROM pg_index WHERE indexrelid = objid) END;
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
    ELSIF syncfeed.is_in_rule(tbl, stamp_name) OR EXISTS (
        SELECT FROM syncfeed.members(tbl) AS member JOIN pg_partitioned_table ON partrelid = member.oid
        JOIN pg_attribute ON attrelid = partrelid AND attnum = ANY (partattrs) WHERE attname = stamp_name)
    THEN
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

CREATE OR REPLACE FUNCTION syncfeed.backfill_batch(tbl regclass, sources text[], batch_size int, online boolean, INOUT state syncfeed.backfill_state)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch record;
    was_rewritten boolean;
BEGIN
    state.pause := 0;
    state.eighths := CASE WHEN online THEN state.eighths + 1 ELSE 8 END;
    SELECT * INTO batch FROM syncfeed.backfill(
        state.leaves[1], sources, state.next_block, coalesce(state.stretch_end, state.end_block), batch_size, state.eighths);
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
        FROM syncfeed.tracked, syncfeed.id_kind(relid, config #>> '{tracking,owner}') AS kind, LATERAL (SELECT config #>> '{tracking,feed}') AS of (feed)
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

CREATE FUNCTION syncfeed.definition(tbl regclass, config jsonb) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
    WITH tracking (options) AS (
        SELECT (config -> 'tracking') || jsonb_build_object(
            'everyone', config #> '{tracking,owner}' = 'null',
            -- A column stays excluded after it is dropped, but sync_track would not find it.
            'exclude', syncfeed.in_column_order(tbl, syncfeed.names(config #> '{tracking,exclude}')))),
    calls (place, name, arguments) AS (
        SELECT 1, 'sync_track', syncfeed.named_arguments(
            options, '{owner,everyone,feed,columns,exclude,key,soft_delete,skip_unchanged,ignore,notify,numbers_as_text}',
            '{"everyone": false, "feed": "default", "exclude": [], "skip_unchanged": false, "ignore": [], "notify": false, "numbers_as_text": false}')
        FROM tracking
        UNION ALL
        SELECT 2, 'sync_track_reads', syncfeed.named_arguments(config -> 'reads', '{peer,watermark,normalizer,unread_flag,notify}', '{"notify": true}')
        UNION ALL
        SELECT 3, 'sync_track_unread', syncfeed.named_arguments(config -> 'unread', '{messages,peer,id,inbound,clamp}', '{"clamp": false}')
        UNION ALL
        SELECT 4, 'sync_track_time', syncfeed.named_arguments(config -> 'time', '{stamp}')
        UNION ALL
        SELECT 4 + place, 'sync_merge_rule', syncfeed.named_arguments(
            rule || jsonb_build_object('max_skew', justify_hours((rule ->> 'max_skew_microseconds')::bigint * interval '1 microsecond')),
            '{clock,columns,ties,max_skew}', '{"ties": "incoming", "max_skew": "00:01:00"}')
        FROM jsonb_array_elements(config -> 'rules') WITH ORDINALITY AS rules (rule, place))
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

CREATE PROCEDURE @extschema@.sync_forget_user(user_uuid uuid, feed text = 'default') LANGUAGE sql AS $$
    CALL @extschema@.sync_forget_user(user_uuid::pg_catalog.text, feed)
$$;
CREATE PROCEDURE @extschema@.sync_forget_user(user_number bigint, feed text = 'default') LANGUAGE sql AS $$
    CALL @extschema@.sync_forget_user(user_number::pg_catalog.text, feed)
$$;
COMMENT ON PROCEDURE @extschema@.sync_forget_user(text, text) IS 'removes what the extension keeps about a user';
COMMENT ON PROCEDURE @extschema@.sync_forget_user(uuid, text) IS 'removes what the extension keeps about a user';
COMMENT ON PROCEDURE @extschema@.sync_forget_user(bigint, text) IS 'removes what the extension keeps about a user';
CREATE TRIGGER history_emptied AFTER TRUNCATE ON syncfeed.history EXECUTE FUNCTION syncfeed.history_emptied();
ALTER TABLE syncfeed.history ENABLE ALWAYS TRIGGER history_emptied;

CREATE OR REPLACE VIEW @extschema@.sync_tables WITH (security_barrier) AS
SELECT syncfeed.label(relid) AS table_name,
       relid::regclass AS tbl,
       tracking.feed,
       CASE WHEN (config -> 'ready')::boolean AND syncfeed.is_broken(relid) THEN 'broken'
            WHEN (config -> 'ready')::boolean AND config #> '{time,ready}' IS DISTINCT FROM 'false' THEN 'ready'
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
       work.phase, work.rows_done, work.rows_total, work.seconds_left * interval '1 second' AS time_left,
       syncfeed.definition(relid, config) AS definition
FROM syncfeed.tracked
CROSS JOIN LATERAL (
    SELECT relid = ANY (ARRAY(SELECT objid FROM pg_locks JOIN pg_database ON pg_database.oid = database AND datname = current_database()
                              WHERE classid = 'pg_extension'::regclass AND objsubid = 1))) AS claim (is_claimed)
LEFT JOIN (SELECT relid AS busy, phase, rows_done, rows_total, seconds_left FROM syncfeed.progress) AS work ON is_claimed AND busy = relid,
jsonb_to_record(config -> 'tracking') AS tracking (
    feed text, owner name, key name[], columns name[], exclude name[], soft_delete name, skip_unchanged boolean,
    ignore name[], notify boolean, numbers_as_text boolean)
WHERE has_any_column_privilege(relid, 'SELECT') OR relid IS NOT NULL AND pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW @extschema@.sync_tables IS 'the tracked tables that the caller may read or monitor: their options, state and size';

-- Default privileges may have withheld the new functions.
GRANT EXECUTE ON FUNCTION syncfeed.record_run, syncfeed.is_refused, syncfeed.prune_blocks, syncfeed.forget_user,
    syncfeed.is_never_null, syncfeed.has_row_where, syncfeed.run_ddl, syncfeed.triggers_on_whole_rows,
    syncfeed.warn_of_other_columns, syncfeed.add_column, syncfeed.subscription_fault, syncfeed.subscription_changed,
    syncfeed.require_version_column_free, syncfeed.require_subscribable, syncfeed.require_fillable, syncfeed.stay_in_stretch,
    syncfeed.leave_stretch, syncfeed.start_sweep, syncfeed.end_sweep, syncfeed.announce_backfill, syncfeed.history_emptied,
    syncfeed.ungranted_columns, syncfeed.named_arguments, syncfeed.definition, syncfeed.is_broken TO PUBLIC;

-- They may also have granted the new tables. The new procedures get the privileges of sync_pull.
DO $$
DECLARE
    model regprocedure := $name$@extschema@.sync_pull(text, text, int, regclass[], text)$name$;
    added oid[] := ARRAY(SELECT oid FROM pg_proc WHERE proname = 'sync_forget_user'
                         AND pronamespace = $name$@extschema@$name$::regnamespace
                         AND oid IN (SELECT objid FROM pg_depend WHERE deptype = 'e'));
    statement text;
BEGIN
    FOR statement IN
        WITH grants AS (
            SELECT oid, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS grantee, is_grantable
            FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner))) WHERE oid = ANY (added || model::oid) AND grantee <> proowner)
        SELECT format('REVOKE ALL ON %s FROM %s', oid::regclass, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_class, aclexplode(relacl)
        WHERE oid = ANY ('{syncfeed.former_names,syncfeed.runs,syncfeed.runs_since_recovery}'::regclass[]) AND grantee <> relowner
        UNION ALL
        SELECT format('REVOKE ALL ON PROCEDURE %s FROM %s', oid::regprocedure, grantee)
        FROM grants WHERE oid <> model AND grantee NOT IN (SELECT grantee FROM grants WHERE oid = model)
        UNION ALL
        SELECT format('GRANT EXECUTE ON PROCEDURE %s TO %s %s', new::regprocedure, grantee, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM (SELECT new, grantee, is_grantable FROM grants, unnest(added) AS new WHERE oid = model EXCEPT TABLE grants) AS missing
    LOOP
        EXECUTE statement;
    END LOOP;
    -- The library reads the private tables as their owner, who need not be the role that runs this.
    FOR statement IN
        SELECT format('ALTER TABLE syncfeed.%I OWNER TO %s', name, relowner::regrole)
        FROM pg_class, unnest('{former_names,runs,runs_since_recovery}'::text[]) AS name WHERE oid = 'syncfeed.tracked'::regclass
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

CREATE EVENT TRIGGER syncfeed_subscriptions ON ddl_command_end WHEN TAG IN ('CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION')
    EXECUTE FUNCTION syncfeed.subscription_changed();

-- Every connection reads the configuration again, and finds the new tables.
UPDATE syncfeed.instance SET id = id WHERE false;
SELECT syncfeed.record_run();
SELECT set_config('session_replication_role', current_setting('syncfeed_call.replication_role'), true);
