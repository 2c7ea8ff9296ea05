-- The steps that the procedures share. Outside a transaction block they commit as they go, and
-- never make traffic queue; inside one they simply wait for their locks and keep them.
--
-- A procedure that sets its search_path cannot commit. So procedures hold only the order of the
-- steps, with every name qualified, and functions do the rest.

CREATE PROCEDURE syncfeed.commit_if_online() LANGUAGE plpgsql AS $$
BEGIN
    IF syncfeed.can_commit() THEN
        COMMIT;
    END IF;
END $$;

-- One procedure at a time works on a table. Waiting polls, because a waiter that kept its snapshot
-- would hold up the other's index build.
CREATE PROCEDURE syncfeed.begin_work(tbl regclass) LANGUAGE plpgsql AS $$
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

CREATE PROCEDURE syncfeed.end_work(tbl regclass) LANGUAGE plpgsql AS $$
BEGIN
    IF syncfeed.can_commit() THEN
        PERFORM syncfeed.report_progress(tbl, NULL);
        COMMIT;
        PERFORM syncfeed.release(tbl);
    END IF;
END $$;

CREATE FUNCTION syncfeed.estimated_rows(tbl oid) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(oid))), 0) FROM syncfeed.members(tbl) WHERE relkind = 'r'
$$;

CREATE FUNCTION syncfeed.is_large(tbl oid) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(pg_relation_size(leaf)), 0) >= 2 * 1024 * 1024 FROM unnest(syncfeed.leaves(tbl)) AS leaf
$$;

CREATE FUNCTION syncfeed.warn_if_blocking(tbl regclass, online boolean, work text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT online AND syncfeed.is_large(tbl) THEN
        RAISE WARNING USING
            MESSAGE = format('table "%s" is large, and writes to it are blocked while %s', syncfeed.label(tbl), work),
            HINT = 'Outside a transaction block, the same CALL runs online.';
    END IF;
END $$;

-- Shows a phase in sync_tables, and with `aloud` as a NOTICE. `done` is the part of the work since `started`.
CREATE FUNCTION syncfeed.announce(
    tbl regclass, phase text, aloud boolean, rows_done bigint = NULL, done float8 = NULL, started timestamptz = NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rows_total bigint := nullif(greatest(syncfeed.estimated_rows(tbl), rows_done), 0);
    seconds_left int := ceil(extract(epoch FROM clock_timestamp() - started) * (1 - done) / done) WHERE done > 0.0001;
BEGIN
    PERFORM syncfeed.report_progress(tbl, jsonb_build_object(
        'phase', phase, 'rows_done', rows_done, 'rows_total', rows_total, 'seconds_left', seconds_left));
    IF aloud THEN
        RAISE NOTICE '%', concat(syncfeed.label(tbl), ': ', phase, ': ' || rows_done || ' of about ' || rows_total || ' rows',
                                 ', about ' || seconds_left || ' s left');
    END IF;
END $$;

-- With `briefly`, gives up once writers have queued behind it for 80 ms.
CREATE FUNCTION syncfeed.try_lock(tbl regclass, mode text, briefly boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    usual_timeout text := current_setting('lock_timeout');
    member regclass;
    deadline timestamptz;
BEGIN
    IF NOT briefly THEN
        EXECUTE format('LOCK TABLE %s IN %s MODE', tbl, mode);
        RETURN true;
    END IF;
    BEGIN
        -- Autovacuum gives way only after deadlock_timeout. Nobody queues behind this mode.
        PERFORM set_config('lock_timeout', (setting::int + 1000)::text, true) FROM pg_settings WHERE name = 'deadlock_timeout';
        EXECUTE format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);
        FOR member IN SELECT oid FROM syncfeed.members(tbl) LOOP
            deadline := coalesce(deadline, clock_timestamp() + interval '80 ms');
            PERFORM set_config('lock_timeout', greatest(1, extract(epoch FROM deadline - clock_timestamp()) * 1000)::int::text, true);
            EXECUTE format('LOCK TABLE ONLY %s IN %s MODE', member, mode);
        END LOOP;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        RETURN false;
    END;
    PERFORM set_config('lock_timeout', usual_timeout, true);
    RETURN true;
END $$;

-- Returns with the table and its partitions locked. A table that the next step reads is locked first,
-- so that writers are not held up during a wait for it.
CREATE PROCEDURE syncfeed.lock(tbl regclass, mode text = 'ACCESS EXCLUSIVE', also_read regclass = NULL) LANGUAGE plpgsql AS $$
DECLARE
    first_try boolean := true;
BEGIN
    CALL syncfeed.commit_if_online();
    LOOP
        IF also_read IS NOT NULL THEN
            EXECUTE pg_catalog.format('LOCK TABLE %s IN ACCESS SHARE MODE', also_read);
        END IF;
        EXIT WHEN syncfeed.try_lock(tbl, mode, syncfeed.can_commit());
        PERFORM syncfeed.announce(tbl, 'waiting for a lock', first_try);
        first_try := false;
        COMMIT;
        PERFORM pg_catalog.pg_sleep(0.4);
        COMMIT;
    END LOOP;
END $$;
