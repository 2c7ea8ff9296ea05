//! A pushed array or composite is held to what its type's input function would hold it to.

use super::*;

fn samples() -> (Cluster, Session) {
    database(&[
        "CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
         CREATE DOMAIN pair AS varchar(2)[] CHECK (cardinality(VALUE) = 2);
         CREATE TYPE size AS (dropped int, width positive, price numeric(4, 1), tags text[]);
         ALTER TYPE size DROP ATTRIBUTE dropped;
         CREATE DOMAIN narrow AS size CHECK ((VALUE).width < 10);
         CREATE TABLE samples (id int PRIMARY KEY, user_id text, grid int[], prices numeric(4, 1)[], counts positive[],
                               pair pair, pairs pair[], size size, sizes narrow[], vector int2vector, docs json[]);
         CALL sync_track('samples', 'user_id')",
    ])
}

fn change(column: &str, value: &str) -> [Value; 1] {
    [upsert("samples", 1, format!(r#"{{"{column}": {value}}}"#).parse().unwrap())]
}

#[test]
fn it_is_stored_as_its_literal_would_be() {
    let (_cluster, mut db) = samples();
    for (column, pushed, stored) in [
        ("grid", "[]", "{}"),
        ("grid", r#"[[1, null], ["3", 4]]"#, "{{1,NULL},{3,4}}"),
        ("grid", "[[[[[[1]]]]]]", "{{{{{{1}}}}}}"),
        ("grid", r#""[0:1]={1,2}""#, "[0:1]={1,2}"),
        ("prices", "[1.25, 2]", "{1.3,2.0}"),
        ("counts", "[1, 2]", "{1,2}"),
        ("pair", r#"["a", "b   "]"#, r#"{a,"b "}"#),
        ("pairs", r#"[["a", "b"], null]"#, r#"{"{a,b}",NULL}"#),
        (
            "size",
            r#"{"width": 1, "price": 1.25, "tags": ["", "NULL"]}"#,
            r#"(1,1.3,"{"""",""NULL""}")"#,
        ),
        ("sizes", r#"[{"width": 9}]"#, r#"{"(9,,)"}"#),
        ("vector", "[1, 2]", "1 2"),
        ("vector", r#"["1 2", null, 3]"#, "1 2 3"),
        ("docs", "[[1], 2, null]", "{[1],2,NULL}"),
    ] {
        assert_eq!(outcomes(&mut db, &change(column, pushed)), ["applied"]);
        assert_eq!(db.one(&format!("SELECT {column} FROM samples")), stored, "{pushed}");
    }
}

#[test]
fn it_is_refused_as_its_literal_would_be() {
    let (_cluster, mut db) = samples();
    for (column, pushed, sqlstate) in [
        ("grid", "[[1], [2, 3]]", "22P02"),
        ("grid", "[1, [2]]", "22P02"),
        ("grid", "[[1], null]", "22P02"),
        ("grid", "[[[[[[[1]]]]]]]", "22P02"),
        ("prices", "[1000]", "22003"),
        ("counts", "[0]", "23514"),
        ("counts", "[null]", "23502"),
        ("pair", r#"["a"]"#, "23514"),
        ("pair", r#"["a", "bcd"]"#, "22001"),
        ("pairs", r#"[["a"]]"#, "23514"),
        ("size", "{}", "23502"),
        ("size", r#"{"width": 1, "height": 1}"#, "22P02"),
        ("sizes", r#"[{"width": 10}]"#, "23514"),
        ("vector", "[[1, 2]]", "22P02"),
    ] {
        let error = db.refuses(&format!("SELECT {}", push_call(&change(column, pushed))), sqlstate);
        assert!(error.message().contains(&format!("field \"{column}\"")), "{error}");
    }
}

/// A domain's checks take about 6 kB to set up, which must not be spent on each element.
/// Postgres takes over 1 kB for the JSON of each composite in the answer.
#[test]
fn a_domain_inside_it_costs_no_memory_for_each_element() {
    const ELEMENTS: u64 = 50_000;
    let (_cluster, mut db) = samples();
    let pid = db.pid();
    for (column, element) in [("counts", "1"), ("pairs", "null"), ("sizes", r#"{"width": 1}"#)] {
        let pushed = change(column, &format!("[{}]", vec![element; ELEMENTS as usize].join(",")));
        let before = memory::private_memory(pid);
        let peak = memory::peak_memory(pid, || assert_eq!(outcomes(&mut db, &pushed), ["applied"]));
        assert!(peak < before + ELEMENTS * 3000, "{column} took {} bytes", peak - before);
    }
}
