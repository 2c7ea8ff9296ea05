-- What the extension's owner runs.

CREATE FUNCTION syncfeed.require_extension_owner() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_has_role(extowner, 'USAGE') FROM pg_extension WHERE extname = 'pg_syncfeed' THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'must be owner of extension pg_syncfeed', HINT = 'Run this as the role that created the extension.';
    END IF;
END $$;

CREATE FUNCTION syncfeed.store_identity(fn jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    LOCK TABLE syncfeed.identity IN SHARE ROW EXCLUSIVE MODE;
    DELETE FROM syncfeed.identity;
    INSERT INTO syncfeed.identity VALUES (fn ->> 'schema', fn ->> 'name');
$$;

CREATE PROCEDURE @extschema@.sync_set_identity(fn text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM syncfeed.require_extension_owner(), syncfeed.require_arguments(pg_catalog.jsonb_build_object('fn', fn));
    PERFORM syncfeed.store_identity(syncfeed.require_function(fn, ''));
END $$;
COMMENT ON PROCEDURE @extschema@.sync_set_identity IS 'names the function that returns the current user''s id';

CREATE FUNCTION syncfeed.prune_cutoff(older_than interval) RETURNS timestamptz
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.require_extension_owner(), syncfeed.require_arguments(jsonb_build_object('older_than', older_than));
    SELECT syncfeed.refuse('older_than must not be negative', 'Pass the longest time that a device may stay away.')
    WHERE older_than < interval '0';
    SELECT clock_timestamp() - least(older_than, interval '1000 years');
$$;

-- Prunes a stretch of the history's blocks, and returns the next block; NULL at the end.
CREATE FUNCTION syncfeed.prune_batch(first_block bigint, cutoff timestamptz) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    end_block bigint := first_block + 256;
BEGIN
    PERFORM syncfeed.prune_blocks(first_block, end_block, cutoff);
    IF end_block * current_setting('block_size')::int < pg_relation_size('syncfeed.history') THEN
        RETURN end_block;
    END IF;
    DELETE FROM syncfeed.tracked WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid);
    DELETE FROM syncfeed.former_names WHERE syncfeed.table_oid(schema_name, table_name) IS NULL;
    UPDATE syncfeed.instance SET pruned_at = now();
    RETURN NULL;
END $$;

CREATE PROCEDURE @extschema@.sync_prune(older_than interval = '30 days') LANGUAGE plpgsql AS $$
DECLARE
    cutoff pg_catalog.timestamptz := syncfeed.prune_cutoff(older_than);
    next_block bigint := 0;
BEGIN
    CALL syncfeed.begin_work('syncfeed.history');
    WHILE next_block IS NOT NULL LOOP
        -- Two batches at once could each move the same mark. Writers and readers do not wait for this mode.
        LOCK TABLE syncfeed.history IN SHARE UPDATE EXCLUSIVE MODE;
        next_block := syncfeed.prune_batch(next_block, cutoff);
        CALL syncfeed.commit_if_online();
    END LOOP;
    PERFORM syncfeed.prune_devices(cutoff);
    CALL syncfeed.end_work('syncfeed.history');
END $$;
COMMENT ON PROCEDURE @extschema@.sync_prune IS 'removes old tombstones, in batches, and old records of pushes';

CREATE PROCEDURE @extschema@.sync_forget_user(user_id text, feed text = 'default') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM syncfeed.require_extension_owner();
    -- Pruning deletes the same rows, in another order.
    LOCK TABLE syncfeed.history IN SHARE UPDATE EXCLUSIVE MODE;
    PERFORM syncfeed.forget_user(user_id, feed);
END $$;
CREATE PROCEDURE @extschema@.sync_forget_user(user_uuid uuid, feed text = 'default') LANGUAGE sql AS $$
    CALL @extschema@.sync_forget_user(user_uuid::pg_catalog.text, feed)
$$;
CREATE PROCEDURE @extschema@.sync_forget_user(user_number bigint, feed text = 'default') LANGUAGE sql AS $$
    CALL @extschema@.sync_forget_user(user_number::pg_catalog.text, feed)
$$;
COMMENT ON PROCEDURE @extschema@.sync_forget_user(text, text) IS 'removes what the extension keeps about a user';
COMMENT ON PROCEDURE @extschema@.sync_forget_user(uuid, text) IS 'removes what the extension keeps about a user';
COMMENT ON PROCEDURE @extschema@.sync_forget_user(bigint, text) IS 'removes what the extension keeps about a user';

-- Emptying the history loses deletes that devices have yet to get.
CREATE FUNCTION syncfeed.history_emptied() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE syncfeed.instance SET id = DEFAULT;
    RETURN NULL;
END $$;
CREATE TRIGGER history_emptied AFTER TRUNCATE ON syncfeed.history EXECUTE FUNCTION syncfeed.history_emptied();
ALTER TABLE syncfeed.history ENABLE ALWAYS TRIGGER history_emptied;

CREATE FUNCTION @extschema@.sync_resync(tbl regclass = NULL, user_id text = NULL) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_resync';
CREATE FUNCTION @extschema@.sync_resync(tbl regclass, user_uuid uuid) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_resync';
CREATE FUNCTION @extschema@.sync_resync(tbl regclass, user_number bigint) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_resync';
COMMENT ON FUNCTION @extschema@.sync_resync(regclass, text) IS 'makes devices download one table, or all, again';
COMMENT ON FUNCTION @extschema@.sync_resync(regclass, uuid) IS 'makes devices download one table, or all, again';
COMMENT ON FUNCTION @extschema@.sync_resync(regclass, bigint) IS 'makes devices download one table, or all, again';
