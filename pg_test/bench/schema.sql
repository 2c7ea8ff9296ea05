-- Rows like a library's books: 12 columns, a uuid owner, about 300 bytes.

CREATE FUNCTION reader(n bigint) RETURNS uuid LANGUAGE sql IMMUTABLE
    RETURN encode(int8send(n * 2654435761) || int8send(n), 'hex')::uuid;

CREATE TABLE book (
    id bigint NOT NULL,
    user_id uuid NOT NULL,
    title text NOT NULL DEFAULT 'The Life and Opinions of a Reasonably Typical Book',
    author text DEFAULT 'An Author With a Name',
    format text DEFAULT 'EPUB',
    cover_url text DEFAULT 'https://covers.example/library/originals/0123456789abcdef0123456789abcdef/cover-large.jpeg',
    page int DEFAULT 0,
    pages int DEFAULT 320,
    finished boolean DEFAULT false,
    created_at timestamptz DEFAULT clock_timestamp(),
    updated_at timestamptz DEFAULT clock_timestamp(),
    synced_at timestamptz DEFAULT clock_timestamp()
);

-- Users' rows are interleaved, as they are when all of them write over time.
CREATE PROCEDURE make_books(name text, row_count bigint, users int) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %1$I (LIKE book INCLUDING DEFAULTS);
                    INSERT INTO %1$I (id, user_id) SELECT id, reader(id %% %3$s) FROM (SELECT generate_series(1, %2$s) AS id) AS ids;
                    ALTER TABLE %1$I ADD PRIMARY KEY (id)', name, row_count, users);
END $$;

CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.synced_at := clock_timestamp();
    RETURN NEW;
END $$;

CREATE TABLE tombstones (user_id uuid NOT NULL, id bigint NOT NULL, deleted_at timestamptz NOT NULL);
CREATE INDEX ON tombstones (user_id, deleted_at);

CREATE FUNCTION bury() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tombstones VALUES (OLD.user_id, OLD.id, clock_timestamp());
    RETURN NULL;
END $$;

CREATE PROCEDURE stamp_by_hand(name text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE INDEX ON %1$I (user_id, synced_at);
                    CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON %1$I FOR EACH ROW EXECUTE FUNCTION stamp()', name);
END $$;

-- The cure for late commits that needs no extension: a counter row for each user.
CREATE TABLE counters (user_id uuid PRIMARY KEY, version bigint NOT NULL);

CREATE FUNCTION count_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE counters SET version = version + 1 WHERE user_id = NEW.user_id RETURNING version INTO NEW.version;
    RETURN NEW;
END $$;
