-- Registering read watermarks and unread counts.

-- A section of a table's configuration; NULL if it has none.
CREATE FUNCTION syncfeed.section(tbl regclass, name text) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT nullif(syncfeed.config(tbl) -> name, 'null')
$$;

CREATE FUNCTION syncfeed.section_differs(tbl regclass, name text, wanted jsonb) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT NOT coalesce(syncfeed.section(tbl, name) @> wanted, false)
$$;

CREATE FUNCTION syncfeed.is_in_rule(tbl regclass, column_name text) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM jsonb_array_elements(syncfeed.section(tbl, 'rules')) AS rule
                   WHERE column_name IN (rule ->> 'clock', rule ->> 'or_clock') OR rule -> 'columns' ? column_name)
$$;

-- The name of a column that we write: one that is there and of a fitting type, or else a new one.
CREATE FUNCTION syncfeed.column_to_keep(tbl regclass, typed text, types regtype[]) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracking jsonb := syncfeed.section(tbl, 'tracking');
    found_name text := syncfeed.require_column(tbl, syncfeed.find_column(tbl, typed), types);
BEGIN
    PERFORM syncfeed.refuse_generated(tbl, ARRAY[found_name], true);
    IF tracking -> 'key' ? found_name OR found_name IN (tracking ->> 'soft_delete', 'sync_version')
        OR found_name IN (SELECT column_name FROM syncfeed.owner_columns(tracking)) OR syncfeed.unquoted(typed) = ''
    THEN
        PERFORM syncfeed.refuse(format('column "%s" of table "%s" cannot take this part', typed, syncfeed.label(tbl)),
                                'Name a column other than the key, the owner, the soft-delete column and sync_version.');
    END IF;
    RETURN coalesce(found_name, syncfeed.unquoted(typed));
END $$;

CREATE FUNCTION syncfeed.add_missing_column(tbl regclass, column_name text, definition text) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF syncfeed.column_type(tbl, column_name) IS NULL THEN
        PERFORM syncfeed.add_column(tbl, column_name, definition);
    END IF;
END $$;

CREATE FUNCTION syncfeed.require_owned_rows(tbl regclass) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner jsonb := syncfeed.owners(syncfeed.require_tracked(tbl) -> 'tracking') -> 0;
BEGIN
    IF owner IS NULL OR owner -> 'groups' <> 'null' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" goes to %s, and read state belongs to one user', syncfeed.label(tbl),
                             CASE WHEN owner IS NULL THEN 'everyone' ELSE 'groups' END),
            HINT = 'Track it with an owner that is a user. Where messages go to groups, name the column of groups as their peer.';
    END IF;
    RETURN owner ->> 'column';
END $$;

CREATE FUNCTION syncfeed.reads_options(tbl regclass, peer name, watermark name, normalizer jsonb, unread_flag name, notify boolean)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner text;
    options jsonb;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('peer', peer, 'watermark', watermark, 'notify', notify));
    owner := syncfeed.require_owned_rows(tbl);
    options := jsonb_build_object(
        'peer', syncfeed.require_column(tbl, peer),
        'watermark', syncfeed.column_to_keep(tbl, watermark, '{bigint,integer,smallint}'),
        'unread_flag', syncfeed.column_to_keep(tbl, unread_flag, '{boolean}'),
        'normalizer', normalizer, 'notify', notify);
    PERFORM syncfeed.require_ordered(tbl, options ->> 'peer'), syncfeed.refuse_generated(tbl, ARRAY[options ->> 'peer'], false);
    IF options ->> 'watermark' IN (options ->> 'peer', options ->> 'unread_flag') OR syncfeed.is_in_rule(tbl, options ->> 'watermark') THEN
        PERFORM syncfeed.refuse('the watermark needs a column of its own', 'Name a column other than peer and unread_flag, and in no merge rule.');
    END IF;
    IF NOT EXISTS (SELECT FROM pg_index WHERE indrelid = tbl AND indisunique AND indkey[:indnkeyatts - 1] <@ ARRAY(
        SELECT attnum FROM pg_attribute WHERE attrelid = tbl AND attname IN (owner, options ->> 'peer')))
    THEN
        RAISE WARNING USING
            MESSAGE = format('nothing keeps table "%s" to one row for each owner and peer', syncfeed.label(tbl)),
            HINT = format('Add a unique index on (%I, %I), which also makes marking quick.', owner, options ->> 'peer');
    END IF;
    RETURN options;
