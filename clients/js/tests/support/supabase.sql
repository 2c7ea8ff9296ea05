-- What docs/supabase.md relies on in a Supabase database. The superuser who runs this stands for supabase_admin,
-- and the role developer for Supabase's postgres, whose name is taken here.
CREATE ROLE anon;
CREATE ROLE authenticated;
CREATE ROLE service_role BYPASSRLS;
CREATE ROLE authenticator LOGIN NOINHERIT IN ROLE anon, authenticated, service_role;
CREATE ROLE developer LOGIN BYPASSRLS;
CREATE ROLE supabase_auth_admin LOGIN;

DO $$BEGIN EXECUTE format('ALTER DATABASE %I OWNER TO developer', current_database()); END$$;
ALTER DEFAULT PRIVILEGES FOR ROLE CURRENT_USER, developer IN SCHEMA public
    GRANT ALL ON TABLES TO developer, anon, authenticated, service_role;
ALTER DEFAULT PRIVILEGES FOR ROLE CURRENT_USER, developer IN SCHEMA public
    GRANT ALL ON FUNCTIONS TO developer, anon, authenticated, service_role;

CREATE SCHEMA auth AUTHORIZATION supabase_auth_admin CREATE TABLE users (id uuid PRIMARY KEY);
GRANT USAGE ON SCHEMA auth TO developer, anon, authenticated, service_role;
GRANT REFERENCES ON auth.users TO developer;
CREATE FUNCTION auth.uid() RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT (nullif(current_setting('request.jwt.claims', true), '')::jsonb ->> 'sub')::uuid
$$;

CREATE SCHEMA extensions;
CREATE FUNCTION extensions.watch_schema() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('pgrst', 'reload schema') FROM pg_event_trigger_ddl_commands()
    WHERE command_tag ~ '^(CREATE|ALTER) (TABLE|VIEW|FUNCTION|TRIGGER)$';
END $$;
CREATE EVENT TRIGGER watch_schema ON ddl_command_end EXECUTE FUNCTION extensions.watch_schema();
