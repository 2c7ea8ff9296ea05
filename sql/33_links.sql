-- Links to parents, as the `links` of a configuration has them: src/model/link.rs says what the members mean.

CREATE FUNCTION syncfeed.links(config jsonb) RETURNS SETOF jsonb
LANGUAGE sql IMMUTABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_array_elements(config -> 'links')
$$;

-- NULL if the column is not copied from a parent.
CREATE FUNCTION syncfeed.link_of(config jsonb, column_name text) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT link FROM syncfeed.links(config) AS link WHERE link ->> 'owner' = column_name
$$;

-- NULL if it is gone.
CREATE FUNCTION syncfeed.parent_in(link jsonb) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_class.oid FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE (nspname, relname) = ((link #>> '{parent,table,schema}')::name, (link #>> '{parent,table,name}')::name)
$$;

-- The tables that copy one of a table's owner columns, and which. The library of release 0.1.0 cannot
-- say, and works only where there are none.
CREATE FUNCTION syncfeed.children(tbl oid) RETURNS TABLE (child oid, inherited text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM syncfeed.links_to(tbl);
EXCEPTION WHEN undefined_function THEN
    RETURN;
END $$;

-- Raises if these options, or NULL for none, would take away or redefine a column that a child copies.
CREATE FUNCTION syncfeed.require_children_kept(tbl regclass, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    orphaned record;
BEGIN
    SELECT syncfeed.label(child) AS child, inherited INTO orphaned
    FROM syncfeed.children(tbl)
    JOIN syncfeed.owner_columns(syncfeed.config(tbl) -> 'tracking') AS earlier ON earlier.column_name = inherited
    LEFT JOIN syncfeed.owner_columns(options) AS later ON later.column_name = inherited
    WHERE later.column_name IS NULL OR (later.groups IS NULL) <> (earlier.groups IS NULL)
    ORDER BY 1 LIMIT 1;
    IF FOUND THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('column "%s" of table "%s" must stay the owner column that it is, because table "%s" copies it',
                             orphaned.inherited, syncfeed.label(tbl), orphaned.child),
            HINT = format('First run CALL sync_untrack() or sync_unshare() on "%s".', orphaned.child);
    END IF;
END $$;
