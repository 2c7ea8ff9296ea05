-- Run after schema.sql. PostgREST logs in as authenticator, and becomes the role that the JWT names.
CREATE ROLE authenticator LOGIN NOINHERIT;
CREATE ROLE member NOLOGIN;
GRANT member TO authenticator;

CREATE SCHEMA auth;
GRANT USAGE ON SCHEMA auth TO member;
-- After a request, a pooled connection keeps the setting as an empty string.
CREATE FUNCTION auth.uid() RETURNS text STABLE
RETURN nullif(current_setting('request.jwt.claims', true), '')::json ->> 'sub';
CALL sync_set_identity('auth.uid');

ALTER TABLE books ENABLE ROW LEVEL SECURITY;
ALTER TABLE contacts ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON books USING (user_id = auth.uid());
CREATE POLICY own_rows ON contacts USING (user_id = auth.uid());

GRANT SELECT, INSERT, UPDATE, DELETE ON books TO member;
GRANT SELECT, UPDATE ON contacts TO member;
