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
