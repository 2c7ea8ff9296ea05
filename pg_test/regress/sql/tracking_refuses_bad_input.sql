\set VERBOSITY sqlstate
CREATE TABLE books (id int PRIMARY KEY, user_id text, isbn text UNIQUE, title text NOT NULL, added date);
CREATE TABLE keyless (user_id text);
CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY, user_id text);
CREATE VIEW shelf AS TABLE books;
CREATE TABLE parent (id int PRIMARY KEY, user_id text) PARTITION BY HASH (id);
CREATE TABLE part PARTITION OF parent FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE numbered (id int PRIMARY KEY, user_id bigint);
CREATE TABLE versioned (id int PRIMARY KEY, user_id text, sync_version int);
-- a required argument is NULL: 22004
CALL sync_track(NULL, 'user_id');
CALL sync_track('books');
CALL sync_track('books', 'user_id', feed => NULL);
CALL sync_untrack(NULL);
-- no usable key: 42P16
CALL sync_track('keyless', 'user_id');
CALL sync_track('books', 'user_id', key => '{isbn}');
CALL sync_track('books', 'user_id', key => '{title}');
CALL sync_track('books', 'user_id', key => '{}');
-- no such column: 42703
CALL sync_track('books', 'userid');
CALL sync_track('books', 'user_id', columns => '{titel}');
CALL sync_track('books', 'user_id', exclude => '{NULL}');
CALL sync_track('books', 'user_id', soft_delete => 'ctid');
-- not a permanent table: 42809
CALL sync_track('scratch', 'user_id');
CALL sync_track('shelf', 'user_id');
CALL sync_track('part', 'user_id');
-- a column of the wrong type: 42804
CALL sync_track('books', 'added');
CALL sync_track('books', 'user_id', soft_delete => 'title');
CALL sync_track('versioned', 'user_id');
-- options that contradict each other: 22023
CALL sync_track('books', 'user_id', everyone => true);
CALL sync_track('books', 'user_id', ignore => '{title}');
CALL sync_track('books', 'user_id', feed => '');
-- none of that changed anything
SELECT count(*) FROM pg_attribute WHERE attrelid = 'books'::regclass AND attname = 'sync_version';
SELECT count(*) FROM sync_tables;
-- a feed has one kind of user id
CALL sync_track('books', '"USER_ID"');
CALL sync_track('numbered', 'user_id');
\set VERBOSITY default
\set SHOW_CONTEXT never
CALL sync_track('numbered', 'user_id');
CALL sync_track('numbered', 'user_id', feed => 'numbers');
CALL sync_track('books', 'userid');
SELECT table_name, feed, owner, key, state FROM sync_tables ORDER BY 1;