END $$;

CREATE FUNCTION syncfeed.start_reads(tbl regclass, options jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.add_missing_column(tbl, options ->> 'watermark', 'bigint NOT NULL DEFAULT 0');
    SELECT syncfeed.add_missing_column(tbl, options ->> 'unread_flag', 'boolean NOT NULL DEFAULT false');
    SELECT syncfeed.save(tbl, jsonb_build_object('reads', options));
$$;

CREATE PROCEDURE @extschema@.sync_track_reads(
    tbl regclass, peer name, watermark name = 'last_read_row_id', normalizer text = NULL,
    unread_flag name = NULL, notify boolean = true)
LANGUAGE plpgsql AS $$
DECLARE
    options pg_catalog.jsonb;
BEGIN
    CALL syncfeed.begin_work(tbl);
    options := syncfeed.reads_options(tbl, peer, watermark, syncfeed.require_function(normalizer, 'pg_catalog.text'), unread_flag, notify);
    IF syncfeed.section_differs(tbl, 'reads', options) THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.start_reads(tbl, options);
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_track_reads IS 'keeps a read watermark in a table with one row for each owner and peer';

CREATE PROCEDURE @extschema@.sync_untrack_reads(tbl regclass) LANGUAGE plpgsql AS $$
BEGIN
    CALL syncfeed.begin_work(tbl);
    CALL syncfeed.stop_counting_unread(tbl);
    IF syncfeed.section(tbl, 'reads') IS NOT NULL THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.save(tbl, '{"reads": null}');
    END IF;
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_untrack_reads IS 'stops keeping a table''s read watermark, and leaves its column';

-- The owner column that says which messages are a user's: the peer if it names a group, or else the
-- first that holds a user id and is not the peer. Unread::owner_in makes the same choice in the library.
CREATE FUNCTION syncfeed.owner_of_messages(messages regclass, peer text) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT owner FROM syncfeed.owner_columns(syncfeed.require_tracked(messages) -> 'tracking')
                     WHERE groups IS NULL OR column_name = peer ORDER BY groups IS NULL, column_name = peer, place LIMIT 1),
                    to_jsonb(syncfeed.require_owned_rows(messages)))
$$;

CREATE FUNCTION syncfeed.unread_options(tbl regclass, messages regclass, peer name, id name, inbound name, clamp boolean, sender name)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reads jsonb := syncfeed.section(tbl, 'reads');
    options jsonb;
    user_kind text;
