-- The application behind the reference server: a reading list and an inbox.
CREATE EXTENSION IF NOT EXISTS pg_syncfeed;

CREATE TABLE books (
    id text PRIMARY KEY,
    user_id text NOT NULL,
    title text NOT NULL,
    page int NOT NULL DEFAULT 0 CHECK (page >= 0),
    deleted boolean NOT NULL DEFAULT false,
    updated_at timestamptz,
    status text NOT NULL DEFAULT 'reading' CHECK (status IN ('reading', 'finished')),
    status_at timestamptz
);
CALL sync_track('books', owner => 'user_id', soft_delete => 'deleted', notify => true);
CALL sync_track_time('books');
-- The status has a clock of its own, so finishing a book on one device keeps another's page.
CALL sync_merge_rule('books', clock => 'status_at', columns => '{status}');
CALL sync_merge_rule('books', clock => 'updated_at');

CREATE TABLE contacts (
    user_id text,
    peer text,
    name text NOT NULL,
    last_read_row_id bigint NOT NULL DEFAULT 0,
    marked_unread boolean NOT NULL DEFAULT false,
    PRIMARY KEY (user_id, peer)
);
CREATE TABLE messages (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    user_id text NOT NULL,
    peer text NOT NULL,
    body text NOT NULL,
    inbound boolean NOT NULL DEFAULT true
);
CREATE FUNCTION canonical_peer(peer text) RETURNS text IMMUTABLE RETURN lower(trim(peer));
CALL sync_track('contacts', owner => 'user_id', notify => true);
CALL sync_track('messages', owner => 'user_id', notify => true);
CALL sync_track_reads('contacts', peer => 'peer', normalizer => 'canonical_peer', unread_flag => 'marked_unread');
CALL sync_track_unread('contacts', messages => 'messages', peer => 'peer', inbound => 'inbound', clamp => true);

-- The server connects as this role. The grants decide what a device may push.
CREATE ROLE syncfeed_app LOGIN;
GRANT SELECT, INSERT, UPDATE ON books TO syncfeed_app;
GRANT SELECT, UPDATE (last_read_row_id, marked_unread) ON contacts TO syncfeed_app;
GRANT SELECT ON messages TO syncfeed_app;

-- The server sets request.jwt.claims in each transaction, so a query that forgets its owner leaks nothing.
CREATE FUNCTION token_user() RETURNS text STABLE
    RETURN nullif(current_setting('request.jwt.claims', true), '')::json ->> 'sub';
CALL sync_set_identity('token_user');
ALTER TABLE books ENABLE ROW LEVEL SECURITY;
ALTER TABLE contacts ENABLE ROW LEVEL SECURITY;
ALTER TABLE messages ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON books USING (user_id = token_user());
CREATE POLICY own_rows ON contacts USING (user_id = token_user());
CREATE POLICY own_rows ON messages USING (user_id = token_user());
