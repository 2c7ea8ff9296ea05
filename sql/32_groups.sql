-- Finding a `groups` function, and the tables that it reads.

-- The functions that a typed name can mean: with an argument list at most one, and else every overload.
-- It has no search_path of its own, because the name is the caller's.
CREATE FUNCTION syncfeed.functions_called(typed text) RETURNS oid[]
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF pg_catalog.regexp_like(typed, '\([^()]*[^()\s][^()]*\)\s*$') THEN
        RETURN ARRAY[pg_catalog.to_regprocedure(typed)::pg_catalog.oid];
    END IF;
    RETURN syncfeed.overloads(typed, pg_catalog.current_schemas(false));
EXCEPTION WHEN syntax_error OR invalid_name OR invalid_text_representation OR invalid_parameter_value OR undefined_object THEN
    RETURN '{}';
END $$;

-- Those in the first schema that has any. A name that is not found as SQL reads it is tried as it stands.
CREATE FUNCTION syncfeed.overloads(typed text, path name[]) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH bare (text) AS (SELECT trim(regexp_replace(typed, '\(\s*\)\s*$', ''))),
    readings (parts, rank) AS (SELECT parse_ident(text), 1 FROM bare UNION ALL SELECT string_to_array(text, '.'), 2 FROM bare)
    SELECT coalesce((
        SELECT array_agg(pg_proc.oid)
        FROM readings JOIN pg_proc ON proname = parts[cardinality(parts)]::name JOIN pg_namespace ON pg_namespace.oid = pronamespace
        WHERE CASE cardinality(parts) WHEN 1 THEN nspname = ANY (path) WHEN 2 THEN nspname = parts[1]::name END
        GROUP BY rank, nspname ORDER BY rank, array_position(path, nspname) LIMIT 1), '{}')
$$;

