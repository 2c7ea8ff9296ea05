//! Rows that belong to whoever their parent belongs to.

mod bad_input;
mod filling;
mod following;
mod kanban;
mod races;
mod rights;
mod writes;

use syncfeed_tests::{Background, Cluster, Device, NOTHING, Session, database};

/// Ann owns list 1 and Ben list 2, and list 3 has no owner. List n has card n0, which has task n00.
/// `@` stands for the foreign key to a table.
const TABLES: &str = "
    CREATE TABLE lists (id int PRIMARY KEY, user_id text, title text);
    CREATE TABLE cards (id int PRIMARY KEY, list_id int @lists, title text);
    CREATE TABLE tasks (id int PRIMARY KEY, card_id int @cards, title text);
    INSERT INTO lists VALUES (1, 'ann'), (2, 'ben'), (3, NULL);
    INSERT INTO cards SELECT id * 10, id FROM lists;
    INSERT INTO tasks SELECT id * 10, id FROM cards";

const TRACK_LISTS: &str = "CALL sync_track('lists', 'user_id')";
const TRACK_CARDS: &str =
    "CALL sync_track('cards', 'user_id', parent => 'list_id', parent_table => 'lists')";
const TRACK_TASKS: &str =
    "CALL sync_track('tasks', 'user_id', parent => 'card_id', parent_table => 'cards')";

/// The options of the foreign keys; `None` for no key at all.
type Keys = Option<&'static str>;
const PLAIN: Keys = Some("");
const DEFERRED: Keys = Some("DEFERRABLE INITIALLY DEFERRED");

fn tables(keys: Keys) -> String {
    let key =
        |table| keys.map(|options| format!("REFERENCES {table} {options}")).unwrap_or_default();
    TABLES.replace("@lists", &key("lists")).replace("@cards", &key("cards"))
}

/// Like `database`, on a server where one transaction can be prepared.
#[track_caller]
fn two_phase_database(steps: &[&str]) -> (Cluster, Session) {
    let cluster = Cluster::start_with(&["max_prepared_transactions = 1"]);
    let mut db = cluster.connect();
    steps.iter().for_each(|sql| db.run(sql));
    db.notices();
    (cluster, db)
}

#[track_caller]
fn family(keys: Keys) -> (Cluster, Session) {
    two_phase_database(&[&tables(keys), TRACK_LISTS, TRACK_CARDS, TRACK_TASKS])
}

#[track_caller]
fn synced(user: &str, db: &mut Session) -> Device {
    let mut device = Device::new(user);
    device.sync(db);
    device
}

/// Each task as `id|owner`.
#[track_caller]
fn owners(db: &mut Session) -> Vec<String> {
    db.rows("SELECT id, user_id FROM tasks ORDER BY id")
}

#[track_caller]
fn problems(db: &mut Session) -> Vec<String> {
    db.rows("SELECT table_name, problem FROM sync_check()")
}

/// Every card and task has the owner of the list that a join finds for it.
#[track_caller]
fn assert_all_follow(db: &mut Session) {
    let strays = db.rows(
        "SELECT 'card', cards.id, cards.user_id, lists.user_id FROM cards LEFT JOIN lists ON lists.id = list_id
         WHERE cards.user_id IS DISTINCT FROM lists.user_id
         UNION ALL
         SELECT 'task', tasks.id, tasks.user_id, lists.user_id FROM tasks LEFT JOIN cards ON cards.id = card_id LEFT JOIN lists ON lists.id = list_id
         WHERE tasks.user_id IS DISTINCT FROM lists.user_id",
    );
    assert_eq!(strays, NOTHING);
    assert_eq!(problems(db), NOTHING);
}

#[track_caller]
fn assert_has_its_tasks(device: &mut Device, db: &mut Session) {
    device.sync(db);
    let join = "SELECT tasks.* FROM tasks JOIN cards ON cards.id = card_id JOIN lists ON lists.id = list_id";
    device.assert_mirrors(db, "tasks", &format!("{join} WHERE lists.user_id = '{}'", device.user));
}
