-- Checks the arguments of sync_track, and turns them into a configuration.

CREATE FUNCTION syncfeed.require_trackable(tbl regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := pg_class FROM pg_class WHERE oid = tbl;
    version pg_attribute := pg_attribute FROM pg_attribute WHERE attrelid = tbl AND attname = 'sync_version';
    tracked_partition oid := min(tgrelid) FROM syncfeed.members(tbl) AS member JOIN pg_trigger ON tgrelid = member.oid
        WHERE tgrelid <> tbl AND tgname = 'zzz_syncfeed_stamp' AND tgparentid = 0;
BEGIN
    IF EXISTS (SELECT FROM syncfeed.members(tbl) WHERE relkind NOT IN ('r', 'p') OR relpersistence <> 'p')
        OR class.relnamespace IN ('pg_catalog'::regnamespace, 'syncfeed'::regnamespace)
    THEN
        RAISE wrong_object_type USING
            MESSAGE = format('"%s" is not a permanent table', syncfeed.label(tbl)),
            HINT = 'Track an ordinary or partitioned table, with no part that is temporary, unlogged or foreign.';
    ELSIF class.relispartition THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table "%s" is a partition', syncfeed.label(tbl)),
            HINT = format('Track "%s", which covers all of its partitions.', syncfeed.label(pg_partition_root(tbl)));
    ELSIF tracked_partition IS NOT NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('partition "%s" is tracked by itself', syncfeed.label(tracked_partition)),
            HINT = 'Run CALL sync_untrack() on it first.';
    ELSIF class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = tbl) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table "%s" has inheritance children', syncfeed.label(tbl)),
            HINT = 'Track each child, or use declarative partitioning.';
    ELSIF syncfeed.column_type(tbl, 'sync_version') <> 'bigint'::regtype
        OR version.attnum IS NOT NULL AND NOT syncfeed.is_never_null(version)
        OR version.attgenerated <> '' OR version.attidentity <> ''
    THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "sync_version" of table "%s" cannot be adopted', syncfeed.label(tbl)),
            HINT = 'Rename it if it is the application''s, and drop it if it was copied from a tracked table. Ours is bigint NOT NULL DEFAULT 0.';
    END IF;
END $$;