-- Why a function cannot give the groups of a column of this kind; NULL if it can.
CREATE FUNCTION syncfeed.unfitness(fn pg_proc, kind text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN fn.pronargs <> 1 OR syncfeed.type_kind(fn.proargtypes[0]) IS NULL THEN 'does not take one text, uuid or integer'
                WHEN NOT fn.proretset THEN 'does not return a set'
                WHEN syncfeed.type_kind(fn.prorettype) IS DISTINCT FROM kind
                    THEN format('returns %s, and the column holds %s ids', fn.prorettype::regtype, kind)
                WHEN fn.provolatile = 'v' THEN 'is volatile' END
$$;

-- {"schema", "name", "takes"} of the one among these overloads that suits the column and the feed.
CREATE FUNCTION syncfeed.require_groups(tbl regclass, column_name text, typed text, overloads oid[], user_kind text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := syncfeed.id_kind(tbl, column_name);
    best record;
BEGIN
    SELECT nspname, proname, typname, problem, count(*) OVER (PARTITION BY problem IS NULL, is_foreign) AS equals INTO best
    FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
    LEFT JOIN pg_type ON pg_type.oid = syncfeed.base_type(proargtypes[0]), syncfeed.unfitness(pg_proc, kind) AS problem,
    coalesce(syncfeed.type_kind(proargtypes[0]) <> user_kind, false) AS is_foreign
    WHERE pg_proc.oid = ANY (overloads) AND prokind = 'f' AND pronamespace <> pg_my_temp_schema()
    ORDER BY problem IS NOT NULL, is_foreign, pronargs <> 1 LIMIT 1;
    IF NOT FOUND THEN
        RAISE undefined_function USING
            MESSAGE = format('function %s does not exist', left(typed, 200)),
            HINT = 'Give the name of a permanent function, with its schema if that is not on the search_path. After it may come the type of its argument, but no argument name.';
    ELSIF best.problem IS NOT NULL THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('function %s cannot give the groups of column "%s" of table "%s": it %s', typed, column_name, syncfeed.label(tbl), best.problem),
            HINT = CASE best.problem WHEN 'is volatile' THEN format('Run ALTER FUNCTION %I.%I STABLE.', best.nspname, best.proname)
                   ELSE format('Name a STABLE function that takes a user id, and RETURNS SETOF %s.', syncfeed.column_type(tbl, column_name)) END;
    ELSIF best.equals > 1 THEN
        RAISE ambiguous_function USING
            MESSAGE = format('several functions are named %s', typed),
            HINT = format('Add the type of its argument, as in groups => %L.', format('%I(%s)', best.proname, best.typname));
    END IF;
    RETURN jsonb_build_object('schema', best.nspname, 'name', best.proname, 'takes', best.typname);
END $$;

-- For src/admin/functions.rs. It runs under a snapshot of the past, so it reads only catalog tables.
CREATE FUNCTION syncfeed.stable_function(schema_name text, function_name text, takes text) RETURNS oid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_proc.oid
    FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace JOIN pg_type ON pg_type.oid = syncfeed.base_type(proargtypes[0])
    WHERE (nspname, proname, typname) = (schema_name::name, function_name::name, takes::name)
      AND pronargs = 1 AND proretset AND provolatile <> 'v'
$$;

-- A function and all that it uses, through other functions, views, policies and partitions. Postgres
-- records these only for a body of parsed SQL.
CREATE FUNCTION syncfeed.objects_used_by(fn oid) RETURNS TABLE (catalog oid, object oid)
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE used (catalog, object) AS (
        SELECT 'pg_proc'::regclass::oid, fn
        UNION
        SELECT further.* FROM used, LATERAL (
            SELECT refclassid, refobjid FROM pg_depend
            WHERE (classid, objid) = (catalog, object) AND catalog <> 'pg_class'::regclass
              AND refclassid = ANY ('{pg_class,pg_proc,pg_operator}'::regclass[])
            UNION ALL
            SELECT 'pg_rewrite'::regclass, oid FROM pg_rewrite WHERE catalog = 'pg_class'::regclass AND ev_class = object AND ev_type = '1'
            UNION ALL
            SELECT 'pg_policy'::regclass, oid FROM pg_policy WHERE catalog = 'pg_class'::regclass AND polrelid = object AND polcmd IN ('r', '*')
            UNION ALL
            SELECT 'pg_class'::regclass, inhrelid FROM pg_inherits WHERE catalog = 'pg_class'::regclass AND inhparent = object) AS further)
    TABLE used
$$;

-- Whether a function whose body Postgres cannot see into is taken to read no table all the same.
CREATE FUNCTION syncfeed.is_taken_to_read_nothing(fn pg_proc) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT fn.provolatile = 'i' AND fn.prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))
        OR EXISTS (SELECT FROM syncfeed.identity JOIN pg_namespace ON nspname = schema_name
                   WHERE (pg_namespace.oid, function_name, 0) = (fn.pronamespace, fn.proname, fn.pronargs))
$$;

-- The tables from which ON UPDATE CASCADE leads to these, and whether a push can start that. It cannot
-- change a row's key.
CREATE FUNCTION syncfeed.cascades_into(tables oid[]) RETURNS TABLE (source oid, can_start boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE sources (source, numbers) AS (
        SELECT unnest(tables), '{}'::int2[]
        UNION
        SELECT confrelid, confkey FROM sources JOIN pg_constraint ON conrelid = source AND confupdtype = 'c')
    SELECT source, bool_or(coalesce(NOT config #> '{tracking,key}' ? attname, false))
    FROM sources JOIN pg_attribute ON attrelid = source AND attnum = ANY (numbers)
    LEFT JOIN syncfeed.tracked ON relid = source OR relid = pg_partition_root(source)
    GROUP BY source
$$;

-- For src/model/closed.rs, which says what the members mean.
CREATE FUNCTION syncfeed.reads_of(fn oid) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH used AS (SELECT * FROM syncfeed.objects_used_by(fn)),
    read (relations) AS (SELECT ARRAY(SELECT object FROM used WHERE catalog = 'pg_class'::regclass ORDER BY 1))
    SELECT json_build_object(
        'relations', relations::bigint[],
        'sources', ARRAY(SELECT json_build_array(source::bigint, can_start) FROM syncfeed.cascades_into(relations) ORDER BY source),
        'opaque', (SELECT min(proname) FROM used JOIN pg_proc ON catalog = 'pg_proc'::regclass AND oid = object
                   WHERE prosqlbody IS NULL AND (oid = fn OR NOT syncfeed.is_taken_to_read_nothing(pg_proc))))
    FROM read
$$;
