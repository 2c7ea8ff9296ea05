-- All that the procedures ask of the library. src/lib.rs says where each one is.

CREATE FUNCTION syncfeed.stamp() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_stamp';
CREATE FUNCTION syncfeed.after_write() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_after_write';
CREATE FUNCTION syncfeed.truncated() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_truncated';
CREATE FUNCTION syncfeed.config_changed() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_config_changed';
CREATE FUNCTION syncfeed.skip_replicated() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_skip_replicated';
CREATE FUNCTION syncfeed.ddl_starts() RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_ddl_starts';
CREATE FUNCTION syncfeed.ddl_ends() RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_ddl_ends';

CREATE FUNCTION syncfeed.can_commit() RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_can_commit';
CREATE FUNCTION syncfeed.database_id() RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_database_id';
CREATE FUNCTION syncfeed.record_run() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_record_run';
CREATE FUNCTION syncfeed.is_refused(tbl oid) RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_is_refused';
CREATE FUNCTION syncfeed.links_to(tbl oid) RETURNS TABLE (child oid, inherited text) LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_links_to';
CREATE FUNCTION syncfeed.passes_filter(tbl oid, VARIADIC inputs "any") RETURNS boolean
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'syncfeed_passes_filter';

-- Each of these raises unless the caller owns the table.
CREATE FUNCTION syncfeed.config(tbl regclass) RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_config';
CREATE FUNCTION syncfeed.save(tbl regclass, patch jsonb) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_save';
CREATE FUNCTION syncfeed.forget(tbl regclass) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_forget';
CREATE FUNCTION syncfeed.try_claim(tbl regclass, online boolean) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_try_claim';
CREATE FUNCTION syncfeed.find_index(tbl regclass, columns text[]) RETURNS oid
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_find_index';
CREATE FUNCTION syncfeed.report_progress(tbl regclass, progress jsonb) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_report_progress';
CREATE PROCEDURE syncfeed.build_index(tbl regclass, leaf regclass, index_name text, columns text[])
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_build_index';
CREATE FUNCTION syncfeed.backfill(
    leaf regclass, sources text[], first_block bigint, end_block bigint, batch_size int, eighths int,
    OUT filled bigint, OUT next_block bigint, OUT first_skipped bigint, OUT last_skipped bigint,
    OUT block_count bigint, OUT file oid)
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_backfill';
CREATE FUNCTION syncfeed.fill_owner(
    leaf regclass, owner text, first_block bigint, end_block bigint, batch_size int, eighths int,
    OUT filled bigint, OUT next_block bigint, OUT first_skipped bigint, OUT last_skipped bigint,
    OUT block_count bigint, OUT file oid)
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_fill_owner';
CREATE FUNCTION syncfeed.check_link(tbl regclass, link jsonb, is_adopted boolean) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_check_link';
CREATE FUNCTION syncfeed.keys_of_strays(tbl regclass, owner text) RETURNS TABLE (key text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_keys_of_strays';
CREATE FUNCTION syncfeed.mend(tbl regclass, owner text, key text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_mend';
CREATE FUNCTION syncfeed.parse_filter(tbl regclass, filter text) RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_parse_filter';
CREATE FUNCTION syncfeed.try_filter(tbl regclass, filter text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_try_filter';

CREATE FUNCTION syncfeed.release(tbl regclass) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_release';

-- These raise unless the caller owns the extension.
CREATE FUNCTION syncfeed.prune_blocks(first_block bigint, end_block bigint, cutoff timestamptz) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_prune_blocks';
CREATE FUNCTION syncfeed.forget_user(user_id text, feed text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_forget_user';

DO $$
DECLARE
    private text;
BEGIN
    FOREACH private IN ARRAY '{tracked,identity,instance,history,progress,former_names,runs,devices}'::text[] LOOP
        EXECUTE format('CREATE TRIGGER skip_replicated BEFORE INSERT OR UPDATE OR DELETE ON syncfeed.%1$I
                            FOR EACH ROW EXECUTE FUNCTION syncfeed.skip_replicated();
                        ALTER TABLE syncfeed.%1$I ENABLE REPLICA TRIGGER skip_replicated', private);
    END LOOP;
    FOREACH private IN ARRAY '{tracked,identity,instance,former_names}'::text[] LOOP
        EXECUTE format('CREATE TRIGGER config_changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON syncfeed.%1$I
                            EXECUTE FUNCTION syncfeed.config_changed();
                        ALTER TABLE syncfeed.%1$I ENABLE ALWAYS TRIGGER config_changed', private);
    END LOOP;
END $$;
