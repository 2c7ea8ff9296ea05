use super::*;

#[test]
fn parents_and_children_satisfy_their_foreign_keys_in_any_order() {
    let (_cluster, mut db) = shelves();
    let changes = [
        delete("shelves", 1, Value::Null),
        upsert("items", 1, json!({"shelf": 3})),
        upsert("shelves", 3, json!({"parent": 4})),
        upsert("shelves", 4, json!({"parent": 3})),
    ];
    for _ in 0..2 {
        assert_eq!(outcomes(&mut db, &changes), ["applied"; 4]);
        assert_eq!(db.one("SELECT shelf, n FROM items"), "3|1");
    }
    assert_eq!(
        db.error(&format!("SELECT {}", push_call(&[upsert("items", 1, json!({"shelf": 99}))])))
            .code()
            .code(),
        "23503"
    );
}

#[test]
fn changes_to_one_row_apply_in_order_and_a_cascade_spares_what_comes_after() {
    let (_cluster, mut db) = shelves();
    let changes = [
        delete("shelves", 1, Value::Null),
        upsert("shelves", 1, json!({"name": "again"})),
        upsert("items", 5, json!({"shelf": 1, "n": 1})),
        upsert("items", 5, json!({"n": 2})),
    ];
    outcomes(&mut db, &changes);
    assert_eq!(
        db.one("SELECT items.id, n, name FROM items JOIN shelves ON shelves.id = shelf"),
        "5|2|again"
    );
}

#[test]
fn a_unique_value_can_pass_from_one_row_to_another() {
    let (_cluster, mut db) = shelves();
    outcomes(
        &mut db,
        &[
            upsert("shelves", 1, json!({"name": "first"})),
            upsert("shelves", 0, json!({"name": "one"})),
        ],
    );
    assert_eq!(
        db.rows("SELECT id, name FROM shelves WHERE id < 2 ORDER BY 1"),
        ["0|one", "1|first"]
    );
}

#[test]
fn pushes_of_the_same_rows_in_opposite_orders_do_not_deadlock() {
    let (cluster, mut db) = shelves();
    outcomes(&mut db, &[2, 3].map(|id| upsert("items", id, json!({"shelf": 1}))));
    for ids in [[1, 2, 3], [11, 12, 13]] {
        // Both stop at the middle row. In their own orders, each would then hold what the other needs.
        db.run(&format!(
            "BEGIN; INSERT INTO items VALUES ({}, 'alice', 1) ON CONFLICT (id) DO UPDATE SET n = 0",
            ids[1]
        ));
        let pushes = [ids, [ids[2], ids[1], ids[0]]].map(|ids| {
            let mut session = cluster.connect();
            let pid = session.pid();
            let pushing = std::thread::spawn(move || {
                outcomes(
                    &mut session,
                    &ids.map(|id| upsert("items", id, json!({"shelf": 1, "n": pid}))),
                )
            });
            cluster.connect().wait_until_blocked(pid);
            pushing
        });
        db.run("COMMIT");
        pushes.into_iter().for_each(|pushing| assert_eq!(pushing.join().unwrap(), ["applied"; 3]));
        assert_eq!(
            db.one(&format!(
                "SELECT count(*), count(DISTINCT n) FROM items WHERE id BETWEEN {} AND {}",
                ids[0], ids[2]
            )),
            "3|1"
        );
    }
}

#[test]
fn a_push_that_cannot_keep_to_key_order_locks_its_rows_in_that_order() {
    let brings_a_row_back = [
        delete("shelves", 5, Value::Null),
        upsert("shelves", 5, json!({})),
        upsert("shelves", 1, json!({"parent": 1})),
    ];
    let passes_a_name_on = [
        upsert("shelves", 5, json!({"name": "new"})),
        upsert("shelves", 1, json!({"name": "five"})),
    ];
    for changes in [brings_a_row_back.to_vec(), passes_a_name_on.to_vec()] {
        let (cluster, mut db) = shelves();
        // Each write to row 5 waits for the gate.
        db.run(
            "INSERT INTO shelves VALUES (5, 'alice', 'five'); SELECT pg_advisory_lock(1);
             CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN coalesce(NEW, OLD); END';
             CREATE TRIGGER gate BEFORE UPDATE OR DELETE ON shelves FOR EACH ROW WHEN (OLD.id = 5) EXECUTE FUNCTION gate()",
        );
        let mut session = cluster.connect();
        let (pid, pushing) =
            (session.pid(), std::thread::spawn(move || outcomes(&mut session, &changes)));
        db.wait_until_blocked(pid);
        assert_eq!(
            db.rows("SELECT id FROM shelves WHERE id = 1 FOR NO KEY UPDATE SKIP LOCKED"),
            NOTHING
        );
        db.run("SELECT pg_advisory_unlock(1)");
        assert!(pushing.join().unwrap().iter().all(|outcome| outcome == "applied"));
    }
}

#[test]
fn a_change_can_build_on_the_cascade_or_trigger_of_an_earlier_one() {
    let (_cluster, mut db) = shelves();
    db.run(
        "CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO items VALUES (NEW.id, NEW.user_id, NEW.id); RETURN NULL; END';
         CREATE TRIGGER fill AFTER INSERT ON shelves FOR EACH ROW EXECUTE FUNCTION fill(); ALTER TABLE items ADD UNIQUE (n)",
    );
    outcomes(
        &mut db,
        &[
            delete("shelves", 1, Value::Null),
            upsert("shelves", 3, json!({})),
            upsert("items", 3, json!({"shelf": 3, "n": 1})),
        ],
    );
    assert_eq!(db.one("SELECT id, n FROM items"), "3|1");
    let child_first_and_a_real_clash =
        [upsert("items", 9, json!({"shelf": 4})), upsert("shelves", 4, json!({"name": "two"}))];
    db.refuses(&format!("SELECT {}", push_call(&child_first_and_a_real_clash)), "23505");
}

#[test]
fn an_unchanged_unique_value_makes_an_update_wait_for_a_childs_writer_but_not_a_push() {
    let (cluster, mut db) = shelves();
    let mut other = cluster.connect();
    other.run("BEGIN; INSERT INTO items VALUES (2, 'alice', 1)");
    db.run("SET lock_timeout = '100ms'");
    assert_eq!(
        outcomes(&mut db, &[upsert("shelves", 1, json!({"name": "one", "parent": 1}))]),
        ["applied"]
    );
    db.run("UPDATE shelves SET parent = NULL WHERE id = 1");
    // As under any BEFORE UPDATE trigger; the manual lists it.
    assert_eq!(db.error("UPDATE shelves SET name = 'one' WHERE id = 1").code().code(), "55P03");
}
