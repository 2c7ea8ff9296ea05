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
       OR name IN (syncfeed.first_owner(config -> 'tracking'), config #>> '{reads,watermark}', config #>> '{time,stamp}', 'sync_version')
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
