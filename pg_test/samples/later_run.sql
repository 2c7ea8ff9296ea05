-- For scripts/freeze, after first_run.sql and a restart: cursors that name a run, a filter or groups.
SET client_min_messages = error;
CREATE FUNCTION keep(request json) RETURNS text
BEGIN ATOMIC INSERT INTO cursors VALUES (sync_fetch('alice', request) ->> 'cursor') RETURNING cursor; END;

SELECT keep('{}');
SELECT keep('{"filter": {"books": {"id": {"gt": 0}}}}');

CREATE TABLE members (user_id text, channel int);
CREATE TABLE posts (id int PRIMARY KEY, channel int, topic text);
CREATE FUNCTION channels(who text) RETURNS SETOF int STABLE BEGIN ATOMIC SELECT channel FROM members WHERE user_id = who; END;
CREATE FUNCTION topics(who text) RETURNS SETOF text STABLE BEGIN ATOMIC SELECT 'news' UNION ALL SELECT 'poetry'; END;
CALL sync_track('posts', owner => 'channel', groups => 'channels');
CALL sync_share('posts', owner => 'topic', groups => 'topics');
INSERT INTO members VALUES ('alice', 1), ('alice', 2);
INSERT INTO posts SELECT id, id % 4 FROM generate_series(1, 20) AS id;
SELECT keep('{}') AS with_groups \gset

-- In mid-round, with one group lost and one gained.
UPDATE members SET channel = 3 WHERE channel = 2;
SELECT keep(json_build_object('cursor', :'with_groups', 'page_size', 3, 'ops', ARRAY['retain']));
