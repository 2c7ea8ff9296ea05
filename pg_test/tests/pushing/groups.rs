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
    // Postgres would show the row that fails the check, with the board of the list.
    let error = db.error(&select(
        "*",
        "ann",
        json!([upsert("cards", 301, json!({"list_id": 30, "name": ""}))]),
    ));
    assert_eq!((error.code().code(), error.detail()), ("42501", None));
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
    db.run("ALTER TABLE notes ADD wanted int, ADD shown int GENERATED ALWAYS AS (wanted) STORED; CALL sync_share('notes', 'shown', 'my_boards')");
    let changes = [1, 3].map(|board| upsert("notes", 1, json!({"wanted": board})));
    assert_eq!(outcomes(&mut db, not_atomic(&changes)), ["applied", "42501"]);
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
        [vec!["applied"; 7], vec!["42501"; 3]].concat()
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
fn a_board_can_be_made_and_deleted_in_one_push() {
    let (_cluster, mut db) = boards();
    for table in ["members", "lists"] {
        db.run(&format!("ALTER TABLE {table} DROP CONSTRAINT {table}_board_id_fkey, ADD FOREIGN KEY (board_id) REFERENCES boards ON DELETE CASCADE"));
    }
    let made_by = |who| {
        [
            upsert("boards", 4, json!({"made_by": who})),
            upsert("lists", 40, json!({"board_id": 4})),
            delete("boards", 4),
        ]
    };
    assert_eq!(outcomes(&mut db, json!(made_by("ann"))), ["applied"; 3]);
    assert_eq!(outcomes(&mut db, not_atomic(&made_by("ann"))), ["applied"; 3]);
    refusal(&mut db, json!(made_by("ben")), "42501");
    assert_eq!(db.one("SELECT max(id) FROM boards"), "3");
}

#[test]
fn an_error_tells_nothing_of_a_group_that_is_not_hers() {
    let (_cluster, mut db) = boards();
    db.run(
        "ALTER TABLE lists ADD UNIQUE (board_id, name); ALTER TABLE boards ADD UNIQUE (name);
         CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '% is full', (SELECT name FROM lists WHERE id = NEW.list_id); END $$;
         CREATE TRIGGER tell AFTER INSERT ON cards FOR EACH ROW EXECUTE FUNCTION tell()",
    );
    let list =
        |id, board: i64, name: &str| upsert("lists", id, json!({"board_id": board, "name": name}));
    let card = |list: i64| upsert("cards", 7, json!({"list_id": list}));
    for alike in [
        vec![list(7, 3, "free"), list(7, 3, "list 3"), list(7, 99, "free"), list(10, 3, "list 3")],
        vec![card(99), card(30)],
    ] {
        let mut all_that_she_hears = |change: &Value| {
            let errors = [json!([change]), json!([change, named("lists", 20)])]
                .map(|push| db.error(&select("*", "ann", push)).to_string());
            (errors, db.one(&select("data", "ann", not_atomic(std::slice::from_ref(change)))))
        };
        let first = all_that_she_hears(&alike[0]);
        alike[1..].iter().for_each(|change| assert_eq!(all_that_she_hears(change), first));
    }
    // She does hear what is wrong with a board of her own making.
    let board = |name: &str| upsert("boards", 4, json!({"made_by": "ann", "name": name}));
    refusal(&mut db, json!([board("board 1")]), "23505");
    let changes = [list(7, 4, "twice"), list(8, 4, "twice"), board("new")];
    refusal(&mut db, json!(changes), "23505");
    let mut outcomes = outcomes(&mut db, not_atomic(&changes));
    outcomes.sort();
    assert_eq!(outcomes, ["23505", "applied", "applied"]);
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

#[test]
fn a_change_finds_the_rows_as_the_triggers_and_cascades_of_earlier_ones_left_them() {
    let (_cluster, mut db) = boards();
    db.run(
        "CALL sync_allow_push('members', '{update}');
         ALTER TABLE cards DROP CONSTRAINT cards_list_id_fkey, ADD FOREIGN KEY (list_id) REFERENCES lists ON DELETE CASCADE",
    );
    let made_and_muted = [
        upsert("boards", 4, json!({"made_by": "ann"})),
        membership("update", "ann", 4, json!({"muted": true})),
    ];
    let deleted_and_made_again =
        [delete("lists", 10), change("insert", "cards", 100, json!({"list_id": 20}))];
    for changes in [made_and_muted, deleted_and_made_again] {
        for push in [json!(changes), not_atomic(&changes)] {
            db.run("BEGIN");
            assert_eq!(outcomes(&mut db, push), ["applied"; 2]);
            db.run("ROLLBACK");
        }
    }
}
