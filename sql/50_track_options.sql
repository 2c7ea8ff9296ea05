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

-- {"column", "groups"} for an owner column. `overloads` are the functions that `groups` can mean.
CREATE FUNCTION syncfeed.require_owner(tbl regclass, typed name, groups text, overloads oid[], user_kind text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    column_name text := syncfeed.require_column(tbl, typed);
BEGIN
    IF syncfeed.id_kind(tbl, column_name) IS NULL OR column_name = 'sync_version' THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of table "%s" cannot hold a %s id', column_name, syncfeed.label(tbl),
                             CASE WHEN groups IS NULL THEN 'user' ELSE 'group' END),
            HINT = 'Name a text, uuid or integer column. For a list of readers, name a column that stands for the list, and pass groups.';
    END IF;
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[column_name], false);
    RETURN jsonb_build_object('column', column_name, 'groups', CASE WHEN groups IS NOT NULL THEN
        syncfeed.require_groups(tbl, column_name, groups, overloads, user_kind) END);
END $$;

-- A call takes one user id, which must fit each owner column of its feed.
CREATE FUNCTION syncfeed.require_one_user_kind(tbl regclass, tracking jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    feed_kind text := coalesce(syncfeed.feed_kind(tracking ->> 'feed', tbl), syncfeed.user_kind(tbl, syncfeed.owners(tracking) -> 0));
    other record;
BEGIN
    SELECT * INTO other FROM syncfeed.owner_columns(tracking), syncfeed.user_kind(tbl, owner) AS kind WHERE kind <> feed_kind LIMIT 1;
    IF FOUND THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('%s of table "%s" is %s, but feed "%s" has %s user ids',
                             CASE WHEN other.groups IS NOT NULL THEN format('the argument of the groups function %s', other.groups ->> 'name')
                                  WHEN other.place > 0 THEN format('the owner column "%s"', other.column_name) ELSE 'the owner' END,
                             syncfeed.label(tbl), other.kind, tracking ->> 'feed', feed_kind),
            HINT = CASE WHEN other.groups IS NULL THEN 'If the column names a group, pass groups => ''function''.'
                        ELSE format('Make the function take the feed''s %s id.', feed_kind) END
                   || ' Otherwise put the table in a feed of its own, with feed => ''name''.';
    END IF;
END $$;

CREATE FUNCTION syncfeed.require_open_to_everyone(tbl regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT relrowsecurity FROM pg_class WHERE oid = tbl) AND NOT EXISTS (
        SELECT FROM pg_policy WHERE polrelid = tbl AND polcmd IN ('r', '*') AND polpermissive AND pg_get_expr(polqual, tbl) = 'true')
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" has row-level security that hides rows, so it cannot go to everyone', syncfeed.label(tbl)),
            DETAIL = 'Its deleted keys could not pass through its policies.',
            HINT = 'Give it a policy FOR SELECT USING (true), or track it with an owner.';
    END IF;
END $$;

-- sync_track's own owner column, as a list of one; an empty list for everyone.
CREATE FUNCTION syncfeed.require_audience(tbl regclass, typed name, everyone boolean, groups text, overloads oid[], feed text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF everyone AND coalesce(syncfeed.require_column(tbl, typed), groups) IS NOT NULL THEN
        PERFORM syncfeed.refuse('a table cannot both have an owner or groups and go to everyone', 'Pass only one of owner and everyone.');
    ELSIF NOT everyone AND typed IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('table "%s" needs an owner', syncfeed.label(tbl)),
            HINT = 'Pass owner => ''column'', or everyone => true.';
    ELSIF (everyone OR groups IS NOT NULL) AND syncfeed.config(tbl) -> 'reads' <> 'null' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" keeps read watermarks, so it needs an owner that is a user', syncfeed.label(tbl)),
            HINT = 'Run CALL sync_untrack_reads() first. To show its rows to a group as well, use CALL sync_share().';
    ELSIF everyone THEN
        PERFORM syncfeed.require_open_to_everyone(tbl);
        RETURN '[]';
    END IF;
    RETURN jsonb_build_array(syncfeed.require_owner(tbl, typed, groups, overloads, syncfeed.feed_kind(feed, tbl)));
END $$;

-- Leaving out a column's groups would send the rows of channel 7 to user 7.
CREATE FUNCTION syncfeed.require_groups_kept(tbl regclass, old jsonb, new jsonb, cure text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse(
        format('column "%s" of table "%s" has the groups of function %s, and this call gives none',
               old ->> 'column', syncfeed.label(tbl), old #>> '{groups,name}'),
        format('Pass groups again. If the rows should no longer go to groups, run CALL %s first.', cure))
    WHERE old -> 'groups' <> 'null' AND new #>> '{groups,name}' IS NULL
$$;

-- What require_audience gave, and then the columns that sync_share has added.
CREATE FUNCTION syncfeed.with_shares(tbl regclass, audience jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.config(tbl) -> 'tracking';
    shares jsonb := coalesce(jsonb_agg(owner ORDER BY place), '[]') FROM syncfeed.owner_columns(tracking)
        WHERE place > 0 AND column_name IS DISTINCT FROM audience #>> '{0,column}';
BEGIN
    PERFORM syncfeed.require_groups_kept(tbl, owner, audience -> 0, 'sync_untrack()')
    FROM syncfeed.owner_columns(tracking) WHERE place = 0 OR column_name = audience #>> '{0,column}';
    IF audience = '[]' AND shares <> '[]' THEN
        PERFORM syncfeed.refuse(format('table "%s" is shared by column "%s", so it cannot go to everyone', syncfeed.label(tbl), shares #>> '{0,column}'),
                                'Run CALL sync_unshare() first.');
    END IF;
    RETURN audience || shares;
END $$;

CREATE FUNCTION syncfeed.tracking_options(
    tbl regclass, owner name, everyone boolean, feed text, columns name[], exclude name[], key name[],
    soft_delete name, skip_unchanged boolean, ignore name[], notify boolean, numbers_as_text boolean, groups text, overloads oid[],
    filter jsonb, link jsonb)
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
    options := syncfeed.with_owners(options, syncfeed.with_shares(tbl, syncfeed.require_audience(tbl, owner, everyone, groups, overloads, feed)));
    PERFORM syncfeed.require_parent_kept(tbl, column_name, link, 'sync_untrack()')
    FROM unnest(ARRAY[syncfeed.first_owner(syncfeed.config(tbl) -> 'tracking'), syncfeed.first_owner(options)]) AS column_name;
    PERFORM syncfeed.require_children_kept(tbl, options), syncfeed.require_one_user_kind(tbl, options);
    options := options || jsonb_build_object(
        'key', syncfeed.require_key(tbl, key),
        'columns', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, columns)),
        'exclude', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, coalesce(exclude, '{}'))),
        'ignore', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, coalesce(ignore, '{}'))),
        'soft_delete', syncfeed.require_column(tbl, soft_delete, '{boolean,timestamptz,timestamp,date,smallint,integer,bigint}'));
    IF options -> 'ignore' <> '[]' AND NOT skip_unchanged THEN
        PERFORM syncfeed.refuse('ignore has no effect without skip_unchanged', 'Also pass skip_unchanged => true.');
    END IF;
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[options ->> 'soft_delete'], false);
    RETURN options || jsonb_strip_nulls(jsonb_build_object('filter', filter));
END $$;
