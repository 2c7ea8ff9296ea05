-- Living beside the application's own event triggers, row triggers, columns and subscriptions.

-- All of our DDL goes through here, with every name qualified. Event triggers expect the search_path
-- of whoever made the CALL, which begin_work has kept. A role that a function switched to does not
-- get it, since that path was another's choice.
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

-- The application's triggers on a table that may depend on how many columns it has. One in PL/pgSQL
-- does not if it has no *, and uses NEW and OLD only to name a field or to return them.
CREATE FUNCTION syncfeed.triggers_on_whole_rows(tbl oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(DISTINCT format('"%s"', tgname), ', ')
    FROM syncfeed.members(tbl) AS member JOIN pg_trigger ON tgrelid = member.oid
    JOIN pg_proc ON pg_proc.oid = tgfoid JOIN pg_language ON pg_language.oid = prolang
    WHERE lanname NOT IN ('c', 'internal')
      AND (lanname <> 'plpgsql' OR coalesce(tgoldtable, tgnewtable) IS NOT NULL
           OR regexp_replace(prosrc, '\mreturn\s+(new|old)\M', '', 'gi') ~* '\*|\m(new|old)\M(?!\s*\.)')
$$;

-- `change` is "gains" or "loses".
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

-- With no primary key or identity index, a subscriber finds a row by comparing all of its columns.
-- Its own sync_version then differs from the publisher's, and it drops the update or the delete.
CREATE FUNCTION syncfeed.subscription_fault(tbl oid, OUT problem text, OUT hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'it is subscribed with no primary key or replica identity index, so replicated updates and deletes would not find their rows',
           'Add a primary key, or run ALTER TABLE ... REPLICA IDENTITY USING INDEX with the index of its key, on each partition too.'
    WHERE EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid IN (SELECT oid FROM syncfeed.members(tbl)))
      AND EXISTS (SELECT FROM unnest(syncfeed.leaves(tbl)) AS leaf WHERE NOT EXISTS (
          SELECT FROM pg_index WHERE indrelid = leaf AND (indisprimary OR indisreplident) AND indisvalid AND indimmediate))
$$;

-- It only warns, since an error would leave the subscription's slot behind on the publisher.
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
