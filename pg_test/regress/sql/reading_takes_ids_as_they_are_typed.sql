\pset format unaligned
CREATE SCHEMA app;
CREATE TABLE app.notes (id bigint PRIMARY KEY, user_id uuid, price numeric, draft text);
CREATE TABLE scores (id int PRIMARY KEY, user_id smallint);
CREATE TABLE genres (name text PRIMARY KEY);
INSERT INTO app.notes VALUES (9007199254740993, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 1.50, 'private');
INSERT INTO scores VALUES (1, 7);
INSERT INTO genres VALUES ('poetry');
CALL sync_track('app.notes', 'user_id', columns => '{price}', numbers_as_text => true);
CALL sync_track('scores', 'user_id', feed => 'game');
CALL sync_track('genres', everyone => true, feed => 'game');
-- a reset row describes the published columns; the key is always among them
SELECT table_name, op, key, data, has_more FROM sync_changes_since('A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11');
-- with `columns`, a later column stays private
ALTER TABLE app.notes ADD later int DEFAULT 1;
SELECT data FROM sync_changes_since('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid) WHERE op = 'upsert';
-- a cursor serves every spelling of its user's id
SELECT sync_pull('A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11') ->> 'cursor' AS cursor \gset
SELECT count(*) FROM sync_changes_since('{a0eebc999c0b4ef8bb6d6bb9bd380a11}', :'cursor');
SELECT sync_describe_cursor(:'cursor')::jsonb - 'from' - 'lsn';
-- integers need no cast, and one too wide for the column owns nothing
SELECT table_name, op, key FROM sync_changes_since(7, feed => 'game');
SELECT table_name, op, key FROM sync_changes_since(user_id => ' 7', tables => '{scores,scores}', feed => 'game');
SELECT table_name, op, key FROM sync_changes_since(65543, feed => 'game');
-- a page cut short neither has a cursor nor looks finished
SELECT op, next_cursor, has_more FROM sync_changes_since(7, '', feed => 'game') LIMIT 2;
-- exactly one signature has the documented argument names
SELECT proname, count(*) FROM pg_proc WHERE proname ~ '^(sync|mark)_' AND 'user_id' = ANY (proargnames) AND NOT proargnames && '{peer_uuid,peer_number}' GROUP BY 1 ORDER BY 1;
SELECT count(*) AS uncommented FROM pg_proc WHERE proname ~ '^(sync|mark)_' AND pronamespace = 'public'::regnamespace AND obj_description(oid) IS NULL;
SELECT sync_pull('alice');
\set VERBOSITY sqlstate
SELECT sync_pull('alice');
SELECT sync_pull('seven', feed => 'game');
SELECT sync_pull(NULL);
SELECT sync_pull(7, page_size => NULL, feed => 'game');
SELECT sync_pull(7, tables => '{NULL}', feed => 'game');
SELECT sync_pull(7, page_size => 0, feed => 'game');
SELECT sync_pull(7, page_size => 100001, feed => 'game');
SELECT sync_pull(7, 'nonsense', feed => 'game');
SELECT sync_describe_cursor('nonsense');
SELECT sync_pull(7, tables => '{}', feed => 'game');
SELECT sync_pull(7, tables => '{app.notes}', feed => 'game');
SELECT sync_pull(7, tables => '{pg_class}', feed => 'game');
SELECT sync_pull(7, feed => 'Game');
-- trigger functions check how they were fired
SELECT syncfeed.stamp();
CREATE TRIGGER wrong AFTER INSERT ON genres FOR EACH ROW EXECUTE FUNCTION syncfeed.stamp();
INSERT INTO genres VALUES ('prose');
CREATE OR REPLACE TRIGGER wrong AFTER INSERT ON genres EXECUTE FUNCTION syncfeed.after_write();
INSERT INTO genres VALUES ('prose');
