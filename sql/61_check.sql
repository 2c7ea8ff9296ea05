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
