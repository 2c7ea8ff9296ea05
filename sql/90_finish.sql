-- Default privileges may have granted the private tables to somebody, or withheld our functions.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE ALL ON %s FROM %s', oid::regclass, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_class, aclexplode(relacl) WHERE relnamespace = 'syncfeed'::regnamespace AND grantee <> relowner
        UNION
        SELECT format('REVOKE CREATE ON SCHEMA syncfeed FROM %s', coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_namespace, aclexplode(nspacl) WHERE nspname = 'syncfeed' AND grantee <> nspowner
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA syncfeed TO PUBLIC;
GRANT SELECT ON @extschema@.sync_tables TO PUBLIC;

SELECT syncfeed.record_run();
SELECT set_config('session_replication_role', current_setting('syncfeed_call.replication_role'), true);

-- Last, so that they do not fire for this script.
CREATE EVENT TRIGGER syncfeed_ddl_starts ON ddl_command_start EXECUTE FUNCTION syncfeed.ddl_starts();
CREATE EVENT TRIGGER syncfeed_ddl_ends ON ddl_command_end EXECUTE FUNCTION syncfeed.ddl_ends();
ALTER EVENT TRIGGER syncfeed_ddl_starts ENABLE ALWAYS;
ALTER EVENT TRIGGER syncfeed_ddl_ends ENABLE ALWAYS;
CREATE EVENT TRIGGER syncfeed_subscriptions ON ddl_command_end WHEN TAG IN ('CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION')
    EXECUTE FUNCTION syncfeed.subscription_changed();
