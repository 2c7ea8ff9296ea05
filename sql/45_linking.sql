-- The steps that make a link, and those that take one away.
--
-- The child's writers start copying first, and then the parent's start moving children. Only then are
-- the older rows filled, and last comes a look for those that missed a move in between.

-- It has the parent's type, less any domain and length, which could refuse what the parent comes to hold.
CREATE FUNCTION syncfeed.add_copy(tbl regclass, link jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    inherited pg_attribute := pg_attribute FROM pg_attribute WHERE attrelid = syncfeed.parent_in(link) AND attname = link #>> '{parent,owner}';
    type pg_type := pg_type FROM pg_type WHERE oid = syncfeed.base_type(inherited.atttypid);
    collating text := format(' COLLATE %s.%I', collnamespace::regnamespace, collname)
        FROM pg_collation WHERE oid = nullif(inherited.attcollation, type.typcollation);
BEGIN
    PERFORM syncfeed.add_column(tbl, link ->> 'owner', format('%s.%I%s', type.typnamespace::regnamespace, type.typname, collating));
    RAISE NOTICE 'table "%" gains the column "%", as a copy of "%" in "%"',
        syncfeed.label(tbl), link ->> 'owner', inherited.attname, syncfeed.label(inherited.attrelid);
END $$;

-- The state in which the table has this link already; NULL if it has not.
CREATE FUNCTION syncfeed.state_of_link(tbl regclass, link jsonb) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT known ->> 'state' FROM syncfeed.links(syncfeed.config(tbl)) AS known WHERE known - 'state' = link - 'state'
$$;

-- Makes sure that the table has a column for the copy. It does not commit one that it adds, since the
-- other options can only be checked once that is there.
CREATE PROCEDURE syncfeed.prepare_copy(tbl regclass, link jsonb) LANGUAGE plpgsql AS $$
DECLARE
    copy pg_catalog.text := pg_catalog.jsonb_extract_path_text(link, 'owner');
BEGIN
    IF link IS NULL THEN
        RETURN;
    ELSIF syncfeed.column_type(tbl, copy) IS NULL THEN
        CALL syncfeed.lock(tbl, also_read => syncfeed.parent_in(link));
        PERFORM syncfeed.add_copy(tbl, link);
        PERFORM syncfeed.check_link(tbl, link, false);
    ELSE
        PERFORM syncfeed.check_link(tbl, link, syncfeed.state_of_link(tbl, link) IS NULL);
    END IF;
END $$;

CREATE FUNCTION syncfeed.save_link(tbl regclass, link jsonb, state text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.save(tbl, jsonb_build_object('links', jsonb_agg(each ORDER BY each ->> 'owner')))
    FROM (SELECT other FROM syncfeed.links(syncfeed.config(tbl)) AS other WHERE other -> 'owner' <> link -> 'owner'
          UNION ALL SELECT link || jsonb_build_object('state', state)) AS links (each)
$$;

-- Whether its AFTER trigger fires for updates too, as that of a parent must.
CREATE FUNCTION syncfeed.reports_updates(tbl regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = tbl AND tgname = 'zzz_syncfeed_after' AND tgtype & 16 <> 0)
$$;

CREATE FUNCTION syncfeed.renew_triggers(tbl regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.add_triggers(tbl, (syncfeed.config(tbl) #> '{tracking,notify}')::boolean)
$$;

-- A column that already says whose the rows are cannot be changed behind the backs of devices and children.
CREATE FUNCTION syncfeed.can_fill_quietly(tbl regclass, copy text) RETURNS boolean
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.obstacle_to_backfill(tbl, copy) IS NULL AND NOT EXISTS (
        SELECT FROM syncfeed.config(tbl) AS config, syncfeed.owner_columns(config -> 'tracking')
        WHERE (config -> 'ready')::boolean AND column_name = copy)
$$;

-- Gives each child that has another owner than its parent the right one, as a move of that parent would.
CREATE PROCEDURE syncfeed.mend_strays(tbl regclass, copy text) LANGUAGE plpgsql AS $$
DECLARE
    stray_key pg_catalog.text;
BEGIN
    PERFORM syncfeed.announce(tbl, 'comparing with parents', syncfeed.is_large(tbl));
    CALL syncfeed.commit_if_online();
    FOREACH stray_key IN ARRAY ARRAY(SELECT key FROM syncfeed.keys_of_strays(tbl, copy)) LOOP
        PERFORM syncfeed.mend(tbl, copy, stray_key);
        CALL syncfeed.commit_if_online();
    END LOOP;
END $$;

CREATE FUNCTION syncfeed.is_in_working_order(tbl regclass, link jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(syncfeed.state_of_link(tbl, link) = 'ready', false)
       AND syncfeed.has_triggers(syncfeed.parent_in(link)) AND syncfeed.reports_updates(syncfeed.parent_in(link))
$$;

-- The wait shows in the child's row of sync_tables, since that is the table being worked on.
CREATE PROCEDURE syncfeed.lock_parent(tbl regclass, link jsonb) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM syncfeed.announce(tbl, 'waiting for a lock', false);
    CALL syncfeed.lock(syncfeed.parent_in(link), 'SHARE ROW EXCLUSIVE');
END $$;

CREATE PROCEDURE syncfeed.follow_parent(tbl regclass, link jsonb) LANGUAGE plpgsql AS $$
DECLARE
    copy pg_catalog.text := pg_catalog.jsonb_extract_path_text(link, 'owner');
    is_filled_quietly boolean := syncfeed.can_fill_quietly(tbl, copy);
BEGIN
    IF link IS NULL THEN
        RETURN;
    END IF;
    CALL syncfeed.ensure_index(tbl, ARRAY[pg_catalog.jsonb_extract_path_text(link, 'reference')], 'sync_parent_idx');
    IF syncfeed.state_of_link(tbl, link) IS NULL THEN
        CALL syncfeed.lock(tbl, 'SHARE ROW EXCLUSIVE', also_read => syncfeed.parent_in(link));
        PERFORM syncfeed.save_link(tbl, link, 'filling');
    END IF;
    IF NOT syncfeed.is_in_working_order(tbl, link) THEN
        -- The lock also waits for the writers that began before they could know of the child.
        CALL syncfeed.lock_parent(tbl, link);
        PERFORM syncfeed.renew_triggers(syncfeed.parent_in(link));
        CALL syncfeed.commit_if_online();
    END IF;
    IF is_filled_quietly THEN
        CALL syncfeed.backfill_all(tbl, NULL, copy, 10000);
        -- A move that is still open may have passed an orphan by, which the fill then gave the old owner.
        CALL syncfeed.lock_parent(tbl, link);
        CALL syncfeed.commit_if_online();
    END IF;
    CALL syncfeed.mend_strays(tbl, copy);
    PERFORM syncfeed.save_link(tbl, link, 'ready');
    CALL syncfeed.commit_if_online();
END $$;

-- The table's links whose columns are owners under these options.
CREATE FUNCTION syncfeed.links_kept(tbl regclass, options jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_agg(link ORDER BY link ->> 'owner'), '[]') FROM syncfeed.links(syncfeed.config(tbl)) AS link
    WHERE link ->> 'owner' IN (SELECT column_name FROM syncfeed.owner_columns(options))
$$;

CREATE FUNCTION syncfeed.needless_parent_indexes(tbl regclass, links jsonb) RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT unnest(syncfeed.our_indexes(tbl, 'sync_parent_idx'))
                 EXCEPT SELECT syncfeed.find_index(tbl, ARRAY[link ->> 'reference']) FROM jsonb_array_elements(links) AS link)
$$;

CREATE FUNCTION syncfeed.parents_of(tbl regclass) RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT DISTINCT syncfeed.parent_in(link) FROM syncfeed.links(syncfeed.config(tbl)) AS link)
$$;

CREATE FUNCTION syncfeed.reports_needlessly(tbl regclass) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN pg_has_role(relowner, 'USAGE') AND syncfeed.reports_updates(tbl) AND NOT EXISTS (SELECT FROM syncfeed.children(tbl))
                THEN NOT (syncfeed.config(tbl) #> '{tracking,notify}')::boolean END
    FROM pg_class WHERE oid = tbl
$$;

-- Those of these tables that have no child left stop paying for one, if they are the caller's.
CREATE PROCEDURE syncfeed.release_parents(parents regclass[]) LANGUAGE plpgsql AS $$
DECLARE
    parent pg_catalog.regclass;
BEGIN
    FOREACH parent IN ARRAY parents LOOP
        IF syncfeed.reports_needlessly(parent) THEN
            CALL syncfeed.lock(parent, 'SHARE ROW EXCLUSIVE');
            PERFORM syncfeed.renew_triggers(parent);
        END IF;
    END LOOP;
END $$;
