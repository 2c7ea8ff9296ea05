\pset format unaligned
\set VERBOSITY sqlstate
CREATE TABLE contacts (user_id text, url text, blocked boolean, PRIMARY KEY (user_id, url));
CREATE TABLE rooms (user_id text, room int, seen int, PRIMARY KEY (user_id, room));
CREATE FUNCTION canonical(url text) RETURNS text LANGUAGE sql AS $$ SELECT rtrim(lower(url), '/') $$;
INSERT INTO contacts VALUES ('alice', 'https://bob.example', false), ('alice', 'https://eve.example', true);
INSERT INTO rooms VALUES ('alice', 5, NULL);
-- nothing is registered yet: 55000
SELECT mark_peer_read('alice', 'bob', 1);
CALL sync_track_reads('contacts', 'url');
CALL sync_track('contacts', 'user_id', soft_delete => 'blocked');
CALL sync_track('rooms', 'user_id', columns => '{}');
SELECT mark_peer_read('alice', 'bob', 1, 'contacts');
-- bad registrations: 22004, 42703, 42804, 42883, 22023
CALL sync_track_reads('contacts', NULL);
CALL sync_track_reads('contacts', 'uri');
CALL sync_track_reads('contacts', 'url', watermark => 'blocked');
CALL sync_track_reads('contacts', 'url', normalizer => 'missing');
CALL sync_track_reads('rooms', 'room', watermark => 'room');
SET client_min_messages = warning;
CALL sync_track_reads('contacts', 'url', normalizer => 'Canonical(text)');
CALL sync_track_reads('rooms', 'room', watermark => 'seen');
CALL sync_track_reads('contacts', 'url', normalizer => 'canonical', unread_flag => 'unread');
-- the first table registered is the default, and the peer comes back as stored
SELECT * FROM mark_peer_read('alice', 'HTTPS://Bob.example/', 42);
SELECT * FROM mark_peer_read(user_id => 'alice', peer => 'https://bob.example', row_id => 41);
-- an adopted column may be narrower and NULL, and is always published
SELECT * FROM mark_peer_read('alice', 5, 0, 'rooms');
SELECT * FROM mark_peer_read('alice', 5, 3, 'rooms');
SELECT data FROM sync_changes_since('alice', tables => '{rooms}') WHERE op = 'upsert';
-- an unknown or soft-deleted peer: P0002
SELECT mark_peer_read('alice', 'nobody', 1);
SELECT mark_peer_read('bob', 'https://bob.example', 1);
SELECT mark_peer_read('alice', 'https://eve.example', 1);
SELECT mark_peer_unread('alice', 'nobody');
SELECT sync_rewind_read('alice', 'nobody', 1);
-- 22023, 22004, 22P02, 55000
SELECT mark_peer_read('alice', 'https://bob.example', -1);
SELECT mark_peer_read('alice', NULL, 1);
SELECT mark_peer_read('alice', 'five', 1, 'rooms');
SELECT mark_peer_unread('alice', 5, 'rooms');
-- the flag leaves the watermark, and reading at or above the watermark clears it
SELECT mark_peer_unread('alice', 'https://bob.example'), mark_peer_unread('alice', 'https://bob.example');
SELECT advanced FROM mark_peer_read('alice', 'https://bob.example', 41);
SELECT last_read_row_id, unread FROM contacts WHERE NOT blocked;
SELECT advanced FROM mark_peer_read('alice', 'https://bob.example', 42);
SELECT last_read_row_id, unread FROM contacts WHERE NOT blocked;
SELECT mark_peer_unread('alice', 'https://bob.example'), mark_peer_read('alice', 'https://bob.example', 43);
SELECT last_read_row_id, unread FROM contacts WHERE NOT blocked;
-- a rewind only lowers, and the floor holds again after it
SELECT sync_rewind_read('alice', 'https://bob.example', 10), sync_rewind_read('alice', 'https://bob.example', 99);
UPDATE contacts SET last_read_row_id = 1 WHERE NOT blocked RETURNING last_read_row_id;
