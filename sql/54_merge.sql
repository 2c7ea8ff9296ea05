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
