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
