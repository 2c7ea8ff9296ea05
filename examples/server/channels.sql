-- Run after schema.sql: channels that anyone may join and leave, whose posts go to their members.
SET client_min_messages = error;

CREATE TABLE channels (id text PRIMARY KEY, name text NOT NULL);
CREATE TABLE members (user_id text, channel_id text REFERENCES channels, PRIMARY KEY (user_id, channel_id));
CREATE TABLE posts (
    id text PRIMARY KEY,
    channel_id text NOT NULL REFERENCES channels,
    author text NOT NULL,
    body text NOT NULL,
    posted_at timestamptz NOT NULL DEFAULT now()
);
CREATE FUNCTION my_channels(who text) RETURNS SETOF text STABLE
BEGIN ATOMIC SELECT channel_id FROM members WHERE user_id = who; END;

CALL sync_track('channels', everyone => true, notify => true);
-- By user and with notify, so that the server hears of a join at once.
CALL sync_track('members', owner => 'user_id', notify => true);
CALL sync_track('posts', owner => 'channel_id', groups => 'my_channels', notify => true);
-- These channels are public. For private ones, devices must not insert into members.
CALL sync_allow_push('members', ops => '{insert,delete}');
CALL sync_allow_push('posts', ops => '{insert}', author => 'author');

GRANT SELECT ON channels TO syncfeed_app;
GRANT SELECT, INSERT, DELETE ON members TO syncfeed_app;
GRANT SELECT, INSERT ON posts TO syncfeed_app;
ALTER TABLE members ENABLE ROW LEVEL SECURITY;
ALTER TABLE posts ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON members USING (user_id = token_user());
CREATE POLICY in_my_channels ON posts USING (channel_id IN (SELECT my_channels(token_user())));
