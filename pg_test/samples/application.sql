-- For scripts/freeze: a database that stores each option that release 0.1.0 lacks, and the record of a push.
SET client_min_messages = error;
CREATE EXTENSION pg_syncfeed;
CREATE TABLE members (user_id text, board_id int, PRIMARY KEY (user_id, board_id));
CREATE TABLE lists (id int PRIMARY KEY, board_id int, status text);
CREATE TABLE cards (id serial PRIMARY KEY, list_id int REFERENCES lists, author text, title text, edited_at bigint, deleted_at bigint);
CREATE FUNCTION my_boards(who text) RETURNS SETOF int STABLE BEGIN ATOMIC SELECT board_id FROM members WHERE user_id = who; END;

CALL sync_track('members', owner => 'user_id');
CALL sync_share('members', owner => 'board_id', groups => 'my_boards');
CALL sync_track('lists', owner => 'board_id', groups => 'my_boards', filter => $$status <> 'draft'$$);
CALL sync_track('cards', owner => 'board_id', groups => 'my_boards', parent => 'list_id', soft_delete => 'deleted_at');
CALL sync_merge_rule('cards', clock => 'edited_at', or_clock => 'deleted_at', unit => 'ms');
CALL sync_allow_push('cards', ops => '{insert,update}', columns => '{title,edited_at}', author => 'author', groups => 'my_boards');
CALL sync_track_reads('members', peer => 'board_id');
CALL sync_track_unread('members', 'cards', peer => 'board_id', sender => 'author');

INSERT INTO members VALUES ('alice', 1), ('bob', 1), ('bob', 2);
INSERT INTO lists VALUES (10, 1, 'open'), (11, 1, 'draft'), (20, 2, 'open');
SELECT sync_push('alice', '{"device": "phone", "sequence": 1, "changes": [{"table": "cards", "op": "insert", "data": {"list_id": 10}}]}');
