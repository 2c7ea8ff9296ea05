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
