-- Questions to the catalogs, and checks of the procedures' arguments.

-- A table and its partitions at every level. Unlike pg_partition_tree, it takes no locks.
CREATE FUNCTION syncfeed.members(tbl oid) RETURNS SETOF pg_class
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE tree AS (
        SELECT oid, relkind FROM pg_class WHERE oid = tbl
        UNION ALL
        SELECT child.oid, child.relkind
        FROM tree JOIN pg_inherits ON inhparent = tree.oid AND tree.relkind = 'p'
        JOIN pg_class AS child ON child.oid = inhrelid)
    SELECT * FROM pg_class WHERE oid = ANY (ARRAY(SELECT oid FROM tree)) ORDER BY oid <> tbl, oid;
END $$;

CREATE FUNCTION syncfeed.leaves(tbl oid) RETURNS regclass[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT oid::regclass FROM syncfeed.members(tbl) WHERE relkind = 'r')
$$;

-- A table's name as clients know it.
CREATE FUNCTION syncfeed.label(tbl oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws('.', nullif(nspname, 'public'), relname)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = tbl
$$;

-- The same as a configuration knows it.
CREATE FUNCTION syncfeed.table_name(tbl oid) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('schema', nspname, 'name', relname)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = tbl
$$;

CREATE FUNCTION syncfeed.names(list jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT jsonb_array_elements_text(list)) WHERE jsonb_typeof(list) = 'array'
$$;

CREATE FUNCTION syncfeed.base_type(type oid) RETURNS regtype
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE types (oid, depth) AS (
        SELECT type, 0
        UNION ALL
        SELECT typbasetype, depth + 1 FROM types JOIN pg_type USING (oid) WHERE typtype = 'd')
    SELECT oid FROM types ORDER BY depth DESC LIMIT 1
$$;

-- A column's type, under any domains.
CREATE FUNCTION syncfeed.column_type(tbl oid, column_name text) RETURNS regtype
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.base_type(atttypid) FROM pg_attribute WHERE attrelid = tbl AND attname = column_name
$$;

-- By itself, or inside an expression.
CREATE FUNCTION syncfeed.is_in_partition_key(tbl oid, column_name text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM syncfeed.members(tbl) AS member JOIN pg_attribute ON attrelid = member.oid AND attname = column_name
        JOIN pg_depend ON (classid, objid, objsubid, refobjid, deptype) = ('pg_class'::regclass, attrelid, attnum, attrelid, 'i'))
$$;

-- Since Postgres 18, a NOT NULL that is NOT VALID leaves the NULLs that were there.
CREATE FUNCTION syncfeed.is_never_null(attribute pg_attribute) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT attribute.attnotnull AND NOT EXISTS (
        SELECT FROM pg_constraint
        WHERE conrelid = attribute.attrelid AND contype = 'n' AND conkey = ARRAY[attribute.attnum] AND NOT convalidated)
$$;

-- text, uuid or integer; NULL for a type that can be the id of no user or group.
CREATE FUNCTION syncfeed.type_kind(type oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN oid = 'uuid'::regtype THEN 'uuid'
                WHEN oid = ANY ('{int2,int4,int8}'::regtype[]) THEN 'integer'
                WHEN typcategory = 'S' THEN 'text' END
    FROM pg_type WHERE oid = syncfeed.base_type(type)
$$;

CREATE FUNCTION syncfeed.id_kind(tbl oid, column_name text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.type_kind(atttypid) FROM pg_attribute WHERE attrelid = tbl AND attname = column_name
$$;

-- Where policies hide rows from the caller, any row may be one.
CREATE FUNCTION syncfeed.has_row_where(tbl regclass, condition text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer boolean;
BEGIN
    IF row_security_active(tbl) THEN
        RETURN EXISTS (SELECT FROM unnest(syncfeed.leaves(tbl)) AS leaf WHERE pg_relation_size(leaf) > 0);
    END IF;
    EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %s)', tbl, condition) INTO answer;
    RETURN answer;
END $$;

-- Raises if one of the arguments, given as an object, is NULL.
CREATE FUNCTION syncfeed.require_arguments(arguments jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing text := min(key) FROM jsonb_each(arguments) WHERE value = 'null';
BEGIN
    IF missing IS NOT NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('argument "%s" must not be null', missing), HINT = 'Pass a value for it.';
    END IF;
END $$;

CREATE FUNCTION syncfeed.refuse(problem text, hint text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = problem, HINT = hint;
END $$;

-- A name as it was typed, without the quotes that SQL would have needed.
CREATE FUNCTION syncfeed.unquoted(typed text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(replace(substring(trim(typed) FROM '^"(.+)"$'), '""', '"'), trim(typed))
$$;

-- The column that a typed name means: the one spelled so, or else the only one that is, but for
-- quotes and letter case.
CREATE FUNCTION syncfeed.find_column(tbl regclass, typed text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT min(attname::text)
    FROM pg_attribute,
         LATERAL (SELECT CASE WHEN attname = typed THEN 1
                              WHEN attname = syncfeed.unquoted(typed) THEN 2
                              WHEN lower(attname) = lower(syncfeed.unquoted(typed)) THEN 3 END) AS match (distance)
    WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped AND distance IS NOT NULL
    GROUP BY distance HAVING count(*) = 1 ORDER BY distance LIMIT 1
$$;

-- The same for a column that must exist; NULL for NULL. `types` lists those allowed, if not all are.
CREATE FUNCTION syncfeed.require_column(tbl regclass, typed text, types regtype[] = NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_name text := syncfeed.find_column(tbl, typed);
BEGIN
    IF typed IS NOT NULL AND found_name IS NULL THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of table "%s" does not exist', typed, syncfeed.label(tbl)),
            HINT = format('Its columns are: %s.', (SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute
                                                   WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped));
    ELSIF syncfeed.column_type(tbl, found_name) <> ALL (types) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of table "%s" is of type %s',
                             found_name, syncfeed.label(tbl), syncfeed.column_type(tbl, found_name)),
            HINT = format('Name a column of type %s.', array_to_string(types, ' or '));
    END IF;
    RETURN found_name;
END $$;

-- In the order given, each once; NULL for NULL.
CREATE FUNCTION syncfeed.require_columns(tbl regclass, typed name[], types regtype[] = NULL) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT syncfeed.require_column(tbl, coalesce(item, 'NULL'), types)
                 FROM unnest(typed) WITH ORDINALITY AS items (item, place) GROUP BY 1 ORDER BY min(place))
    WHERE typed IS NOT NULL
$$;

-- For a list whose order means nothing, so that another order is no new option.
CREATE FUNCTION syncfeed.in_column_order(tbl regclass, names text[]) RETURNS text[]
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = tbl AND attname = ANY (names) ORDER BY attnum)
$$;

-- Raises if one of the columns is generated: virtually, or with `stored_too` in any way.
CREATE FUNCTION syncfeed.refuse_generated(tbl regclass, names text[], stored_too boolean) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT syncfeed.refuse(format('column "%s" of table "%s" is generated', attname, syncfeed.label(tbl)),
                           'Name an ordinary column.')
    FROM pg_attribute
    WHERE attrelid = tbl AND attname = ANY (names) AND (attgenerated = 'v' OR stored_too AND attgenerated <> '')
$$;

CREATE FUNCTION syncfeed.require_ordered(tbl regclass, column_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT NULL::%s ORDER BY 1', syncfeed.column_type(tbl, column_name));
EXCEPTION WHEN undefined_function THEN
    RAISE datatype_mismatch USING
        MESSAGE = format('column "%s" of table "%s" is of a type that has no ordering', column_name, syncfeed.label(tbl)),
        HINT = 'Name a column whose type has a default btree operator class.';
END $$;

-- The configuration of a table that the caller owns, and that is tracked and ready.
CREATE FUNCTION syncfeed.require_tracked(tbl regclass) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    config jsonb := syncfeed.config(tbl);
BEGIN
    IF (config -> 'ready')::boolean IS NOT TRUE THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table "%s" is not tracked', syncfeed.label(tbl)),
            HINT = 'Run CALL sync_track() on it first, and let that finish.';
    END IF;
    RETURN config;
END $$;

-- {"schema", "name"} of a function that takes these arguments and returns one value. It has no
-- search_path of its own, because the name is the caller's.
CREATE FUNCTION syncfeed.require_function(typed text, arguments text) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    signature pg_catalog.text := pg_catalog.format('%s(%s)', pg_catalog.regexp_replace(typed, '\s*\([^()"]*\)\s*$', ''), arguments);
BEGIN
    RETURN syncfeed.function_name(pg_catalog.to_regprocedure(signature), signature);
END $$;

CREATE FUNCTION syncfeed.function_name(fn regprocedure, signature text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_name jsonb := jsonb_build_object('schema', nspname, 'name', proname)
        FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace JOIN pg_type ON pg_type.oid = prorettype
        WHERE pg_proc.oid = fn AND prokind = 'f' AND NOT proretset AND typtype NOT IN ('p', 'c')
          AND pronamespace <> pg_my_temp_schema();
BEGIN
    IF found_name IS NULL THEN
        RAISE undefined_function USING
            MESSAGE = format('function %s does not exist, or does not return one value', replace(signature, 'pg_catalog.', '')),
            HINT = 'Give the name of a permanent function, with its schema if that is not on the search_path.';
    END IF;
    RETURN found_name;
END $$;
