//! Whose rights a copy is made with, and what a push may do to a child.

use super::*;

const OWNED: &str = "
    CREATE ROLE keeper; CREATE ROLE app; GRANT CREATE ON SCHEMA public TO keeper;
    ALTER TABLE lists OWNER TO keeper; ALTER TABLE cards OWNER TO keeper; ALTER TABLE tasks OWNER TO keeper";

#[test]
fn a_writer_needs_no_right_on_the_parent_or_on_the_children() {
    let (_cluster, mut db) =
        database(&[&tables(None), OWNED, "SET ROLE keeper", TRACK_LISTS, TRACK_CARDS, TRACK_TASKS]);
    db.run(
        "ALTER TABLE lists ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; ALTER TABLE tasks ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         GRANT SELECT (id), INSERT (id, list_id), UPDATE (list_id) ON cards TO app;
         CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', current_user; RETURN NULL; END $$;
         CREATE TRIGGER tell AFTER UPDATE ON tasks FOR EACH ROW EXECUTE FUNCTION tell();
         CREATE FUNCTION early() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', current_user; RETURN NEW; END $$;
         CREATE TRIGGER early BEFORE UPDATE ON tasks FOR EACH ROW EXECUTE FUNCTION early()",
    );
    db.run("SET ROLE app; INSERT INTO cards VALUES (11, 1); UPDATE cards SET list_id = 2 WHERE id = 10");
    assert_eq!(db.notices()[0], "NOTICE: keeper");
    assert_eq!(db.one("SELECT current_user"), "app");
    db.run("RESET ROLE");
    assert_eq!(db.rows("SELECT user_id FROM cards WHERE id = 11"), ["ann"]);
    assert_eq!(owners(&mut db)[0], "100|ben");
}

#[test]
fn only_the_owner_of_the_parent_can_give_it_a_child() {
    let (_cluster, mut db) = database(&[
        &tables(None),
        TRACK_LISTS,
        OWNED,
        "ALTER TABLE lists OWNER TO app; SET ROLE keeper",
    ]);
    db.refuses(TRACK_CARDS, "42501");
    db.run("ALTER TABLE cards ADD user_id text; CALL sync_track('cards', 'user_id')");
    let link = r#"{"owner": "user_id", "reference": "list_id", "state": "ready",
                   "parent": {"table": {"schema": "public", "name": "lists"}, "key": "id", "owner": "user_id"}}"#;
    db.refuses(&format!(r#"SELECT syncfeed.save('cards', '{{"links": [{link}]}}')"#), "42501");
    db.refuses(&format!("SELECT syncfeed.check_link('cards', '{link}', true)"), "42501");
}

fn push(changes: &[(&str, i32, &str)]) -> String {
    let change = |(table, id, data): &(&str, i32, &str)| {
        format!(
            r#"{{"table": "{table}", "op": "upsert", "key": {{"id": {id}}}, "data": {{{data}}}}}"#
        )
    };
    format!(
        "SELECT outcome, data ->> 'user_id' FROM sync_push('ann', '[{}]')",
        Vec::from_iter(changes.iter().map(change)).join(", ")
    )
}

#[test]
fn a_push_may_bring_a_child_before_its_parent() {
    for keys in [PLAIN, None] {
        let (_cluster, mut db) = family(keys);
        let changes = [
            ("tasks", 400, r#""card_id": 40"#),
            ("cards", 40, r#""list_id": 4"#),
            ("lists", 4, ""),
        ];
        assert_eq!(db.rows(&push(&changes)), ["applied|ann"; 3]);
        assert_all_follow(&mut db);
    }
}

#[test]
fn that_holds_where_foreign_keys_form_a_circle_and_where_unique_values_change_hands() {
    let (_cluster, mut db) = family(PLAIN);
    db.run("ALTER TABLE cards ADD cover int REFERENCES tasks; ALTER TABLE tasks ADD UNIQUE (title); UPDATE tasks SET title = 'taken' WHERE id = 100");
    let changes =
        [("tasks", 400, r#""card_id": 40"#), ("cards", 40, r#""list_id": 1, "cover": 400"#)];
    assert_eq!(db.rows(&push(&changes)), ["applied|ann"; 2]);
    let changes = [
        ("tasks", 100, r#""title": null"#),
        ("tasks", 1, r#""card_id": 50, "title": "taken""#),
        ("cards", 50, r#""list_id": 1"#),
    ];
    assert_eq!(db.rows(&push(&changes)), ["applied|ann"; 3]);
}

#[test]
fn a_push_cannot_put_a_child_under_another_users_parent_or_under_none() {
    let (_cluster, mut db) = family(None);
    for id in [1, 100] {
        for card in ["20", "30", "99", "null"] {
            db.refuses(&push(&[("tasks", id, &format!(r#""card_id": {card}"#))]), "42501");
        }
    }
    db.refuses(&push(&[("tasks", 200, r#""card_id": 10"#)]), "42501");
    assert_eq!(owners(&mut db), ["100|ann", "200|ben", "300|"]);
}

#[test]
fn the_parents_of_a_table_that_decides_on_groups_take_no_push() {
    let (_cluster, mut db) = family(PLAIN);
    db.run(
        "CREATE FUNCTION mine(who text) RETURNS SETOF int STABLE BEGIN ATOMIC SELECT id FROM cards WHERE user_id = who; END;
         CREATE TABLE files (id int PRIMARY KEY, card_id int); CALL sync_track('files', 'card_id', groups => 'mine')",
    );
    assert!(
        db.refuses(&push(&[("lists", 4, "")]), "42501").message().contains("are the parents of")
    );
    assert_eq!(db.rows(&push(&[("tasks", 1, r#""card_id": 10"#)])), ["applied|ann"]);
}

#[test]
fn a_restricted_operation_leaves_nothing_to_run_at_commit() {
    let (_cluster, mut db) =
        database(&[&tables(None), OWNED, "SET ROLE keeper", TRACK_LISTS, TRACK_CARDS]);
    db.run(
        "CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', current_user; RETURN NULL; END $$;
         CREATE TRIGGER tell AFTER UPDATE ON cards FOR EACH ROW EXECUTE FUNCTION tell();
         CREATE FUNCTION stray() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.user_id := 'eve'; RETURN NEW; END $$;
         CREATE TRIGGER zzzz BEFORE INSERT ON cards FOR EACH ROW EXECUTE FUNCTION stray();
         CREATE FUNCTION orphan() RETURNS int LANGUAGE sql AS 'INSERT INTO public.cards VALUES (40, 4) RETURNING id';
         CREATE MATERIALIZED VIEW made AS SELECT orphan() WITH NO DATA; RESET ROLE",
    );
    db.run("REFRESH MATERIALIZED VIEW made");
    assert_eq!(db.notices(), NOTHING);
    assert_eq!(db.one("TABLE made"), "40");
}
