-- Only versions below the oldest open transaction go, so one mark for each owner, at the highest
-- version removed, tells exactly which frontiers can have missed one. The newest reset of an owner
-- stays as it is, because a mark would also reset cursors that merely have an older id open.
WITH tracked AS (SELECT relid FROM syncfeed.tracked WHERE relid IS NOT NULL),
removed AS (
    DELETE FROM syncfeed.history AS old
    WHERE ctid >= $1::tid AND ctid < $2::tid AND version < (SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint)
      AND (relid <> ALL (ARRAY(TABLE tracked)) OR written_at < $3 AND (NOT is_reset OR cause <> 'pruned' AND EXISTS (
          SELECT FROM syncfeed.history AS newer
          WHERE (newer.relid, newer.owner_hash, newer.is_reset) = (old.relid, old.owner_hash, true)
            AND newer.version > old.version AND newer.cause <> 'pruned' OFFSET 0)))
    RETURNING relid, owner_hash, version),
highest AS (
    SELECT relid, owner_hash, max(version) AS version,
           (SELECT mark.ctid FROM syncfeed.history AS mark
            WHERE (mark.relid, mark.owner_hash, mark.is_reset, mark.cause) = (removed.relid, removed.owner_hash, true, 'pruned')
            LIMIT 1) AS mark
    FROM removed WHERE relid = ANY (ARRAY(TABLE tracked)) GROUP BY relid, owner_hash),
replaced AS (
    DELETE FROM syncfeed.history WHERE ctid = ANY (ARRAY(SELECT mark FROM highest)) RETURNING relid, owner_hash, version)
INSERT INTO syncfeed.history (relid, owner_hash, version, sequence, written_at, is_reset, cause)
SELECT relid, owner_hash, greatest(highest.version, replaced.version), 0, now(), true, 'pruned'
FROM highest LEFT JOIN replaced USING (relid, owner_hash)
