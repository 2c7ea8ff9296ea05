//! A whole application: one CALL for each table, and mirrors that equal its own visibility query.

use fastrand::Rng;
use syncfeed_tests::seeded;

use super::*;

const ON_BOARD: &str = "JOIN boards b ON b.id = t.board_id";
const ON_CARD: &str = "JOIN cards c ON c.id = t.card_id JOIN lists l ON l.id = c.list_id JOIN boards b ON b.id = l.board_id";

/// Each table, its further arguments, and the joins from its row `t` to a board `b`. None reads a copy.
const TABLES: [(&str, &str, &str); 10] = [
    ("projects", "'id', groups => 'my_projects'", "LEFT JOIN boards b ON b.project_id = t.id"),
    (
        "managers",
        "'project_id', groups => 'my_projects'",
        "LEFT JOIN boards b ON b.project_id = t.project_id",
    ),
    ("boards", "'id', groups => 'my_boards'", "JOIN boards b ON b.id = t.id"),
    ("members", "'board_id', groups => 'my_boards'", ON_BOARD),
    ("labels", "'board_id', groups => 'my_boards'", ON_BOARD),
    ("lists", "'board_id', groups => 'my_boards'", ON_BOARD),
    (
        "cards",
        "'board_id', groups => 'my_boards', parent => 'list_id'",
        "JOIN lists l ON l.id = t.list_id JOIN boards b ON b.id = l.board_id",
    ),
    ("tasks", "'board_id', groups => 'my_boards', parent => 'card_id'", ON_CARD),
    ("comments", "'board_id', groups => 'my_boards', parent => 'card_id'", ON_CARD),
    ("card_labels", "'board_id', groups => 'my_boards', parent => 'card_id'", ON_CARD),
];
const USERS: [&str; 3] = ["ann", "ben", "cat"];

fn visible(table: &str, joins: &str, user: &str) -> String {
    let project = match table {
        "projects" => "t.id",
        "managers" => "t.project_id",
        _ => "b.project_id",
    };
    format!(
        "SELECT DISTINCT t.* FROM {table} t {joins}
         WHERE ('{user}', b.id) IN (SELECT user_id, board_id FROM members) OR ('{user}', {project}) IN (SELECT user_id, project_id FROM managers)"
    )
}

fn toggle(table: &str, column: &str, user: &str, id: u8) -> String {
    format!(
        "WITH gone AS (DELETE FROM {table} WHERE (user_id, {column}) = ('{user}', {id}) RETURNING 1)
         INSERT INTO {table} SELECT '{user}', {id} WHERE NOT EXISTS (TABLE gone)"
    )
}

fn put(table: &str, parent: &str, id: u8, parent_id: u8) -> String {
    format!(
        "INSERT INTO {table} VALUES ({id}, {parent_id}) ON CONFLICT (id) DO UPDATE SET {parent} = {parent_id}"
    )
}

fn random_write(random: &mut Rng) -> String {
    let user = random.choice(USERS).unwrap();
    let [project, board, list, card, item] = [3, 6, 12, 24, 48].map(|count| random.u8(..count));
    match random.u8(..24) {
        0..=2 => toggle("members", "board_id", user, board),
        3 => toggle("managers", "project_id", user, project),
        4..=6 => put("boards", "project_id", board, project),
        7..=10 => put("lists", "board_id", list, board),
        11..=14 => put("cards", "list_id", card, list),
        15..=17 => put(random.choice(["tasks", "comments"]).unwrap(), "card_id", item, card),
        18 => put("labels", "board_id", list, board),
        19 => format!("INSERT INTO card_labels VALUES ({card}, {list}) ON CONFLICT DO NOTHING"),
        20 | 21 => format!("UPDATE tasks SET name = '{user}' WHERE card_id = {card}"),
        _ => {
            let (table, id) = random
                .choice([("boards", board), ("lists", list), ("cards", card), ("comments", item)])
                .unwrap();
            format!("DELETE FROM {table} WHERE id = {id}")
        }
    }
}

#[test]
fn mirrors_stay_equal_to_the_visibility_query_through_moves_and_membership_changes() {
    let (_cluster, mut db) = database(&[include_str!("kanban.sql")]);
    for (table, arguments, _) in TABLES {
        db.run(&format!("CALL sync_track('{table}', {arguments})"));
    }
    let (mut random, mut rows_seen) = (seeded(0), 0);
    let mut devices =
        [Device::retaining(USERS[0]), Device::retaining(USERS[1]), Device::new(USERS[2])];
    for _ in 0..500 {
        let write = random_write(&mut random);
        if let Err(error) = db.client.batch_execute(&write) {
            assert_eq!(error.code().unwrap().code(), "23503", "{write}: {error:?}");
        }
        let device = &mut devices[random.usize(..3)];
        device.page_size = random.choice([3, 20, 1000]).unwrap();
        device.page(&mut db);
        for (table, _, joins) in TABLES.into_iter().filter(|_| !device.has_more) {
            device.assert_mirrors(&mut db, table, &visible(table, joins, &device.user));
        }
        rows_seen += device.mirror.get("tasks").map_or(0, |tasks| tasks.len());
    }
    assert!(rows_seen > 500, "the devices held only {rows_seen} tasks in all");
    assert_eq!(problems(&mut db), NOTHING);
}
