-- Alice is in the channel, and Bob is not yet.
INSERT INTO channels VALUES ('poetry', 'Poetry');
INSERT INTO members VALUES ('alice', 'poetry');
INSERT INTO posts VALUES ('first', 'poetry', 'alice', 'Who is up for Keats?', '2024-01-01Z');
