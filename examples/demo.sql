-- `make demo` runs this. Each device is a stored cursor; the laptop is an old client with a timestamp.
SET client_min_messages = warning;
SET timezone = UTC;
CREATE EXTENSION pg_syncfeed;
CREATE EXTENSION dblink;  -- a second connection, for the transaction that commits late

CREATE TABLE books (title text PRIMARY KEY, user_id text, page int, status text, updated_at timestamptz, status_at timestamptz);
CREATE TABLE contacts (user_id text, url text, PRIMARY KEY (user_id, url));
INSERT INTO books SELECT title, 'alice', 1, 'reading', '2020-01-01', '2020-01-01' FROM unnest('{Emma,Ivanhoe,Kim,Ulysses}'::text[]) AS title;
INSERT INTO contacts VALUES ('alice', 'bob');
CALL sync_track('books', owner => 'user_id');
CALL sync_track_time('books', backfill_from => '{updated_at}');
CALL sync_track('contacts', owner => 'user_id');
CALL sync_track_reads('contacts', peer => 'url');

CREATE TABLE devices (name text PRIMARY KEY, position text);
INSERT INTO devices VALUES ('phone', NULL), ('tablet', NULL), ('laptop', 'epoch');

CREATE FUNCTION shown(data json) RETURNS text LANGUAGE sql
    RETURN coalesce(data ->> 'title' || ' p.' || (data ->> 'page') || coalesce(' ' || nullif(data ->> 'status', 'reading'), ''),
                    data ->> 'url' || ' read to ' || (data ->> 'last_read_row_id'));

CREATE FUNCTION pull(device text) RETURNS text LANGUAGE sql AS $$
    WITH page AS (SELECT changes.* FROM devices, sync_changes_since('alice', position) AS changes WHERE name = device),
    stored AS (UPDATE devices SET position = next_cursor FROM page WHERE name = device AND next_cursor IS NOT NULL)
    SELECT format('   %-22s %s', device || ' pulls:', coalesce(string_agg(
        CASE op WHEN 'upsert' THEN shown(data) ELSE 'delete ' || (key ->> 'title') END, ', '), 'nothing'))
    FROM page WHERE op IN ('upsert', 'delete')
$$;

CREATE FUNCTION pull_by_timestamp() RETURNS text LANGUAGE sql AS $$
    WITH found AS (SELECT books.* FROM devices, books WHERE name = 'laptop' AND synced_at > position::timestamptz),
    stored AS (UPDATE devices SET position = coalesce((SELECT max(synced_at)::text FROM found), position) WHERE name = 'laptop')
    SELECT format('   %-22s %s', 'synced_at > since:', coalesce(string_agg(shown(to_json(found)), ', '), 'nothing')) FROM found
$$;

\echo 1. Two devices sync for the first time.
SELECT pull('phone') UNION ALL SELECT pull('tablet');

\echo 2. Emma is edited, Ulysses is deleted, and the old row Kim is recomputed in place.
UPDATE books SET page = 10, updated_at = '2020-01-02' WHERE title = 'Emma';
DELETE FROM books WHERE title = 'Ulysses';
UPDATE books SET page = page * 2 WHERE title = 'Kim';
SELECT pull('phone') UNION ALL SELECT pull('tablet');
SELECT pull_by_timestamp() \gset

\echo 3. A slow transaction writes Ivanhoe. A quick one writes Kim, and commits first.
SELECT dblink_connect(format('host=%s user=%s', current_setting('unix_socket_directories'), current_user)) \gset
SELECT dblink_exec($$BEGIN; UPDATE books SET page = 55 WHERE title = 'Ivanhoe'$$) \gset
UPDATE books SET page = 7 WHERE title = 'Kim';
SELECT pull_by_timestamp() UNION ALL SELECT pull('phone');
\echo '   Now the slow one commits. The timestamp query has already passed it.'
SELECT dblink_exec('COMMIT') \gset
SELECT pull_by_timestamp() UNION ALL SELECT pull('phone');
SELECT pull('tablet') \gset

\echo 4. The phone reads a thread up to 42. The tablet, which is behind, then reports 17.
SELECT format('   %-22s advanced: %s, watermark: %s', 'mark_peer_read(' || row_id || '):', advanced::text, last_read_row_id)
FROM unnest('{42,17}'::int[]) AS row_id, mark_peer_read('alice', 'bob', row_id);
SELECT pull('tablet');
SELECT pull('phone') \gset

\echo 5. Offline, the tablet marks Emma finished at page 10. The phone has since read on to 90.
CALL sync_merge_rule('books', clock => 'updated_at');
CALL sync_merge_rule('books', clock => 'status_at', columns => '{status}');
SELECT format('   %-22s %s: %s', device || ' pushes:', outcome, shown(data))
FROM (VALUES ('phone', '{"page": 90, "updated_at": "2020-01-04"}'::json),
             ('tablet', '{"page": 10, "updated_at": "2020-01-02", "status": "finished", "status_at": "2020-01-03"}')) AS edits (device, edit),
     sync_push('alice', json_build_array(json_build_object('table', 'books', 'op', 'upsert', 'key', '{"title": "Emma"}'::json, 'data', edit)));
SELECT pull('phone');

\echo 6. Alice is in #books. She joins #films, and later leaves #books. Nothing is copied for her.
SET client_min_messages = error;
CREATE TABLE members (user_id text, channel text, PRIMARY KEY (user_id, channel));
CREATE TABLE messages (id int PRIMARY KEY, channel text, body text);
CREATE FUNCTION my_channels(who text) RETURNS SETOF text STABLE
BEGIN ATOMIC SELECT channel FROM members WHERE user_id = who; END;
CALL sync_track('messages', owner => 'channel', groups => 'my_channels', feed => 'chat');
INSERT INTO messages VALUES (1, '#books', 'Read Kim!'), (2, '#films', 'Popcorn?'), (3, '#films', 'At eight.'), (4, '#staff', 'Not for Alice.');
INSERT INTO members VALUES ('alice', '#books');
INSERT INTO devices VALUES ('chat', NULL);

CREATE FUNCTION fetch_chat(event text) RETURNS text LANGUAGE sql AS $$
    WITH fetched AS (SELECT sync_fetch('alice', json_build_object('cursor', position, 'ops', '["retain"]'::json), 'chat') AS page
                     FROM devices WHERE name = 'chat'),
    stored AS (UPDATE devices SET position = page ->> 'cursor' FROM fetched WHERE name = 'chat')
    SELECT format('   %-22s %s', event, string_agg(
        CASE op WHEN 'upsert' THEN format('%s "%s"', data ->> 'channel', data ->> 'body') ELSE 'keep only ' || (data ->> 'channel') END, ', '))
    FROM fetched, json_to_recordset(page -> 'changes') AS change (op text, data json) WHERE op <> 'reset'
$$;

SELECT fetch_chat('at first:');
INSERT INTO members VALUES ('alice', '#films');
SELECT fetch_chat('after joining:');
DELETE FROM members WHERE channel = '#books';
SELECT fetch_chat('after leaving:');
