-- Tables of other shapes than `book`. Each has 50 users with 2,000 rows each, interleaved unless it says otherwise.

CREATE VIEW numbers AS SELECT n, reader(n % 50) AS user_id FROM generate_series(1::bigint, 100000) n;

-- Each user's rows are stored together, which spares the baseline its buffer look-ups too.
CREATE TABLE clustered (LIKE book INCLUDING DEFAULTS);
ALTER TABLE clustered ALTER id TYPE text;
INSERT INTO clustered (id, user_id) SELECT md5(n::text), user_id FROM numbers ORDER BY 2, 1;
ALTER TABLE clustered ADD PRIMARY KEY (user_id, id);

CREATE TABLE narrow AS SELECT n AS id, user_id, n::int % 300 AS page, clock_timestamp() AS synced_at FROM numbers;

CREATE TABLE wide AS SELECT n AS id, user_id, clock_timestamp() AS synced_at FROM numbers LIMIT 0;
DO $$ BEGIN
    FOR n IN 1..37 LOOP
        EXECUTE format('ALTER TABLE wide ADD column_%s %s', n, (ARRAY[
            'text DEFAULT ''A short text''', 'int DEFAULT random() * 1e6', 'boolean DEFAULT true', 'timestamptz DEFAULT clock_timestamp()',
            'text', 'float8 DEFAULT random()', 'bigint DEFAULT random() * 1e12', 'uuid DEFAULT gen_random_uuid()'])[1 + n % 8]);
    END LOOP;
END $$;
INSERT INTO wide SELECT n, user_id, clock_timestamp() FROM numbers;

CREATE TYPE shelf AS ENUM ('wanted', 'reading', 'finished');
CREATE TABLE structured AS
SELECT n AS id, user_id, (enum_range(NULL::shelf))[1 + n % 3] AS shelf, (n % 9000 / 100.0)::numeric(8, 2) AS price, n / 7.0 AS score,
       ARRAY['fiction', 'classic', 'tag ' || n % 90] AS tags, ARRAY[n % 300, 12, 140, 9]::int[] AS bookmarks,
       jsonb_build_object('font', 'Literata', 'size', 11.5, 'night', n % 2 = 0, 'margins', '[1, 2, 1, 2]'::jsonb,
                          'position', jsonb_build_object('chapter', n % 30, 'path', '/body/section[4]/p[17]')) AS settings,
       clock_timestamp() AS synced_at
FROM numbers;

-- Prose, with quotes and line ends to escape. It is short enough to be stored as it is.
CREATE TABLE long_texts AS
SELECT n AS id, user_id, n || repeat(E'She said that "the first chapter" was the best, and then went on to read all of the others, twice over, in the garden.\n', 16) AS body,
       clock_timestamp() AS synced_at
FROM numbers;

ALTER TABLE narrow ADD PRIMARY KEY (id);
ALTER TABLE wide ADD PRIMARY KEY (id);
ALTER TABLE structured ADD PRIMARY KEY (id);
ALTER TABLE long_texts ADD PRIMARY KEY (id);

CREATE TABLE parted (LIKE book INCLUDING DEFAULTS, PRIMARY KEY (id)) PARTITION BY HASH (id);
DO $$ BEGIN
    FOR n IN 0..7 LOOP
        EXECUTE format('CREATE TABLE parted_%s PARTITION OF parted FOR VALUES WITH (MODULUS 8, REMAINDER %1$s)', n);
    END LOOP;
END $$;
INSERT INTO parted (id, user_id) SELECT n, user_id FROM numbers;
