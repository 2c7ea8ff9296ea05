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
