//! Pushes to shared tables, and to children.

use super::*;

fn boards() -> (Cluster, Session) {
    let (cluster, mut db) = closed_boards();
    db.run(
        "CALL sync_allow_push('boards'); CALL sync_allow_push('lists'); CALL sync_allow_push('cards');
         CALL sync_allow_push('members', ops => '{delete}')",
    );
    (cluster, db)
}

fn named(table: &str, id: i64) -> Value {
    upsert(table, id, json!({"name": "edited"}))
}

const ALL_ROWS: &str =
    "SELECT (SELECT array_agg(lists) FROM lists), (SELECT array_agg(cards) FROM cards)";

#[test]
fn she_writes_the_rows_of_her_groups_and_no_others() {
    let (_cluster, mut db) = boards();
    db.run("UPDATE cards SET is_draft = true WHERE id = 200");
    let before = db.one(ALL_ROWS);
    for change in [
        named("lists", 30),
        named("cards", 300),
        delete("cards", 300),
        change("insert", "cards", 300, json!({})),
        with(change("update", "cards", 300, json!({})), "expect", json!({"name": "x"})),
        upsert("lists", 30, json!({"board_id": 1})),
        upsert("lists", 10, json!({"board_id": 3})),
        upsert("lists", 10, json!({"board_id": null})),
        upsert("lists", 31, json!({"board_id": 3})),
        upsert("lists", 31, json!({})),
        upsert("cards", 100, json!({"list_id": 30})),
        upsert("cards", 301, json!({"list_id": 30, "board_id": 1})),
        upsert("cards", 301, json!({"list_id": 99})),
        // The filter hides it, and nothing says that it is hers.
        upsert("cards", 200, json!({"is_draft": false})),
        change("insert", "cards", 200, json!({})),
        membership("delete", "ben", 1, json!({})),
    ] {
        let error = db.refuses(&select("*", "ann", json!([named("lists", 20), change])), "42501");
        assert!(error.message().starts_with("change 2") && error.detail().is_none(), "{error}");
        assert_eq!(outcomes(&mut db, not_atomic(&[change])), ["42501"]);
    }
    // The row that failed the check has the board of the list.
    let error = db.error(&select(
        "*",
        "ann",
        json!([upsert("cards", 301, json!({"list_id": 30, "name": ""}))]),
    ));
    assert_eq!((error.code().code(), error.detail()), ("23514", None));
    assert_eq!(db.one(ALL_ROWS), before);

    assert_eq!(
        answer(&mut db, upsert("cards", 100, json!({"list_id": 20, "board_id": 1})), "board_id"),
        "applied|2"
    );
    assert_eq!(answer(&mut db, upsert("cards", 100, json!({"is_draft": true})), "id"), "applied|");
}

#[test]
fn a_column_that_shares_her_row_takes_only_her_groups() {
    let (_cluster, mut db) = boards();
    db.run(
        "CREATE TABLE notes (id int PRIMARY KEY, user_id text, board_id int DEFAULT 3, body text); INSERT INTO notes VALUES (9, 'ben', 1, 'his');
         CALL sync_track('notes', 'user_id'); CALL sync_share('notes', 'board_id', 'my_boards'); CALL sync_allow_push('notes')",
    );
    let cases = [
        (upsert("notes", 1, json!({"board_id": 1})), "applied"),
        (upsert("notes", 1, json!({"board_id": 3})), "42501"),
        (upsert("notes", 2, json!({"board_id": 3})), "42501"),
        (upsert("notes", 2, json!({})), "applied"),
        (upsert("notes", 2, json!({"board_id": 3, "body": "still hers"})), "applied"),
        (upsert("notes", 9, json!({"body": "hers"})), "42501"),
    ];
    for (change, expected) in cases {
        assert_eq!(outcomes(&mut db, not_atomic(&[change])), [expected]);
    }
    assert_eq!(answer(&mut db, change("insert", "notes", 9, json!({})), "body"), "conflict|his");
}

/// Children first, and with second changes to rows that the push itself has made or moved.
fn new_board(id: i64) -> Vec<Value> {
    vec![
        upsert("cards", id * 100, json!({"list_id": id * 10, "is_draft": true})),
        upsert("cards", id * 100, json!({"is_draft": false})),
        change("insert", "lists", id * 10, json!({"board_id": id})),
        change("insert", "boards", id, json!({"made_by": "ann"})),
        change("update", "boards", id, json!({"name": "edited"})),
        upsert("cards", 100, json!({"list_id": id * 10})),
        named("cards", 100),
    ]
}

