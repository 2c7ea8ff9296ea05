-- The functions that applications call.
--
-- Each takes its user, and its peer, as text, uuid or bigint. The text form has the documented
-- argument names. The others use other names, so that PostgREST finds exactly one signature.

DO $$
DECLARE
    definition record;
    signature text;
BEGIN
    FOR definition IN
        WITH kinds (type, suffix) AS (VALUES ('text', NULL), ('uuid', 'uuid'), ('bigint', 'number')),
        functions (name, symbol, arguments, result, comment) AS (VALUES
            ('sync_changes_since', 'changes_since',
             '<user>, cursor text = NULL, page_size int = 1000, tables regclass[] = NULL, feed text = ''default''',
             'RETURNS TABLE (table_name text, op text, key json, data json, next_cursor text, has_more boolean)',
             'a page of what changed for a user since a cursor, as rows'),
            ('sync_pull', 'pull',
             '<user>, cursor text = NULL, page_size int = 1000, tables regclass[] = NULL, feed text = ''default''',
             'RETURNS json',
             'a page of what changed for a user since a cursor, as one JSON document'),
            ('sync_fetch', 'fetch',
             '<user>, request json = ''{}'', feed text = ''default''',
             'RETURNS json',
             'the page that a JSON request asks for, as the document of sync_pull'),
            ('sync_groups', 'groups',
             '<user>, feed text = ''default''',
             'RETURNS TABLE (groups text, group_id text)',
             'the groups whose rows reach a user, with the function that gives each'),
            ('sync_cursor_from_time', 'cursor_from_time',
             '<user>, since timestamptz, tables regclass[] = NULL, feed text = ''default'', margin interval = ''5 minutes''',
             'RETURNS text',
             'a cursor for a client that has synced by timestamp up to a time'),
            ('sync_push', 'push',
             '<user>, changes json, feed text = ''default''',
             'RETURNS TABLE (table_name text, key json, outcome text, data json)',
             'writes a device''s changes, and answers each with the row that won'),
            ('mark_peer_read', 'mark_peer_read',
             '<user>, <peer>, row_id bigint, tbl regclass = NULL, OUT advanced boolean, OUT peer text, OUT last_read_row_id bigint',
             '',
             'advances a user''s read watermark for a peer, and never lowers it'),
            ('mark_peer_unread', 'mark_peer_unread',
             '<user>, <peer>, tbl regclass = NULL',
             'RETURNS boolean',
             'sets a peer''s unread flag, and leaves the watermark'),
            ('sync_rewind_read', 'rewind_read',
             '<user>, <peer>, row_id bigint, tbl regclass = NULL',
             'RETURNS bigint',
             'lowers a watermark that was set too high, and returns the value that it had'),
            ('sync_unread_counts', 'unread_counts',
             '<user>, tbl regclass = NULL',
             'RETURNS TABLE (peer text, last_read_row_id bigint, unread bigint)',
             'for each of a user''s peers, how many messages lie above the watermark'))
        SELECT DISTINCT name, symbol, result, comment,
               replace(replace(arguments, '<user>', format('user_%s %s', coalesce(users.suffix, 'id'), users.type)),
                       '<peer>', format('peer%s %s', '_' || peers.suffix, peers.type)) AS arguments
        FROM functions, kinds AS users, kinds AS peers
    LOOP
        signature := format('%s.%I(%s)', $schema$@extschema@$schema$, definition.name, definition.arguments);
        EXECUTE format('CREATE FUNCTION %s %s LANGUAGE c AS %L, %L',
                       signature, definition.result, 'MODULE_PATHNAME', 'syncfeed_' || definition.symbol);
        EXECUTE format('COMMENT ON FUNCTION %s IS %L', regexp_replace(signature, ' = [^,)]+', '', 'g'), definition.comment);
    END LOOP;
END $$;

CREATE FUNCTION @extschema@.sync_describe_cursor(cursor text) RETURNS json
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_describe_cursor';
COMMENT ON FUNCTION @extschema@.sync_describe_cursor IS 'what a cursor holds, and whether this database honours it';

-- For sync_cursor_from_time: the moment that lies a margin before another, as the library counts time.
CREATE FUNCTION syncfeed.microseconds_before(moment timestamptz, margin interval) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT (extract(epoch FROM moment - margin) * 1000000 - 946684800000000)::bigint WHERE isfinite(moment)
$$;
