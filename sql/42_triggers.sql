-- The triggers on tracked tables. Row triggers reach partitions by themselves; TRUNCATE's do not.

-- For each of our triggers that a table or partition should have, its firing mode, or '-'.
CREATE FUNCTION syncfeed.trigger_modes(member pg_class) RETURNS TABLE (trigger_name text, mode text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT wanted.name, coalesce(tgenabled::text, '-')
    FROM (VALUES ('zzz_syncfeed_after', 'syncfeed.after_write'::regproc),
                 ('zzz_syncfeed_stamp', 'syncfeed.stamp'),
                 ('zzz_syncfeed_truncate', 'syncfeed.truncated')) AS wanted (name, fn)
    LEFT JOIN pg_trigger ON tgrelid = member.oid AND tgname = wanted.name::name AND tgfoid = fn
    WHERE member.relkind = 'r' OR wanted.name <> 'zzz_syncfeed_truncate'
    ORDER BY 1
$$;

-- So that logical replication, and session_replication_role = replica, are stamped too.
CREATE FUNCTION syncfeed.make_triggers_fire_always(member oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    demoted text;
BEGIN
    FOREACH demoted IN ARRAY
        ARRAY(SELECT trigger_name FROM pg_class, syncfeed.trigger_modes(pg_class) WHERE oid = member AND mode = 'O')
    LOOP
        PERFORM syncfeed.run_ddl(format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', member::regclass, demoted));
    END LOOP;
END $$;

CREATE FUNCTION syncfeed.add_truncate_trigger(member oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = member AND relkind = 'r') THEN
        PERFORM syncfeed.run_ddl(format('CREATE OR REPLACE TRIGGER zzz_syncfeed_truncate AFTER TRUNCATE ON %s
                                         EXECUTE FUNCTION syncfeed.truncated()', member::regclass));
    END IF;
END $$;

CREATE FUNCTION syncfeed.drop_trigger(member oid, trigger_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member AND tgname = trigger_name::name) THEN
        PERFORM syncfeed.run_ddl(format('DROP TRIGGER %I ON %s', trigger_name, member::regclass));
    END IF;
END $$;

CREATE FUNCTION syncfeed.add_triggers(tbl regclass, notify boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    members oid[] := ARRAY(SELECT oid FROM syncfeed.members(tbl));
    -- Postgres keeps an event in memory for each row, so only those who need to hear of these do.
    further_events text := 'INSERT OR UPDATE OR' WHERE notify OR EXISTS (SELECT FROM syncfeed.children(tbl));
BEGIN
    PERFORM syncfeed.run_ddl(format('CREATE OR REPLACE TRIGGER zzz_syncfeed_stamp BEFORE INSERT OR UPDATE ON %s
                                     FOR EACH ROW EXECUTE FUNCTION syncfeed.stamp()', tbl));
    PERFORM syncfeed.run_ddl(format('CREATE OR REPLACE TRIGGER zzz_syncfeed_after AFTER %s DELETE ON %s
                                     FOR EACH ROW EXECUTE FUNCTION syncfeed.after_write()', further_events, tbl));
    PERFORM syncfeed.run_ddl(format('ALTER TABLE %s ENABLE ALWAYS TRIGGER zzz_syncfeed_stamp, ENABLE ALWAYS TRIGGER zzz_syncfeed_after', tbl));
    PERFORM syncfeed.add_truncate_trigger(member), syncfeed.make_triggers_fire_always(member) FROM unnest(members) AS member;
END $$;

CREATE FUNCTION syncfeed.has_triggers(tbl regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT bool_and(mode = 'A') FROM syncfeed.members(tbl) AS member, syncfeed.trigger_modes(member)
$$;