CREATE FUNCTION syncfeed.require_key(tbl regclass, typed name[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key text[] := syncfeed.require_columns(tbl, typed);
    is_unique boolean;
BEGIN
    WITH unique_keys AS (
        SELECT indisprimary, ARRAY(SELECT attname::text FROM unnest(indkey[:indnkeyatts - 1]) WITH ORDINALITY AS part (attnum, place)
                                   LEFT JOIN pg_attribute ON attrelid = tbl AND pg_attribute.attnum = part.attnum ORDER BY place) AS columns
        FROM pg_index WHERE indrelid = tbl AND indisunique AND indisvalid AND NOT indisexclusion AND indpred IS NULL
          -- Under another order than the columns' own, two keys could share a place in the sync index.
          AND NOT EXISTS (
              SELECT FROM unnest(indkey, indclass, indcollation) AS part (attnum, class, "collation")
              JOIN pg_attribute ON attrelid = tbl AND pg_attribute.attnum = part.attnum JOIN pg_opclass ON pg_opclass.oid = part.class
              WHERE syncfeed.column_type(tbl, attname) NOT IN ('text', 'varchar', 'bpchar') AND (NOT opcdefault OR opcintype = 'text'::regtype)
                 OR part."collation" <> attcollation AND (SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation)))
    SELECT coalesce(key, min(columns) FILTER (WHERE indisprimary)), bool_or(coalesce(columns <@ key, indisprimary))
    INTO key, is_unique FROM unique_keys;

    IF is_unique IS NOT TRUE OR cardinality(key) > 30 OR 'sync_version' = ANY (key)
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl AND attname = ANY (key) AND NOT syncfeed.is_never_null(pg_attribute))
        -- The text of a regclass and its like changes when what it names does.
        OR EXISTS (SELECT FROM unnest(key) AS part JOIN pg_type ON oid = syncfeed.column_type(tbl, part)
                   WHERE typname ~ '^_?reg' AND typnamespace = 'pg_catalog'::regnamespace)
    THEN
        RAISE invalid_table_definition USING
            MESSAGE = format('table "%s" has no usable key', syncfeed.label(tbl)),
            HINT = 'Add a primary key, or pass as key up to 30 columns that have a valid NOT NULL and a unique index, none of a reg* type.';
    END IF;
    PERFORM syncfeed.require_ordered(tbl, part) FROM unnest(key) AS part;
    RETURN key;
END $$;

-- The kind of user id that a feed's other tables have. It tells no more than the catalogs do.
CREATE FUNCTION syncfeed.feed_kind(feed text, other_than oid) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.id_kind(relid, config #>> '{tracking,owner}') FROM syncfeed.tracked
    WHERE config #>> '{tracking,feed}' = feed AND config #>> '{tracking,owner}' IS NOT NULL AND relid <> other_than
    LIMIT 1
$$;

CREATE FUNCTION syncfeed.require_owner_column(tbl regclass, typed name, everyone boolean, feed text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner text := syncfeed.require_column(tbl, typed);
    kind text := syncfeed.id_kind(tbl, owner);
BEGIN
    IF everyone AND owner IS NOT NULL THEN
        PERFORM syncfeed.refuse('a table cannot both have an owner and go to everyone', 'Pass only one of owner and everyone.');
    ELSIF everyone AND (SELECT relrowsecurity FROM pg_class WHERE oid = tbl) AND NOT EXISTS (
        SELECT FROM pg_policy WHERE polrelid = tbl AND polcmd IN ('r', '*') AND polpermissive AND pg_get_expr(polqual, tbl) = 'true')
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" has row-level security that hides rows, so it cannot go to everyone', syncfeed.label(tbl)),
            DETAIL = 'Its deleted keys could not pass through its policies.',
            HINT = 'Give it a policy FOR SELECT USING (true), or track it with an owner.';
    ELSIF everyone AND syncfeed.config(tbl) -> 'reads' <> 'null' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" keeps read watermarks, so it needs an owner', syncfeed.label(tbl)),
            HINT = 'Run CALL sync_untrack_reads() first.';
    ELSIF NOT everyone AND owner IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('table "%s" needs an owner', syncfeed.label(tbl)),
            HINT = 'Pass owner => ''column'', or everyone => true.';
    ELSIF NOT everyone AND (kind IS NULL OR owner = 'sync_version') THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of table "%s" cannot hold a user id', owner, syncfeed.label(tbl)),
            HINT = 'Name a text, uuid or integer column.';
    ELSIF kind <> syncfeed.feed_kind(feed, tbl) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('the owner of table "%s" is %s, but feed "%s" has %s user ids',
                             syncfeed.label(tbl), kind, feed, syncfeed.feed_kind(feed, tbl)),
            HINT = 'Put the table in a feed of its own, with feed => ''name''.';
    END IF;
    RETURN owner;
END $$;

CREATE FUNCTION syncfeed.tracking_options(
    tbl regclass, owner name, everyone boolean, feed text, columns name[], exclude name[], key name[],
    soft_delete name, skip_unchanged boolean, ignore name[], notify boolean, numbers_as_text boolean)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options jsonb := jsonb_build_object(
        'feed', feed, 'skip_unchanged', skip_unchanged, 'notify', notify, 'numbers_as_text', numbers_as_text);
BEGIN
    PERFORM syncfeed.require_arguments(options || jsonb_build_object('everyone', everyone));
    PERFORM syncfeed.require_trackable(tbl);
    IF octet_length(feed) NOT BETWEEN 1 AND 200 THEN
        PERFORM syncfeed.refuse('a feed''s name must have 1 to 200 bytes', 'Leave feed out to use "default".');
    END IF;
    options := options || jsonb_build_object(
        'owner', syncfeed.require_owner_column(tbl, owner, everyone, feed),
        'key', syncfeed.require_key(tbl, key),
        'columns', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, columns)),
        'exclude', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, coalesce(exclude, '{}'))),
        'ignore', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, coalesce(ignore, '{}'))),
        'soft_delete', syncfeed.require_column(tbl, soft_delete, '{boolean,timestamptz,timestamp,date}'));
    IF options -> 'ignore' <> '[]' AND NOT skip_unchanged THEN
        PERFORM syncfeed.refuse('ignore has no effect without skip_unchanged', 'Also pass skip_unchanged => true.');
    END IF;
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[options ->> 'owner', options ->> 'soft_delete'], false);
    RETURN options;
END $$;
