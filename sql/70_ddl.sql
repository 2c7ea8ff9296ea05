-- What src/admin/follow.rs compares before and after DDL. It runs under a snapshot of the past,
-- so it reads only catalog tables: functions such as format_type would answer for the present.
CREATE FUNCTION syncfeed.shape(tbl oid) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN json_build_object(
        'name', json_build_object('schema', nspname, 'name', relname),
        'columns', ARRAY(
            SELECT json_build_object(
                'number', attnum, 'name', attname, 'type', atttypid::bigint, 'typmod', atttypmod,
                'collation', attcollation::bigint,
                'expression', (SELECT adbin FROM pg_attrdef WHERE attgenerated <> '' AND (adrelid, adnum) = (attrelid, attnum)),
                -- Only the library of release 0.1.0 reads this.
                'has_default', atthasdef OR attidentity <> '' OR typdefault IS NOT NULL OR attname = ANY (ARRAY(
                    SELECT stored.attname FROM pg_attribute AS stored
                    WHERE stored.atthasmissing AND stored.attrelid = ANY (ARRAY(SELECT oid FROM syncfeed.members(tbl))))),
                'parts', CASE WHEN atttypid >= 16384 THEN syncfeed.type_parts(atttypid) ELSE '{}' END)
            FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
            WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        'members', ARRAY(
            SELECT json_build_object(
                'oid', member.oid::bigint, 'file', member.relfilenode::bigint,
                'is_permanent', member.relpersistence = 'p' AND member.relkind IN ('r', 'p'),
                'triggers', (SELECT string_agg(mode, '') FROM syncfeed.trigger_modes(member)))
            FROM syncfeed.members(tbl) AS member ORDER BY member.oid),
        'keys', ARRAY(
            SELECT to_json(indkey[:indnkeyatts - 1]) FROM pg_index
            WHERE indrelid = tbl AND indisunique AND indisvalid AND indpred IS NULL AND indkey[:indnkeyatts - 1] <@ ARRAY(
                SELECT attnum FROM pg_attribute WHERE attrelid = tbl AND syncfeed.is_never_null(pg_attribute))
            ORDER BY indexrelid))
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = tbl;
END $$;

-- The enum labels, the fields of composites and the casts to json, anywhere inside a type.
CREATE FUNCTION syncfeed.type_parts(type oid) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH RECURSIVE types (oid) AS (
            SELECT type
            UNION
            SELECT inner_type FROM types JOIN pg_type USING (oid), LATERAL (
                SELECT typelem UNION ALL SELECT typbasetype
                UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
                UNION ALL SELECT rngsubtype FROM pg_range WHERE types.oid IN (rngtypid, rngmultitypid)) AS inside (inner_type)
            WHERE inner_type >= 16384)
        SELECT coalesce(json_object_agg(id, part), '{}') FROM (
            SELECT 'label ' || pg_enum.oid, enumlabel::text FROM types JOIN pg_enum ON enumtypid = types.oid
            UNION ALL
            SELECT 'fields ' || types.oid, string_agg(format('%I %s', attname, atttypid), ',' ORDER BY attnum)
            FROM types JOIN pg_type USING (oid) JOIN pg_attribute ON attrelid = typrelid AND attnum > 0 GROUP BY types.oid
            UNION ALL
            SELECT 'cast ' || types.oid, concat(prosrc, prosqlbody, proconfig)
            FROM types JOIN pg_type USING (oid)
            LEFT JOIN pg_cast ON castsource = types.oid AND casttarget = 'json'::regtype LEFT JOIN pg_proc ON pg_proc.oid = castfunc
            WHERE typtype NOT IN ('c', 'd') AND typcategory <> 'A'
        ) AS parts (id, part));
END $$;