BEGIN
    PERFORM syncfeed.require_arguments(jsonb_build_object('messages', messages, 'peer', peer, 'id', id, 'clamp', clamp));
    IF reads IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" keeps no read watermark', syncfeed.label(tbl)),
            HINT = 'Run CALL sync_track_reads() on it first.';
    END IF;
    options := jsonb_build_object(
        'messages', syncfeed.table_name(messages),
        'peer', syncfeed.require_column(messages, peer),
        'id', syncfeed.require_column(messages, id, '{bigint,integer,smallint}'),
        'inbound', syncfeed.require_column(messages, inbound, '{boolean}'),
        'clamp', clamp) || jsonb_strip_nulls(jsonb_build_object('sender', syncfeed.require_column(messages, sender)));
    user_kind := syncfeed.id_kind(tbl, syncfeed.require_owned_rows(tbl));
    IF syncfeed.user_kind(messages, syncfeed.owner_of_messages(messages, options ->> 'peer')) <> user_kind
        OR coalesce(syncfeed.id_kind(messages, options ->> 'peer'), syncfeed.column_type(messages, options ->> 'peer')::text)
            <> coalesce(syncfeed.id_kind(tbl, reads ->> 'peer'), syncfeed.column_type(tbl, reads ->> 'peer')::text)
    THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('tables "%s" and "%s" have owners or peers of different kinds', syncfeed.label(tbl), syncfeed.label(messages)),
            HINT = 'Name the column of messages that holds the same values as the watermark table''s peer.';
    ELSIF sender IS NOT NULL AND syncfeed.id_kind(messages, options ->> 'sender') IS DISTINCT FROM user_kind THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of table "%s" cannot hold a user id', options ->> 'sender', syncfeed.label(messages)),
            HINT = format('Name the column that says who wrote a message. User ids are %s here.', user_kind);
    END IF;
    PERFORM syncfeed.refuse_generated(messages, ARRAY[options ->> 'peer', options ->> 'id', options ->> 'inbound', options ->> 'sender'], false);
    RETURN options;
END $$;

CREATE FUNCTION syncfeed.unread_index_columns(messages regclass, options jsonb) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_remove(ARRAY[CASE WHEN owner -> 'groups' = 'null' THEN owner ->> 'column' END, options ->> 'peer', options ->> 'id'], NULL)
    FROM syncfeed.owner_of_messages(messages, options ->> 'peer') AS owner
$$;

CREATE PROCEDURE @extschema@.sync_track_unread(
    tbl regclass, messages regclass, peer name, id name = 'id', inbound name = NULL, clamp boolean = false, sender name = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    options pg_catalog.jsonb := syncfeed.unread_options(tbl, messages, peer, id, inbound, clamp, sender);
BEGIN
    CALL syncfeed.begin_work(messages);
    CALL syncfeed.ensure_index(messages, syncfeed.unread_index_columns(messages, options), 'sync_unread_idx');
    CALL syncfeed.end_work(messages);
    CALL syncfeed.begin_work(tbl);
    options := syncfeed.unread_options(tbl, messages, peer, id, inbound, clamp, sender);
    PERFORM syncfeed.save(tbl, pg_catalog.jsonb_build_object('unread', options));
    CALL syncfeed.end_work(tbl);
END $$;
COMMENT ON PROCEDURE @extschema@.sync_track_unread IS 'names the messages that a table''s read watermarks count';

-- The messages table of a watermark table, if the caller may drop an index that we made on it and
-- that no other watermark table counts with.
CREATE FUNCTION syncfeed.messages_to_unindex(tbl regclass, caller name) RETURNS regclass
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT messages.relid
    FROM syncfeed.tracked AS messages JOIN pg_class ON pg_class.oid = messages.relid
    JOIN syncfeed.tracked AS threads
        ON threads.config #> '{unread,messages}' = jsonb_build_object('schema', messages.schema_name, 'name', messages.table_name)
    WHERE pg_has_role(caller, relowner, 'USAGE') AND syncfeed.our_indexes(messages.relid, 'sync_unread_idx') <> '{}'
    GROUP BY messages.relid HAVING array_agg(threads.relid) = ARRAY[tbl::oid]
$$;

CREATE PROCEDURE syncfeed.stop_counting_unread(tbl regclass) LANGUAGE plpgsql AS $$
DECLARE
    messages pg_catalog.regclass := syncfeed.messages_to_unindex(tbl, current_user);
BEGIN
    IF messages IS NOT NULL THEN
        CALL syncfeed.lock(messages);
        PERFORM syncfeed.drop_indexes(syncfeed.our_indexes(messages, 'sync_unread_idx'));
    END IF;
    IF syncfeed.section(tbl, 'unread') IS NOT NULL THEN
        PERFORM syncfeed.save(tbl, '{"unread": null}');
    END IF;
END $$;
