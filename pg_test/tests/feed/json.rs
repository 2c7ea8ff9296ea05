//! Our JSON against `to_json`, byte for byte, over seeded random values and the edges of each type.

use syncfeed_tests::*;

/// Types, with an expression over `r` (random in 0..1), `n` (a random bigint) and `s` (random text),
/// and literals for their edges.
const TYPES: &[(&str, &str, &[&str])] = &[
    ("boolean", "r < 0.5", &[]),
    ("smallint", "n % 32768", &["-32768", "32767"]),
    ("integer", "n % 2147483648", &["-2147483648"]),
    ("bigint", "n", &["-9223372036854775808", "9223372036854775807"]),
    (
        "numeric",
        "round(n::numeric / 7 * 10::numeric ^ (n % 40), (r * 30)::int)",
        &[
            "NaN",
            "Infinity",
            "-Infinity",
            "0",
            "0.000",
            "-0.0001",
            "1e-70",
            "1e300",
            "10000",
            "9999.99990",
        ],
    ),
    ("numeric", "n * 0.1 ^ (r * 90)::int", &["1e-256", "1e-260", "1e252", "1e256", "-1e-63", "1e-64"]),
    ("numeric(12, 2)", "n % 1000000 / 100.0", &["0", "0.01"]),
    ("numeric(12, -3)", "n % 1000000", &["0"]),
    ("real", "n * r", &["NaN", "-Infinity", "-0", "1e-40"]),
    ("double precision", "r * 10 ^ (n % 300)", &["NaN", "Infinity", "-0", "5e-324", "1e15"]),
    ("text", "s", &["", "\\u0000 \"", "\u{7f}\u{2028}🙂"]),
    ("text", "repeat(s, 3000)", &[]),
    ("text", "(SELECT string_agg(md5(s || i), '') FROM generate_series(1, 200) i)", &[]),
    ("text", "repeat('é', (r * 20)::int) || left(s, 2) || repeat('#', abs(n % 35)::int)", &[]),
    ("varchar(30)", "s", &[]),
    ("char(30)", "s", &[]),
    ("name", "s", &[]),
    ("\"char\"", "'x'", &["\\377", ""]),
    ("bytea", "convert_to(s, 'UTF8')", &[""]),
    ("uuid", "md5(s)", &[]),
    (
        "date",
        "date '2000-01-01' + (r * 4000000 - 900000)::int",
        &["infinity", "-infinity", "0001-01-01", "0001-12-31 BC", "9999-12-31", "10000-01-01"],
    ),
    (
        "timestamp",
        "timestamp '2000-01-01' + (n % 100000000000000000) * interval '1 us'",
        &[
            "infinity",
            "0001-01-01",
            "0001-12-31 23:59:59.999999 BC",
            "9999-12-31 23:59:59.999999",
            "10000-01-01",
            "1999-12-31 23:59:59.1",
        ],
    ),
    (
        "timestamptz",
        "to_timestamp(r * 4e9)",
        &["-infinity", "0044-03-15 12:00+00 BC", "1800-01-01 00:00+00", "2020-01-01 00:00:10+00"],
    ),
    ("time", "time '0:00' + r * interval '1 day'", &["24:00"]),
    ("timetz", "'1:00+05:45'", &[]),
    ("interval", "(r - 0.5) * interval '100 years 400 days 99 hours'", &["-1 month 1 day"]),
    ("money", "n % 100000", &[]),
    (
        "json",
        "json_build_object(s, ARRAY[r])",
        &["null", " { \"a\" : 1, \"a\": \"\\u0000\" } ", "1e400"],
    ),
    ("jsonb", "jsonb_build_object(s, ARRAY[r])", &["null", "\"x\"", "[]"]),
    (
        "jsonb",
        "(SELECT jsonb_object_agg(s || i, jsonb_build_array(left(s, i % 7), n / 7.0, i % 2 = 0, NULL, jsonb_build_object(s, -r), '[]'::jsonb))
          FROM generate_series(0, (r * 70)::int) i)",
        &["{}", "true", "-1.50e-70", "[[[{\"\": \"\"}]], 1e300]"],
    ),
    ("jsonb", "(SELECT jsonb_agg(md5(s || i)) FROM generate_series(0, (r * 300)::int) i)", &[]),
    ("jsonpath", "'$.a[*]'", &[]),
    ("xml", "xmlelement(name a, r)", &[]),
    ("inet", "'::1'", &["10.0.0.1/8"]),
    ("cidr", "'10.0.0.0/8'", &[]),
    ("macaddr", "left(md5(s), 12)", &[]),
    ("macaddr8", "left(md5(s), 16)", &[]),
    ("bit(7)", "n", &[]),
    ("varbit", "n::bit(9)", &[""]),
    ("point", "point(r, n)", &[]),
    ("line", "'{1,2,3}'", &[]),
    ("lseg", "'((0,0),(1,1))'", &[]),
    ("box", "box(point(r, n), point(0, 0))", &[]),
    ("path", "'((0,0),(1,1))'", &[]),
    ("polygon", "'((0,0),(1,1),(1,0))'", &[]),
    ("circle", "circle(point(r, 1), r)", &[]),
    ("tsvector", "to_tsvector('simple', s)", &[]),
    ("tsquery", "'a & b'", &[]),
    ("oid", "abs(n % 4000000000)", &[]),
    ("regclass", "'t'", &["pg_class"]),
    ("regtype", "'mood'", &[]),
    ("tid", "'(1,2)'", &[]),
    ("xid8", "'7'", &[]),
    ("pg_lsn", "'1/A'", &[]),
    ("pg_snapshot", "'1:5:2,3'", &[]),
    ("int2vector", "'1 2'", &[]),
    ("int8range", "int8range(n, NULL)", &["empty"]),
    ("tstzrange", "tstzrange(to_timestamp(r * 4e9), NULL)", &[]),
    ("datemultirange", "'{[2020-01-02,2020-03-04)}'", &["{}"]),
    ("integer[]", "ARRAY[[1, NULL], [n % 9, 4]]", &["{}", "{{{1},{2}}}"]),
    ("text[]", "ARRAY[s, NULL, 'NULL']", &[]),
    ("numeric[]", "ARRAY[r, 'NaN']", &[]),
    ("timestamptz[]", "ARRAY[to_timestamp(r * 4e9), 'infinity']", &[]),
    ("box[]", "ARRAY[box(point(r, n), point(0, 0)), box(point(1, 1))]", &[]),
    ("jsonb[]", "ARRAY[to_jsonb(s), '[1, [2]]', '{}']", &[]),
    ("mood", "(enum_range(NULL::mood))[1 + (r < 0.5)::int]", &[]),
    ("feeling", "'glad'", &[]),
    ("real[]", "ARRAY[-r, 'Infinity']", &[]),
    ("mood[]", "enum_range(NULL::mood)", &[]),
    ("moment", "to_timestamp(r * 4e9)", &[]),
    ("moment[]", "ARRAY[to_timestamp(r * 4e9)]", &[]),
    ("tags", "ARRAY[s]", &[]),
    ("parcel", "ROW(n, s, to_timestamp(r * 4e9), ARRAY[r], 5)", &["(,,,,)", "(1,\"\",,{},)"]),
    ("parcel[]", "ARRAY[ROW(n, s, NULL, NULL, 1)::parcel, NULL]", &[]),
    ("citext", "s", &[]),
    ("hstore", "hstore(ARRAY[s, 'k'], ARRAY[s, NULL])", &[""]),
];

