-- For scripts/freeze: a cursor of each kind that a database's first run hands out.
CREATE EXTENSION pg_syncfeed;
CREATE TABLE books (id int PRIMARY KEY, user_id text);
CALL sync_track('books', owner => 'user_id');
CALL sync_track_time('books');
INSERT INTO books SELECT generate_series(1, 9), 'alice';
SELECT sync_pull('alice') ->> 'cursor' AS at_rest, sync_pull('alice', NULL, 2) ->> 'cursor' AS in_full_pass \gset
UPDATE books SET id = -id WHERE id < 4;
SELECT sync_pull('alice', :'at_rest', 1) ->> 'cursor' AS in_deletes, sync_pull('alice', :'at_rest', 4) ->> 'cursor' AS in_upserts \gset
SELECT sync_cursor_from_time('alice', now()) AS from_time \gset

BEGIN;
UPDATE books SET id = id;
SELECT sync_pull('alice') ->> 'cursor' AS with_own_writes \gset
CREATE ROLE reader;
GRANT SELECT ON books TO reader;
ALTER TABLE books ENABLE ROW LEVEL SECURITY;
CREATE POLICY all_rows ON books USING (true);
CREATE FUNCTION alice() RETURNS text RETURN 'alice';
CALL sync_set_identity('alice');
COMMIT;
SET ROLE reader;
SELECT sync_pull('alice', NULL, 2) ->> 'cursor' AS sealed \gset
RESET ROLE;

CREATE TABLE cursors AS
SELECT unnest(ARRAY[:'at_rest', :'in_full_pass', :'in_deletes', :'in_upserts', :'from_time', :'with_own_writes', :'sealed']) AS cursor;
