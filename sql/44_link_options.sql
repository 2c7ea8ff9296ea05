-- Checks the arguments parent, parent_table and parent_owner, and turns them into a link.

-- The table and the column that a column refers to. `named` is parent_table, if that was given.
CREATE FUNCTION syncfeed.require_referenced(tbl regclass, reference text, named regclass, OUT parent regclass, OUT key text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parents oid[];
BEGIN
    SELECT array_agg(DISTINCT confrelid), min(referenced.attname) INTO parents, key
    FROM pg_constraint JOIN pg_attribute AS own ON own.attrelid = tbl AND own.attname = reference
    JOIN pg_attribute AS referenced ON referenced.attrelid = confrelid AND referenced.attnum = confkey[array_position(conkey, own.attnum)]
    WHERE conrelid = tbl AND contype = 'f' AND conparentid = 0 AND confrelid = coalesce(named, confrelid);
    parent := coalesce(named, parents[1]);
    IF parent IS NULL OR cardinality(parents) > 1 THEN
        RAISE invalid_foreign_key USING
            MESSAGE = format('column "%s" of table "%s" has %s', reference, syncfeed.label(tbl),
                             CASE WHEN parent IS NULL THEN 'no foreign key' ELSE 'foreign keys to several tables' END),
            HINT = 'Say which table it refers to, with parent_table => ''name''.';
    ELSIF parent = tbl THEN
        RAISE invalid_recursion USING
            MESSAGE = format('table "%s" would be its own parent', syncfeed.label(tbl)),
            HINT = 'Name a column that refers to another table, such as the one that the whole tree belongs to.';
    END IF;
END $$;

-- The parent's key, for a column that has no foreign key to say.
CREATE FUNCTION syncfeed.require_single_key(parent regclass, tracking jsonb) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF jsonb_array_length(tracking -> 'key') > 1 THEN
        RAISE invalid_foreign_key USING
            MESSAGE = format('table "%s" has a key of several columns, so one column cannot refer to it', syncfeed.label(parent)),
            HINT = 'Give it a unique column, and a foreign key that refers to that.';
    END IF;
    RETURN tracking #>> '{key,0}';
END $$;

-- The parent's owner column that is copied: the one that was typed, the copy's namesake, or the first.
CREATE FUNCTION syncfeed.require_inherited(parent regclass, tracking jsonb, typed name, copy text, groups text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named text := syncfeed.require_column(parent, typed);
    chosen record;
BEGIN
    SELECT * INTO chosen FROM syncfeed.owner_columns(tracking) WHERE column_name = coalesce(named, column_name)
    ORDER BY column_name <> coalesce(syncfeed.find_column(parent, copy), ''), place LIMIT 1;
    IF NOT FOUND THEN
        PERFORM syncfeed.refuse(format('table "%s" has no owner column%s', syncfeed.label(parent), ' "' || named || '"'),
                                'A child copies a column that sync_track or sync_share has made an owner of its parent.');
    ELSIF (chosen.groups IS NULL) <> (groups IS NULL) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of the parent "%s" holds %s ids, and this call gives %s', chosen.column_name, syncfeed.label(parent),
                             CASE WHEN groups IS NULL THEN 'group' ELSE 'user' END, CASE WHEN groups IS NULL THEN 'no groups' ELSE 'groups' END),
            HINT = coalesce('Pass groups, such as the parent''s own ' || (chosen.groups ->> 'name') || '.', 'Leave groups out.')
                   || ' To copy another of its owner columns, pass parent_owner.';
    END IF;
    RETURN chosen.column_name;
END $$;

-- A BEFORE trigger reads the one and sets the other. It sees no generated value, and cannot pick a partition.
CREATE FUNCTION syncfeed.require_copyable(tbl regclass, reference text, copy text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse_generated(tbl, ARRAY[reference, copy], true);
    SELECT syncfeed.refuse(format('column "%s" of table "%s" cannot hold a copy of its parent''s owner', copy, syncfeed.label(tbl)),
                           'Pass as owner a column other than parent, and in no partition key. A new name adds the column.')
    WHERE copy IN (reference, '', 'sync_version') OR syncfeed.is_in_partition_key(tbl, copy);
    SELECT syncfeed.refuse('sync_version cannot refer to a parent', 'Name the column that holds the parent''s key.')
    WHERE reference = 'sync_version';
$$;

-- NULL with no parent.
CREATE FUNCTION syncfeed.link_options(tbl regclass, owner name, groups text, parent name, parent_table regclass, parent_owner name)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reference text := syncfeed.require_column(tbl, parent);
    copy text := coalesce(syncfeed.find_column(tbl, owner), syncfeed.unquoted(owner));
    referenced record;
    tracking jsonb;
BEGIN
    IF parent IS NULL THEN
        PERFORM syncfeed.refuse('parent_table and parent_owner have no effect without parent', 'Also pass parent => ''column''.')
        WHERE num_nonnulls(parent_table, parent_owner) > 0;
        RETURN NULL;
    END IF;
    PERFORM syncfeed.refuse('a table that has a parent needs an owner', 'Pass owner => ''name'' for the column that gets the parent''s owner.')
    WHERE owner IS NULL;
    PERFORM syncfeed.require_trackable(tbl), syncfeed.require_copyable(tbl, reference, copy);
    SELECT * INTO referenced FROM syncfeed.require_referenced(tbl, reference, parent_table);
    tracking := syncfeed.require_tracked(referenced.parent) -> 'tracking';
    RETURN jsonb_build_object('owner', copy, 'reference', reference, 'state', 'filling', 'parent', jsonb_build_object(
        'table', syncfeed.table_name(referenced.parent),
        'key', coalesce(referenced.key, syncfeed.require_single_key(referenced.parent, tracking)),
        'owner', syncfeed.require_inherited(referenced.parent, tracking, parent_owner, copy, groups)));
END $$;

-- Leaving out a column's parent would leave its rows with owners that no longer follow.
CREATE FUNCTION syncfeed.require_parent_kept(tbl regclass, column_name text, new_link jsonb, cure text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse(
        format('column "%s" of table "%s" is copied from its parent "%s", and this call gives none',
               column_name, syncfeed.label(tbl), old_link #>> '{parent,table,name}'),
        format('Pass parent again. If the column should no longer be kept, run CALL %s first.', cure))
    FROM syncfeed.link_of(syncfeed.config(tbl), column_name) AS old_link WHERE old_link IS NOT NULL AND new_link IS NULL
$$;
