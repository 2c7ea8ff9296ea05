-- Building and dropping the indexes that we need.

-- <table>_<suffix>, cut to fit, with a number if that is taken.
CREATE FUNCTION syncfeed.free_index_name(tbl regclass, suffix text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT candidate
    FROM pg_class AS owning, generate_series(0, 99) AS number,
         LATERAL (SELECT concat(left(relname, kept), '_', suffix, nullif(number, 0)) AS candidate
                  FROM generate_series(63, 1, -1) AS kept
                  WHERE octet_length(concat(left(relname, kept), '_', suffix, nullif(number, 0))) <= 63 LIMIT 1) AS fitting
    WHERE owning.oid = tbl
      AND NOT EXISTS (SELECT FROM pg_class WHERE relname = candidate::name AND relnamespace = owning.relnamespace)
    ORDER BY number LIMIT 1
$$;

-- Those with our name and our shape. The name alone will not do: Postgres calls an index on last_sync
-- books_last_sync_idx. One that was adopted under another name is the user's.
CREATE FUNCTION syncfeed.our_indexes(tbl regclass, suffix text) RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT indexrelid::regclass
        FROM syncfeed.members(tbl) AS member JOIN pg_index ON indrelid = member.oid
        JOIN pg_class AS index ON index.oid = indexrelid,
        LATERAL (SELECT array_agg(attname::text ORDER BY place) AS columns
                 FROM unnest(indkey) WITH ORDINALITY AS key (number, place)
                 JOIN pg_attribute ON attrelid = indrelid AND attnum = number) AS indexed
        WHERE index.relname ~ format('_%s\d*$', suffix) AND NOT index.relispartition
          AND NOT indisunique AND NOT indisexclusion AND indexprs IS NULL AND indpred IS NULL
          AND strpos(index.relname, format('_%s_idx', array_to_string(columns, '_'))) = 0
          AND CASE suffix WHEN 'sync_idx' THEN 'sync_version' = ANY (columns[:2])
                          WHEN 'sync_time_idx' THEN syncfeed.config(tbl) #>> '{time,stamp}' = columns[indnatts]
                          WHEN 'sync_parent_idx' THEN indnatts = 1
                          ELSE indnatts IN (2, 3) END)
$$;

-- What an interrupted build left behind.
CREATE FUNCTION syncfeed.invalid_indexes(tbl regclass, suffix text) RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(indexrelid::regclass) FROM pg_index
    WHERE indexrelid = ANY (syncfeed.our_indexes(tbl, suffix)) AND NOT indisvalid
$$;

CREATE FUNCTION syncfeed.drop_indexes(indexes regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(indexes) > 0 THEN
        PERFORM syncfeed.run_ddl('DROP INDEX ' || array_to_string(indexes, ', '));
    END IF;
END $$;

CREATE FUNCTION syncfeed.create_index(tbl regclass, columns text[], suffix text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF syncfeed.find_index(tbl, columns) IS NULL THEN
        PERFORM syncfeed.run_ddl(format('CREATE INDEX %I ON %s (%s)', syncfeed.free_index_name(tbl, suffix), tbl,
                                        (SELECT string_agg(quote_ident(name), ', ') FROM unnest(columns) AS name)));
    END IF;
END $$;

-- A partitioned table's index takes over only those of its partitions that match it exactly.
CREATE FUNCTION syncfeed.unindexed_leaves(tbl regclass, columns text[]) RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT leaf FROM unnest(syncfeed.leaves(tbl)) AS leaf, syncfeed.find_index(leaf, columns) AS found
                 WHERE NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = found
                                   AND (leaf = tbl OR indnatts = cardinality(columns) AND NOT indisunique)))
$$;

-- Called once a second while a worker builds an index. The shares of the phases are rough.
CREATE FUNCTION syncfeed.report_index_progress(tbl oid, worker int) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.announce(tbl, phase, true, (part * syncfeed.estimated_rows(relid))::bigint,
                             CASE WHEN phase LIKE 'building index%scanning table' THEN 0.4 * part
                                  WHEN phase LIKE 'building index%' THEN 0.4 + 0.3 * part
                                  WHEN phase = 'index validation: scanning table' THEN 0.8 + 0.2 * part
                                  WHEN phase LIKE 'index validation%' THEN 0.75 END,
                             backend_start)
    FROM pg_stat_progress_create_index JOIN pg_stat_activity USING (pid),
         coalesce(tuples_done::float8 / nullif(tuples_total, 0), blocks_done::float8 / nullif(blocks_total, 0)) AS part
    WHERE pid = worker AND phase IS NOT NULL
$$;

CREATE PROCEDURE syncfeed.drop_invalid_indexes(tbl regclass, suffix text) LANGUAGE plpgsql AS $$
BEGIN
    IF syncfeed.invalid_indexes(tbl, suffix) IS NOT NULL THEN
        CALL syncfeed.lock(tbl);
        PERFORM syncfeed.drop_indexes(syncfeed.invalid_indexes(tbl, suffix));
        CALL syncfeed.commit_if_online();
    END IF;
END $$;

-- Makes sure that an index leads with these columns. Online, each partition's is built concurrently,
-- and the parent's then only attaches them.
CREATE PROCEDURE syncfeed.ensure_index(tbl regclass, columns text[], suffix text) LANGUAGE plpgsql AS $$
DECLARE
    leaf pg_catalog.regclass;
BEGIN
    CALL syncfeed.drop_invalid_indexes(tbl, suffix);
    IF syncfeed.find_index(tbl, columns) IS NULL AND syncfeed.can_commit() THEN
        FOREACH leaf IN ARRAY syncfeed.unindexed_leaves(tbl, columns) LOOP
            PERFORM syncfeed.announce(tbl, 'building index', syncfeed.is_large(leaf), 0);
            CALL syncfeed.build_index(tbl, leaf, syncfeed.free_index_name(leaf, suffix), columns);
        END LOOP;
    END IF;
    IF syncfeed.find_index(tbl, columns) IS NULL THEN
        PERFORM syncfeed.warn_if_blocking(tbl, syncfeed.can_commit(), 'its index is built');
        CALL syncfeed.lock(tbl, 'SHARE');
        PERFORM syncfeed.create_index(tbl, columns, suffix);
        CALL syncfeed.commit_if_online();
    END IF;
END $$;