/// Fills `t` with a column for each type.
fn all_types() -> (Cluster, Session) {
    let columns: String =
        TYPES.iter().enumerate().map(|(index, (ty, ..))| format!(", c{index} {ty}")).collect();
    let values: String = TYPES.iter().map(|(ty, value, _)| format!(", ({value})::{ty}")).collect();
    let (cluster, mut db) = database(&[
        "CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('so \"so\"', 'glad');
         CREATE DOMAIN feeling AS mood; CREATE DOMAIN moment AS timestamptz; CREATE DOMAIN tags AS text[];
         CREATE TYPE parcel AS (n bigint, s text, at timestamptz, rs float8[], price money)",
        &format!("CREATE TABLE t (id serial PRIMARY KEY, u text DEFAULT 'a' {columns}); CALL sync_track('t', 'u')"),
        &format!(
            "SELECT setseed({}); INSERT INTO t SELECT nextval('t_id_seq'), 'a' {values} FROM (
                 SELECT random() r, ((random() - 0.5) * 2 ^ (random() * 63))::bigint n,
                        (SELECT string_agg(chr(1 + (random() ^ 4 * 900)::int), '') FROM generate_series(0, i % 20)) s
                 FROM generate_series(1, 150) i) seeds",
            seeded(11).f64()
        ),
    ]);
    for (index, (_, _, edges)) in TYPES.iter().enumerate() {
        edges
            .iter()
            .for_each(|edge| db.run(&format!("INSERT INTO t (c{index}) VALUES ($e${edge}$e$)")));
    }
    (cluster, db)
}

const ODD_SETTINGS: &str = "SET timezone = 'America/St_Johns'; SET datestyle = German; SET intervalstyle = iso_8601; SET extra_float_digits = -5;
    SET bytea_output = escape; SET quote_all_identifiers = on; SET search_path = pg_catalog";

#[test]
fn data_is_what_to_json_gives_under_default_settings() {
    let (cluster, mut db) = all_types();
    let list: String = (0..TYPES.len()).map(|index| format!(", c{index}")).collect();
    let expected =
        db.rows(&format!("SELECT to_json(r) FROM (SELECT id, u {list} FROM t ORDER BY id) r"));
    let mut odd = cluster.connect();
    odd.run(&format!("{ODD_SETTINGS}; SET syncfeed.max_page_bytes = '100MB'"));
    let actual = odd.rows("SELECT data FROM public.sync_changes_since('a') WHERE op = 'upsert' ORDER BY (key ->> 'id')::int");
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(&expected) {
        actual
            .split(",\"c")
            .zip(expected.split(",\"c"))
            .for_each(|(actual, expected)| assert_eq!(actual, expected));
        assert_eq!(actual.len(), expected.len());
    }
    assert_eq!(
        odd.one("SELECT timestamptz '2020-01-02 00:00+00', '\\x41'::bytea"),
        "01.01.2020 20:30:00 NST|A"
    );
}

