-- A table's owner columns, as the `tracking` of its configuration has them.

-- [{"column", "groups"}, ...], with sync_track's own first. It is empty for everyone.
CREATE FUNCTION syncfeed.owners(tracking jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE jsonb_typeof(tracking -> 'owner')
               WHEN 'array' THEN tracking -> 'owner'
               WHEN 'string' THEN jsonb_build_array(jsonb_build_object('column', tracking -> 'owner', 'groups', NULL))
               ELSE '[]' END
$$;

-- The reverse, in the form that syncfeed.config gives and syncfeed.save takes: a list only for a shared table.
CREATE FUNCTION syncfeed.with_owners(tracking jsonb, owners jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT tracking || jsonb_build_object(
        'owner', CASE WHEN jsonb_array_length(owners) > 1 OR owners #> '{0,groups}' <> 'null' THEN owners ELSE owners #> '{0,column}' END)
$$;

-- The same as rows, with a `place` that counts from 0. `groups` is NULL in a column of user ids.
CREATE FUNCTION syncfeed.owner_columns(tracking jsonb) RETURNS TABLE (place int, column_name text, groups jsonb, owner jsonb)
LANGUAGE sql IMMUTABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    SELECT number::int - 1, item ->> 'column', nullif(item -> 'groups', 'null'), item
    FROM jsonb_array_elements(syncfeed.owners(tracking)) WITH ORDINALITY AS items (item, number)
$$;

CREATE FUNCTION syncfeed.first_owner(tracking jsonb) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.owners(tracking) #>> '{0,column}'
$$;

-- The kind of user id that an owner column takes: its own, or that of its function's argument.
CREATE FUNCTION syncfeed.user_kind(tbl oid, owner jsonb) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN takes IS NULL THEN syncfeed.id_kind(tbl, owner ->> 'column')
                WHEN takes IN ('int2', 'int4', 'int8') THEN 'integer'
                WHEN takes = 'uuid' THEN 'uuid' ELSE 'text' END
    FROM (SELECT owner #>> '{groups,takes}') AS argument (takes)
$$;

-- The kind of user id that a feed's other tables have. It tells no more than the catalogs do.
CREATE FUNCTION syncfeed.feed_kind(feed text, other_than oid) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.user_kind(relid, syncfeed.owners(config -> 'tracking') -> 0) FROM syncfeed.tracked
    WHERE config #>> '{tracking,feed}' = feed AND syncfeed.first_owner(config -> 'tracking') IS NOT NULL AND relid <> other_than
    LIMIT 1
$$;
