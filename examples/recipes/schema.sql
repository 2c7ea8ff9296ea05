-- The tables of the psycopg, node-postgres and PostgREST recipes.
CREATE EXTENSION IF NOT EXISTS pg_syncfeed;

CREATE TABLE books (id bigint PRIMARY KEY, user_id text NOT NULL, title text NOT NULL, price numeric);
CALL sync_track('books', owner => 'user_id', notify => true, numbers_as_text => true);

CREATE TABLE contacts (user_id text, peer text, PRIMARY KEY (user_id, peer));
CALL sync_track('contacts', owner => 'user_id', numbers_as_text => true);
CALL sync_track_reads('contacts', peer => 'peer');

INSERT INTO books VALUES
    (1, 'alice', 'Emma', 7.50),
    (2, 'alice', 'Middlemarch', 12.00),
    (3, 'bob', 'Dracula', 5.25);
INSERT INTO contacts VALUES ('alice', 'bob'), ('bob', 'alice');