#[test]
fn every_character_is_escaped_as_to_json_does_at_every_place_in_a_text() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id serial PRIMARY KEY, u text DEFAULT 'a', s text); CALL sync_track('t', 'u');
         INSERT INTO t (s) SELECT overlay(repeat('!', length) PLACING chr(code) FROM place)
         FROM generate_series(1, 260) code, unnest('{1,15,16,17,33}'::int[]) length, generate_series(1, length) place",
    ]);
    let differing = "SELECT count(*) FROM t FULL JOIN (SELECT * FROM sync_changes_since('a', NULL, 100000) WHERE op = 'upsert') feed
                     ON id = (key ->> 'id')::int WHERE (data -> 's')::text IS DISTINCT FROM to_json(s)::text";
    assert_eq!(db.one(differing), "0");
}

#[test]
fn an_enum_follows_its_cast_to_json() {
    let (_cluster, mut db) = database(&[
        "CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE t (id int PRIMARY KEY, u text, m mood, all_of mood[]);
         INSERT INTO t VALUES (1, 'a', 'glad', '{glad}'); CALL sync_track('t', 'u')",
    ]);
    assert_eq!(db.one(FEED), r#"{"id":1,"u":"a","m":"glad","all_of":["glad"]}"#);
    db.run("CREATE FUNCTION seven(mood) RETURNS json RETURN '7'::json; CREATE CAST (mood AS json) WITH FUNCTION seven");
    assert_eq!(db.one(FEED), r#"{"id":1,"u":"a","m":7,"all_of":[7]}"#);
}

const FEED: &str = "SELECT data FROM public.sync_changes_since('a') WHERE op = 'upsert' ORDER BY (key ->> 'id')::int";

fn upserts(rows: &[String]) -> String {
    let upsert = |row: &String| {
        let (id, _) = row.split_once(',').unwrap();
        format!(r#"{{"table": "t", "op": "upsert", "key": {id}}}, "data": {row}}}"#)
    };
    format!("[{}]", Vec::from_iter(rows.iter().map(upsert)).join(","))
}

/// The rows of the answers that are `applied`.
fn push(db: &mut Session, changes: &str) -> Vec<String> {
    db.rows(&format!(
        "SELECT data FROM public.sync_push('a', $push${changes}$push$) WHERE outcome = 'applied'"
    ))
}

#[test]
fn whatever_the_feed_gives_can_be_pushed_back_and_alters_nothing() {
    let (_cluster, mut db) = all_types();
    // Neither the cast nor an array's JSON has all of the value.
    db.run(
        "ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) STORED, ADD ticket bigint GENERATED ALWAYS AS IDENTITY;
         CREATE TYPE span AS RANGE (subtype = int);
         CREATE FUNCTION width(span) RETURNS json IMMUTABLE RETURN json_build_object('width', upper($1) - lower($1));
         CREATE CAST (span AS json) WITH FUNCTION width(span);
         ALTER TABLE t ADD span span DEFAULT '[1,5)', ADD spans span[] DEFAULT '{\"[2,3)\"}', ADD shifted int[] DEFAULT '[0:1]={1,2}'",
    );
    db.run(&format!("{ODD_SETTINGS}; SET syncfeed.max_page_bytes = '100MB'"));
    let stored = "SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM public.t";
    for as_text in [false, true] {
        db.run(&format!("CALL public.sync_track('public.t', 'u', numbers_as_text => {as_text})"));
        let (rows, before) = (db.rows(FEED), db.one(stored));
        let as_given = upserts(&rows);
        // As a client has them: with their members sorted, and other blanks.
        let parsed: serde_json::Value = as_given.parse().unwrap();
        for changes in [as_given, format!(r#"{{"changes": {parsed:#}}}"#)] {
            assert!(push(&mut db, &changes) == rows);
            assert_eq!(db.one(stored), before);
        }
    }
}

#[test]
fn whatever_the_feed_gives_can_be_pushed_as_a_new_row() {
    let (_cluster, mut db) = all_types();
    // A push may not bring the JSON that has U+0000.
    let json = TYPES.iter().position(|(ty, ..)| *ty == "json").unwrap();
    db.run(&format!("UPDATE t SET c{json} = NULL WHERE c{json}::text LIKE ' %'"));
    db.run(&format!("{ODD_SETTINGS}; SET syncfeed.max_page_bytes = '100MB'"));
    for (as_text, form) in [(true, "@"), (false, r#"{"changes": @}"#)] {
        db.run(&format!("CALL public.sync_track('public.t', 'u', numbers_as_text => {as_text})"));
        let rows = db.rows(FEED);
        db.run("DELETE FROM public.t");
        assert!(push(&mut db, &form.replace('@', &upserts(&rows))) == rows);
        assert!(db.rows(FEED) == rows);
    }
}