#[test]
fn a_board_can_be_made_offline_with_its_cards() {
    let (_cluster, mut db) = boards();
    let with_rows = "outcome, data IS NOT NULL";
    assert_eq!(db.rows(&select(with_rows, "ann", json!(new_board(4))))[1..], ["applied|t"; 6]);

    // Beside bad changes, and a board that does not make her a member.
    let mut changes = new_board(5);
    changes.extend([
        named("lists", 30),
        upsert("boards", 6, json!({})),
        upsert("lists", 60, json!({"board_id": 6})),
    ]);
    assert_eq!(
        outcomes(&mut db, not_atomic(&changes)),
        [vec!["applied"; 7], vec!["42501", "42501", "23503"]].concat()
    );
    let mut device = Device::new("ann");
    device.sync(&mut db);
    device.assert_mirrors(&mut db, "cards", "SELECT * FROM cards WHERE id IN (100, 200, 400, 500)");
}

#[test]
fn a_board_can_be_made_offline_under_policies_that_ask_for_membership() {
    let (_cluster, mut db) = boards();
    db.run("CREATE ROLE app; GRANT ALL ON ALL TABLES IN SCHEMA public TO app; CREATE FUNCTION me() RETURNS text RETURN 'ann'; CALL sync_set_identity('me')");
    for (table, board) in [("boards", "id"), ("lists", "board_id"), ("cards", "board_id")] {
        db.run(&format!("ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY member ON {table} USING ({board} IN (SELECT my_boards(me())))"));
    }
    db.run("CREATE POLICY maker ON boards FOR INSERT WITH CHECK (made_by = me()); SET ROLE app");
    assert_eq!(answer(&mut db, upsert("boards", 6, json!({"made_by": "ann"})), "id"), "applied|6");
    assert_eq!(outcomes(&mut db, json!(new_board(4))), ["applied"; 7]);
}

#[test]
fn joining_a_group_in_a_push_does_not_open_its_stored_rows_to_that_push() {
    let (_cluster, mut db) = boards();
    db.run("CALL sync_allow_push('members')");
    let changes = [
        membership("insert", "ann", 3, json!({})),
        named("lists", 30),
        upsert("lists", 31, json!({"board_id": 3})),
    ];
    // Not even one that the same transaction has written.
    db.run("BEGIN; UPDATE lists SET name = 'touched'");
    assert_eq!(outcomes(&mut db, not_atomic(&changes)), ["applied", "42501", "applied"]);
}

#[test]
fn a_group_that_the_push_both_gains_and_loses_gets_nothing() {
    let (_cluster, mut db) = boards();
    let mut changes = vec![upsert("boards", 4, json!({"made_by": "ann"}))];
    changes.extend((40..50).map(|id| upsert("lists", id, json!({"board_id": 4}))));
    changes.push(membership("delete", "ann", 4, json!({})));
    let outcomes = outcomes(&mut db, not_atomic(&changes));
    let is_member = db.one("SELECT count(*) FROM members WHERE board_id = 4") == "1";
    assert_eq!(outcomes[..11], [if is_member { "applied" } else { "42501" }; 11]);
}

#[test]
fn a_member_who_is_removed_in_mid_push_gets_no_row() {
    let (cluster, mut db) = boards();
    db.run("BEGIN; UPDATE cards SET name = 'secret' WHERE id = 100; DELETE FROM members WHERE (user_id, board_id) = ('ann', 1)");
    let changes = json!([
        named("lists", 10),
        with(named("cards", 100), "expect", json!({"name": "card 1"})),
        named("lists", 20)
    ]);
    let mut other = cluster.connect();
    let pid = other.pid();
    let pushing =
        std::thread::spawn(move || other.rows(&select("outcome, data ->> 'name'", "ann", changes)));
    db.wait_until_blocked(pid);
    db.run("COMMIT");
    assert_eq!(pushing.join().unwrap(), ["applied|", "conflict|", "applied|edited"]);
    refusal(&mut db, json!([named("lists", 10)]), "42501");
}

#[test]
fn leaving_in_a_push_or_before_its_replay_takes_the_rows_out_of_the_answers() {
    let (_cluster, mut db) = boards();
    let push = select(
        "outcome, data ->> 'name'",
        "ann",
        numbered(1, &[named("cards", 100), named("lists", 20)]),
    );
    assert_eq!(db.rows(&push), ["applied|edited"; 2]);
    db.run("DELETE FROM members WHERE (user_id, board_id) = ('ann', 1); UPDATE cards SET name = 'secret'");
    assert_eq!(db.rows(&push), ["applied|", "applied|edited"]);

    let changes = json!([
        upsert("lists", 20, json!({"name": "bye"})),
        membership("delete", "ann", 2, json!({}))
    ]);
    assert_eq!(db.rows(&select("outcome, data", "ann", changes)), ["applied|"; 2]);
}
