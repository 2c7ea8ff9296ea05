-- sync_allow_push, and the records that make a push happen only once.

-- In the order insert, update, delete.
CREATE FUNCTION syncfeed.require_ops(typed text[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known text[] := '{insert,update,delete}';
    given text[] := ARRAY(SELECT coalesce(lower(trim(op)), 'NULL') FROM unnest(typed) AS op);
BEGIN
    PERFORM syncfeed.refuse(format('"%s" cannot be one of ops', left(op, 200)),
                            'List any of insert, update and delete. An upsert is an insert or an update, whichever it comes to.')
    FROM unnest(given) AS op WHERE op <> ALL (known);
    RETURN ARRAY(SELECT op FROM unnest(known) AS op WHERE op = ANY (given));
END $$;

-- NULL for NULL.
CREATE FUNCTION syncfeed.require_author(tbl regclass, typed name, user_kind text) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    config jsonb := syncfeed.config(tbl);
    author text := syncfeed.require_column(tbl, typed);
BEGIN
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[author], true);
    IF syncfeed.id_kind(tbl, author) IS DISTINCT FROM user_kind THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of table "%s" is of type %s, and cannot be the author', author, syncfeed.label(tbl), syncfeed.column_type(tbl, author)),
            HINT = format('Name a column that holds this feed''s user ids, which are of the kind %s.', user_kind);
    ELSIF author = 'sync_version' OR syncfeed.link_of(config, author) IS NOT NULL THEN
        PERFORM syncfeed.refuse(format('column "%s" of table "%s" is written by pg_syncfeed, and cannot be the author', author, syncfeed.label(tbl)),
                                'Name an ordinary column.');
    END IF;
    RETURN author;
END $$;

CREATE FUNCTION syncfeed.push_rule(tbl regclass, ops text[], columns name[], author name, groups text, overloads oid[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.require_tracked(tbl) -> 'tracking';
    user_kind text := syncfeed.user_kind(tbl, syncfeed.owners(tracking) -> 0);
    grouped text := column_name FROM syncfeed.owner_columns(tracking) AS owners WHERE owners.groups IS NOT NULL ORDER BY place LIMIT 1;
    fn jsonb;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('ops', ops));
    IF syncfeed.first_owner(tracking) IS NULL THEN
        PERFORM syncfeed.refuse(format('table "%s" goes to everyone, and takes no pushes', syncfeed.label(tbl)),
                                'Write it with SQL on the server, or track it with an owner.');
    ELSIF groups IS NOT NULL AND grouped IS NULL THEN
        PERFORM syncfeed.refuse(format('table "%s" has no owner column with groups', syncfeed.label(tbl)), 'Leave groups out.');
    ELSIF groups IS NOT NULL THEN
        fn := syncfeed.require_groups(tbl, grouped, groups, overloads, user_kind);
    END IF;
    IF syncfeed.user_kind(tbl, jsonb_build_object('groups', fn)) <> user_kind THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('function %s takes another kind of user id than table "%s" has', groups, syncfeed.label(tbl)),
            HINT = format('Name a function whose argument is of the kind %s.', user_kind);
    END IF;
    RETURN jsonb_build_object(
        'ops', syncfeed.require_ops(ops), 'columns', syncfeed.in_column_order(tbl, syncfeed.require_columns(tbl, columns)),
        'author', syncfeed.require_author(tbl, author, user_kind), 'groups', fn);
END $$;

CREATE FUNCTION syncfeed.has_push_rule(tbl regclass, wanted jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.section(tbl, 'push') IS NOT DISTINCT FROM wanted
$$;

CREATE PROCEDURE @extschema@.sync_allow_push(
    tbl regclass, ops text[] = '{insert,update,delete}', columns name[] = NULL, author name = NULL, groups text = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    overloads pg_catalog.oid[] := syncfeed.functions_called(groups);
BEGIN
    CALL syncfeed.begin_work(tbl);
    IF NOT syncfeed.has_push_rule(tbl, syncfeed.push_rule(tbl, ops, columns, author, groups, overloads)) THEN
        CALL syncfeed.lock(tbl, 'SHARE ROW EXCLUSIVE');
        PERFORM syncfeed.save(tbl, pg_catalog.jsonb_build_object('push', syncfeed.push_rule(tbl, ops, columns, author, groups, overloads)));
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_allow_push IS 'says what devices may write to a table with sync_push';

-- The library calls this as the extension's owner. A second copy of a device's first push waits here.
-- Nothing is evicted to make room, since a device that lost its record could have a push applied twice.
CREATE FUNCTION syncfeed.add_device(of_feed text, of_user text, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO syncfeed.devices VALUES (of_feed, of_user, name, -1, 0, now()) ON CONFLICT DO NOTHING;
    IF FOUND AND (SELECT count(*) > 1000 FROM syncfeed.devices WHERE feed = of_feed AND user_id = of_user) THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'the user already has 1000 devices on record in this feed',
            HINT = 'Keep one name for each device. CALL sync_prune() removes the records of those that no longer push.';
    END IF;
END $$;

-- A device that is pushing is not old, and is not waited for.
CREATE FUNCTION syncfeed.prune_devices(cutoff timestamptz) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM syncfeed.devices
    WHERE (feed, user_id, device) IN (SELECT feed, user_id, device FROM syncfeed.devices WHERE pushed_at < cutoff FOR UPDATE SKIP LOCKED)
$$;
