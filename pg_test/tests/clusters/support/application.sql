-- A schema that uses every feature. Dropped columns come first, so a restore renumbers the rest.
CREATE SCHEMA app;

CREATE TABLE books (gone int, id int PRIMARY KEY, user_id text, title text, secret text, views int, deleted boolean);
ALTER TABLE books DROP COLUMN gone;
ALTER TABLE books OWNER TO librarian;
INSERT INTO books VALUES (1, 'alice', 'predates tracking', 'hidden', 0, false);
CALL sync_track('books', owner => 'user_id', exclude => '{secret}', soft_delete => 'deleted',
                skip_unchanged => true, ignore => '{views}');
INSERT INTO books SELECT id, 'alice', 'book', 'hidden', 0, id = 4 FROM generate_series(2, 5) id;
INSERT INTO books VALUES (6, 'bob', 'not for alice', 'hidden', 0, false);
DELETE FROM books WHERE id = 5;

-- Configuration has to follow renames, or the dump holds names that no longer exist.
CREATE TABLE kinds (code text NOT NULL UNIQUE, caption text, internal text);
CALL sync_track('kinds', everyone => true, key => '{code}', columns => '{caption}');
ALTER TABLE kinds RENAME TO genres;
ALTER TABLE genres RENAME COLUMN caption TO label;
INSERT INTO genres VALUES ('sf', 'Science fiction', 'hidden');

CREATE TABLE app.events (gone int, year int, id int, user_id text, what text, PRIMARY KEY (year, id))
    PARTITION BY LIST (year);
CREATE TABLE app.events_2020 PARTITION OF app.events FOR VALUES IN (2020);
ALTER TABLE app.events DROP COLUMN gone;
CREATE TABLE app.events_2021 (what text, user_id text, id int NOT NULL, year int NOT NULL);
ALTER TABLE app.events ATTACH PARTITION app.events_2021 FOR VALUES IN (2021);
CALL sync_track('app.events', owner => 'user_id');
CREATE TABLE app.events_2022 PARTITION OF app.events FOR VALUES IN (2022);
INSERT INTO app.events VALUES (2020, 1, 'alice', 'a'), (2021, 2, 'alice', 'b'), (2022, 3, 'alice', 'c');

CREATE FUNCTION app.normalize_peer(text) RETURNS text LANGUAGE sql IMMUTABLE RETURN lower($1);
CREATE TABLE contacts (gone int, user_id text, peer text, flagged boolean NOT NULL DEFAULT false,
                       PRIMARY KEY (user_id, peer));
CREATE TABLE messages (gone int, id bigint PRIMARY KEY, user_id text, peer text, inbound boolean);
CALL sync_track('contacts', owner => 'user_id');
CALL sync_track('messages', owner => 'user_id');
CALL sync_track_reads('contacts', peer => 'peer', normalizer => 'app.normalize_peer', unread_flag => 'flagged');
CALL sync_track_unread('contacts', 'messages', peer => 'peer', inbound => 'inbound', clamp => true);
ALTER TABLE contacts DROP COLUMN gone;
ALTER TABLE messages DROP COLUMN gone;
INSERT INTO contacts (user_id, peer) VALUES ('alice', 'bob');
INSERT INTO messages SELECT id, 'alice', 'bob', id <> 4 FROM generate_series(1, 5) id;
SELECT mark_peer_read('alice', 'bob', 2);

CREATE TABLE notes (gone int, id int PRIMARY KEY, user_id text, body text, edited int, page int, page_turned int);
ALTER TABLE notes DROP COLUMN gone;
INSERT INTO notes VALUES (1, 'alice', 'first', 10, 1, 10), (2, 'alice', 'second', 10, 1, 10);
CALL sync_track('notes', owner => 'user_id');
CALL sync_track_time('notes');
CALL sync_merge_rule('notes', clock => 'edited');
CALL sync_merge_rule('notes', clock => 'page_turned', columns => '{page}');

CREATE FUNCTION app.current_user_id() RETURNS text LANGUAGE sql STABLE RETURN current_setting('app.user_id');
CREATE TABLE diaries (id int PRIMARY KEY, user_id text, entry text);
ALTER TABLE diaries ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON diaries USING (user_id = app.current_user_id());
GRANT USAGE ON SCHEMA app TO reader;
GRANT SELECT ON diaries TO reader;
CALL sync_set_identity('app.current_user_id');
CALL sync_track('diaries', owner => 'user_id');
INSERT INTO diaries VALUES (1, 'alice', 'dear diary'), (2, 'bob', 'not for alice');

CREATE TABLE invoices (id bigint PRIMARY KEY, team int, total numeric);
CALL sync_track('invoices', owner => 'team', feed => 'teams', numbers_as_text => true, notify => true);
INSERT INTO invoices VALUES (1, 7, 1.50);
