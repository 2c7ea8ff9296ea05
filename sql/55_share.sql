-- sync_share and sync_unshare: a table's further owner columns.

-- The table's options with this owner column, which takes the place of one of the same name.
CREATE FUNCTION syncfeed.sharing_options(tbl regclass, typed name, groups text, overloads oid[], link jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.require_tracked(tbl) -> 'tracking';
    owners jsonb := syncfeed.owners(tracking);
    share jsonb;
    known_place int;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('owner', typed));
    IF owners = '[]' THEN
        PERFORM syncfeed.refuse(format('table "%s" already goes to everyone', syncfeed.label(tbl)), 'Track it with an owner first.');
    END IF;
    share := syncfeed.require_owner(tbl, typed, groups, overloads, syncfeed.user_kind(tbl, owners -> 0));
    known_place := place FROM syncfeed.owner_columns(tracking) WHERE column_name = share ->> 'column';
    IF known_place = 0 AND (share <> owners -> 0 OR link IS NOT NULL AND syncfeed.state_of_link(tbl, link) IS NULL) THEN
        PERFORM syncfeed.refuse_first_owner(tbl, share ->> 'column');
    ELSIF known_place IS NULL AND jsonb_array_length(owners) >= 8 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('table "%s" already has 8 owner columns, and cannot be shared by "%s" too', syncfeed.label(tbl), share ->> 'column'),
            HINT = 'Put the readers of a row in a group, and share it by one column that names the group.';
    END IF;
    PERFORM syncfeed.require_groups_kept(tbl, owners -> known_place, share, 'sync_unshare()');
    PERFORM syncfeed.require_parent_kept(tbl, share ->> 'column', link, 'sync_unshare()');
    tracking := syncfeed.with_owners(tracking, jsonb_set(owners, ARRAY[coalesce(known_place, 8)::text], share));
    PERFORM syncfeed.require_children_kept(tbl, tracking), syncfeed.require_one_user_kind(tbl, tracking);
    RETURN tracking;
END $$;

CREATE FUNCTION syncfeed.refuse_first_owner(tbl regclass, column_name text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse(format('column "%s" is the owner that sync_track gave table "%s"', column_name, syncfeed.label(tbl)),
                           'Change it with CALL sync_track().')
$$;

CREATE PROCEDURE @extschema@.sync_share(
    tbl regclass, owner name, groups text = NULL, parent name = NULL, parent_table regclass = NULL, parent_owner name = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    link pg_catalog.jsonb;
    options pg_catalog.jsonb;
BEGIN
    CALL syncfeed.begin_work(tbl);
    PERFORM syncfeed.require_tracked(tbl);
    link := syncfeed.link_options(tbl, owner, groups, parent, parent_table, parent_owner);
    CALL syncfeed.prepare_copy(tbl, link);
    options := syncfeed.sharing_options(tbl, owner, groups, syncfeed.functions_called(groups), link);
    CALL syncfeed.commit_if_online();
    CALL syncfeed.apply_options(tbl, options, link);
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_share IS 'sends a tracked table''s rows also to the user or the group in one more column';

CREATE FUNCTION syncfeed.unsharing_options(tbl regclass, typed name) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.require_tracked(tbl) -> 'tracking';
    unshared text := syncfeed.require_column(tbl, typed);
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('owner', typed));
    PERFORM syncfeed.refuse_first_owner(tbl, unshared) WHERE unshared = syncfeed.first_owner(tracking);
    tracking := syncfeed.with_owners(tracking, coalesce(jsonb_agg(owner ORDER BY place), '[]'))
        FROM syncfeed.owner_columns(tracking) WHERE column_name <> unshared;
    PERFORM syncfeed.require_children_kept(tbl, tracking);
    RETURN tracking;
END $$;

CREATE PROCEDURE @extschema@.sync_unshare(tbl regclass, owner name) LANGUAGE plpgsql AS $$
BEGIN
    CALL syncfeed.begin_work(tbl);
    CALL syncfeed.apply_options(tbl, syncfeed.unsharing_options(tbl, owner), NULL);
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_unshare IS 'removes an owner column that sync_share added, and its index';
