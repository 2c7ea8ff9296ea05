-- Filling a column of ours in a live table, below all triggers.
--
-- Updating a full block's rows at once moves them all, which doubles the table and writes to every
-- index. So a stretch of blocks is filled an eighth at a time. The first eighth moves out; each later
-- one fits, as a HOT update, in the room that the commit before it left.
--
-- A sweep goes over a range of one leaf's blocks, stretch by stretch. It passes over rows that are
-- locked, and another sweep comes back for those.

-- The backfill computes no generated column, and runs none of the triggers behind foreign keys and
-- deferrable constraints. This describes one of those that reads the column; NULL if none does.
CREATE FUNCTION syncfeed.obstacle_to_backfill(tbl regclass, column_name text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT min(pg_describe_object(classid, objid, objsubid))
    FROM syncfeed.members(tbl) AS member JOIN pg_attribute ON attrelid = member.oid AND attname = column_name
    JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum)
    WHERE CASE classid
        WHEN 'pg_constraint'::regclass THEN (SELECT condeferrable OR contype = 'f' FROM pg_constraint WHERE oid = objid)
        WHEN 'pg_attrdef'::regclass THEN (SELECT adnum <> attnum FROM pg_attrdef WHERE oid = objid)
        WHEN 'pg_class'::regclass THEN (SELECT NOT indimmediate FROM pg_index WHERE indexrelid = objid) END
$$;

CREATE TYPE syncfeed.backfill_state AS (
    leaves regclass[],     -- those still to do; the first is in hand
    file oid,              -- a rewrite moves rows, and starts the leaf over
    next_block bigint,
    end_block bigint,
    eighths int,           -- how much of the stretch in hand is filled
    stretch_end bigint,
    first_skipped bigint,  -- the blocks to come back to
    last_skipped bigint,
    pause float8,          -- seconds to wait before the next batch
    rows_done bigint,
    blocks_done bigint,
    blocks_total bigint,
    started timestamptz,
    announced timestamptz
);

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

CREATE FUNCTION syncfeed.begin_backfill(tbl regclass) RETURNS syncfeed.backfill_state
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

CREATE FUNCTION syncfeed.backfill_batch(
    tbl regclass, sources text[], copied text, batch_size int, online boolean, INOUT state syncfeed.backfill_state)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    end_block bigint := coalesce(state.stretch_end, state.end_block);
    batch record;
    was_rewritten boolean;
BEGIN
    state.pause := 0;
    state.eighths := CASE WHEN online THEN state.eighths + 1 ELSE 8 END;
    IF copied IS NULL THEN
        SELECT * INTO batch FROM syncfeed.backfill(state.leaves[1], sources, state.next_block, end_block, batch_size, state.eighths);
    ELSE
        SELECT * INTO batch FROM syncfeed.fill_owner(state.leaves[1], copied, state.next_block, end_block, batch_size, state.eighths);
    END IF;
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

-- Fills the table's stamp from `sources`, or else the column `copied` from its parent.
CREATE PROCEDURE syncfeed.backfill_all(tbl regclass, sources text[], copied text, batch_size int) LANGUAGE plpgsql AS $$
DECLARE
    state syncfeed.backfill_state;
BEGIN
    IF NOT syncfeed.can_commit() THEN
        -- Polling for locked rows while holding others would be a deadlock that Postgres cannot see.
        PERFORM syncfeed.warn_if_blocking(tbl, false, 'it is backfilled');
        CALL syncfeed.lock(tbl, 'EXCLUSIVE');
    END IF;
    state := syncfeed.begin_backfill(tbl);
    WHILE state.leaves IS NOT NULL LOOP
        CALL syncfeed.commit_if_online();
        PERFORM pg_catalog.pg_sleep(state.pause);
        state := syncfeed.backfill_batch(tbl, sources, copied, batch_size, syncfeed.can_commit(), state);
    END LOOP;
    CALL syncfeed.commit_if_online();
END $$;
