\echo Use "ALTER EXTENSION pg_syncfeed UPDATE" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

-- A connection keeps the library that it first loaded, and 0.1.0's lacks this function.
DO $$
BEGIN
    CREATE FUNCTION syncfeed.prune_blocks(first_block bigint, end_block bigint, cutoff timestamptz) RETURNS void
        LANGUAGE c AS 'MODULE_PATHNAME', 'syncfeed_prune_blocks';
EXCEPTION WHEN undefined_function THEN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'this connection has the library of pg_syncfeed 0.1.0 loaded',
        HINT = 'Connect again, and run ALTER EXTENSION pg_syncfeed UPDATE there.';
END $$;

CREATE OR REPLACE FUNCTION syncfeed.prune_batch(first_block bigint, cutoff timestamptz) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    end_block bigint := first_block + 256;
BEGIN
    PERFORM syncfeed.prune_blocks(first_block, end_block, cutoff);
    IF end_block * current_setting('block_size')::int < pg_relation_size('syncfeed.history') THEN
        RETURN end_block;
    END IF;
    DELETE FROM syncfeed.tracked WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid);
    UPDATE syncfeed.instance SET pruned_at = now();
    RETURN NULL;
END $$;

-- After one eighth: the same blocks come again. With nothing to fill, the next batch takes the rest.
CREATE FUNCTION syncfeed.stay_in_stretch(INOUT state syncfeed.backfill_state, filled bigint, reached bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    state.stretch_end := coalesce(state.stretch_end, greatest(reached, state.next_block + 1));
    IF filled = 0 THEN
        state.eighths := 7;
    END IF;
END $$;

CREATE FUNCTION syncfeed.leave_stretch(
    INOUT state syncfeed.backfill_state, reached bigint, block_count bigint, first_skipped bigint, last_skipped bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    state.eighths := 0;
    state.stretch_end := NULL;
    state.blocks_done := state.blocks_done + greatest(reached - state.next_block, 0);
    state.next_block := reached;
    state.end_block := least(state.end_block, block_count);
    state.first_skipped := least(state.first_skipped, first_skipped);
    state.last_skipped := greatest(state.last_skipped, last_skipped);
END $$;

-- With no end, the sweep takes all the blocks that the leaf has.
CREATE FUNCTION syncfeed.start_sweep(INOUT state syncfeed.backfill_state, first_block bigint, end_block bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    state.next_block := first_block;
    state.end_block := end_block;
    state.first_skipped := NULL;
    state.last_skipped := NULL;
END $$;

-- A leaf is done after a sweep that met no locked row.
CREATE FUNCTION syncfeed.end_sweep(INOUT state syncfeed.backfill_state)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF state.first_skipped IS NOT NULL THEN
        state := syncfeed.start_sweep(state, state.first_skipped, state.last_skipped + 1);
        state.pause := 0.2;
    ELSE
        state := syncfeed.start_sweep(state, 0, NULL);
        state.leaves := nullif(state.leaves[2:], '{}');
        state.file := NULL;
    END IF;
END $$;

-- Once a second, and at the end of a large table.
CREATE FUNCTION syncfeed.announce_backfill(tbl regclass, INOUT state syncfeed.backfill_state)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    phase text := CASE WHEN state.pause > 0 THEN 'waiting for locked rows' ELSE 'backfilling' END;
    done float8 := least(1, state.blocks_done::float8 / nullif(state.blocks_total, 0));
BEGIN
    IF clock_timestamp() > state.announced + interval '1 s' OR state.leaves IS NULL AND syncfeed.is_large(tbl) THEN
        state.announced := clock_timestamp();
        PERFORM syncfeed.announce(tbl, phase, true, state.rows_done, done, state.started);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION syncfeed.begin_backfill(tbl regclass) RETURNS syncfeed.backfill_state
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state syncfeed.backfill_state;
BEGIN
    state.leaves := nullif(syncfeed.leaves(tbl), '{}');
    state.blocks_total := sum(pg_relation_size(leaf)) / current_setting('block_size')::int FROM unnest(state.leaves) AS leaf;
    state.eighths := 0;
    state.pause := 0;
    state.rows_done := 0;
    state.blocks_done := 0;
    state.started := clock_timestamp();
    state.announced := state.started;
    PERFORM syncfeed.announce(tbl, 'backfilling', syncfeed.is_large(tbl), 0);
    RETURN syncfeed.start_sweep(state, 0, NULL);
END $$;

CREATE OR REPLACE FUNCTION syncfeed.backfill_batch(tbl regclass, sources text[], batch_size int, online boolean, INOUT state syncfeed.backfill_state)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch record;
    was_rewritten boolean;
BEGIN
    state.pause := 0;
    state.eighths := CASE WHEN online THEN state.eighths + 1 ELSE 8 END;
    SELECT * INTO batch FROM syncfeed.backfill(
        state.leaves[1], sources, state.next_block, coalesce(state.stretch_end, state.end_block), batch_size, state.eighths);
    state.rows_done := state.rows_done + batch.filled;
    IF state.eighths < 8 THEN
        state := syncfeed.stay_in_stretch(state, batch.filled, batch.next_block);
        RETURN;
    END IF;

    state := syncfeed.leave_stretch(state, batch.next_block, batch.block_count, batch.first_skipped, batch.last_skipped);
    was_rewritten := batch.file <> state.file;
    state.file := batch.file;
    IF was_rewritten THEN
        state := syncfeed.start_sweep(state, 0, NULL);
    ELSIF state.next_block >= state.end_block THEN
        state := syncfeed.end_sweep(state);
    END IF;
    state := syncfeed.announce_backfill(tbl, state);
END $$;

-- Default privileges may have withheld the new functions.
GRANT EXECUTE ON FUNCTION syncfeed.prune_blocks, syncfeed.stay_in_stretch, syncfeed.leave_stretch, syncfeed.start_sweep,
    syncfeed.end_sweep, syncfeed.announce_backfill TO PUBLIC;
