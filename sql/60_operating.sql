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
