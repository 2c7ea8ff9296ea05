//! What a push may take: locks, subtransactions, writes and memory. Time is for the benchmark.

use super::*;

#[test]
fn it_locks_only_the_tables_that_it_writes_and_those_of_their_keys() {
    let (cluster, mut db) = library();
    db.run("CREATE TABLE archive (id int PRIMARY KEY, user_id text); CREATE TABLE notes (LIKE archive INCLUDING ALL)");
    db.run("CALL sync_track('archive', 'user_id'); CALL sync_track('notes', 'user_id')");
    let mut fresh = cluster.connect();
    let push =
        numbered(1, &[upsert("notes", 1, json!({})), upsert("books", 5, json!({"shelf": 1}))]);
    fresh.run(&format!("BEGIN; {}", select("*", "ann", push)));
    let locked = "SELECT DISTINCT relname FROM pg_locks JOIN pg_class ON oid = relation WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace ORDER BY 1";
    assert_eq!(db.rows(locked), ["books", "notes", "shelves"]);
}

/// A trigger counts the attempts to insert a book, also those that are undone.
fn counting_library() -> (Cluster, Session) {
    let (cluster, mut db) = library();
    db.run(
        "CREATE SEQUENCE tries; CREATE FUNCTION count_try() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('tries'); RETURN NEW; END $$;
         CREATE TRIGGER count_try BEFORE INSERT ON books FOR EACH ROW EXECUTE FUNCTION count_try()",
    );
    (cluster, db)
}

fn tries(db: &mut Session) -> i64 {
    db.one("SELECT last_value FROM tries").parse().unwrap()
}

#[test]
fn with_no_bad_change_each_is_written_once() {
    let (_cluster, mut db) = counting_library();
    let changes = Vec::from_iter((10..110).map(|id| upsert("books", id, json!({"shelf": 1}))));
    outcomes(&mut db, not_atomic(&changes));
    assert_eq!(tries(&mut db), 100);
}

#[test]
fn bad_changes_cost_a_few_writes_each_and_little_memory_and_keep_no_subtransaction() {
    const COUNT: i64 = 4000;
    let (_cluster, mut db) = counting_library();
    let data = |id| {
        [json!({"shelf": 1}), json!({"shelf": 99}), json!({"page": -1}), json!({"page": "x"})]
            [id as usize % 4]
            .clone()
    };
    let push = not_atomic(&Vec::from_iter((0..COUNT).map(|id| upsert("books", 10 + id, data(id)))));
    let (pid, size) = (db.pid(), push.to_string().len() as u64);
    let before = memory::private_memory(pid);
    let peak = memory::peak_memory(pid, || {
        let outcomes = outcomes(&mut db, push);
        assert!(outcomes.chunks(4).all(|four| four == ["applied", "23503", "23514", "22P02"]));
    });
    assert!(peak < before + 4 * size + (16 << 20), "it took {} bytes", peak - before);
    assert!(tries(&mut db) < 3 * COUNT);
    assert_eq!(
        db.one("SELECT count(*), count(DISTINCT xmin::text) FROM books WHERE id >= 10"),
        "1000|1"
    );
}

#[test]
fn answers_that_are_far_larger_than_the_push_take_no_memory_and_have_a_limit() {
    let (_cluster, mut db) = library();
    db.run("UPDATE books SET title = repeat('x', 200000)");
    let changes = Vec::from_iter((0..300).map(|page| upsert("books", 1, json!({"page": page}))));
    let sums = "count(*), sum((data ->> 'page')::int), min(length(data ->> 'title'))";
    let pid = db.pid();
    let before = memory::private_memory(pid);
    let peak = memory::peak_memory(pid, || {
        assert_eq!(db.one(&select(sums, "ann", numbered(1, &changes))), "300|44850|200000");
    });
    assert!(peak < before + (16 << 20), "it took {} bytes", peak - before);
    assert_eq!(db.notices(), NOTHING);

    db.run("SET syncfeed.max_push_bytes = '10MB'");
    for sequence in [1, 2] {
        refusal(&mut db, numbered(sequence, &changes), "54000");
        let without_rows = with(numbered(sequence, &changes), "rows", json!(false));
        assert_eq!(db.one(&select("count(*), count(data)", "ann", without_rows)), "300|0");
    }
}

#[test]
fn a_huge_object_is_refused_before_memory_is_spent_on_it() {
    let (_cluster, mut db) = library();
    db.run(r#"CREATE TABLE sent AS SELECT string_agg('"' || n || '":0', ',') AS members FROM generate_series(1, 500000) n"#);
    let change = r#"[{"table": "books", "op": "upsert", "key": {"id": 1}, @}]"#;
    for (push, sqlstate) in [
        ("{@}".to_owned(), "22023"),
        (format!(r#"{{"changes": {change}}}"#), "22023"),
        (change.replace('@', r#""data": {@}"#), "42703"),
        (change.replace(r#"1}, @"#, "1, @}"), "22023"),
    ] {
        db.run(&format!("DROP TABLE IF EXISTS push; CREATE TABLE push AS SELECT replace('{push}', '@', members)::json AS json FROM sent"));
        let pid = db.pid();
        let before = memory::private_memory(pid);
        let peak = memory::peak_memory(pid, || {
            drop(db.refuses("SELECT sync_push('ann', json) FROM push", sqlstate))
        });
        assert!(peak < before + (16 << 20), "{push} took {} bytes", peak - before);
    }
}
