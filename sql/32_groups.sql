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
            HINT = 'Give the name of a permanent function, with its schema if that is not on the search_path.';
    ELSIF best.problem IS NOT NULL THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('function %s cannot give the groups of column "%s" of table "%s": it %s', typed, column_name, syncfeed.label(tbl), best.problem),
            HINT = format('Name a STABLE function that takes a user id, and RETURNS SETOF %s.', syncfeed.column_type(tbl, column_name));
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

-- For src/model/deciders.rs: the relations that a function reads, through other functions, views,
-- policies and partitions. Postgres records them only for a body of parsed SQL. Two other kinds of
-- function are taken to read no table on the way: an immutable one in C, and the identity function.
CREATE FUNCTION syncfeed.reads_of(fn oid) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN (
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
                SELECT 'pg_class'::regclass, inhrelid FROM pg_inherits WHERE catalog = 'pg_class'::regclass AND inhparent = object) AS further),
        opaque AS (
            SELECT FROM used JOIN pg_proc ON catalog = 'pg_proc'::regclass AND pg_proc.oid = object JOIN pg_language ON pg_language.oid = prolang
            WHERE prosqlbody IS NULL AND (object = fn OR NOT (lanname IN ('c', 'internal') AND provolatile = 'i' OR EXISTS (
                SELECT FROM syncfeed.identity JOIN pg_namespace ON nspname = schema_name
                WHERE (pg_namespace.oid, function_name, 0) = (pronamespace, proname, pronargs)))))
        SELECT json_build_object(
            'relations', ARRAY(SELECT object::bigint FROM used WHERE catalog = 'pg_class'::regclass ORDER BY 1),
            'is_complete', NOT EXISTS (TABLE opaque)));
END $$;
