//! Writers with open transactions, parents that move, members who come and go, pruning, filters and both
//! kinds of client, in a seeded order. Whenever a page ends with `has_more` false, the mirror must equal a plain join.

use fastrand::Rng;
use serde_json::{Value, json};
use syncfeed_tests::{Change, seeded};

use super::*;

/// Few users, groups and keys, so that they meet often. A user has the id of a group.
const USERS: [&str; 2] = ["1", "2"];
const GROUPS: u8 = 4;
const KEYS: u8 = 6;

const SCHEMA: &str = "
    CREATE TABLE members (u int, g int, PRIMARY KEY (u, g));
    CREATE FUNCTION mine(who int) RETURNS SETOF int STABLE BEGIN ATOMIC SELECT g FROM members WHERE u = who; END;
    CREATE TABLE posts (id int PRIMARY KEY, a int, b int, n int, gone boolean NOT NULL DEFAULT false);
    CREATE TABLE links (LIKE posts INCLUDING ALL); CREATE TABLE guarded (LIKE posts INCLUDING ALL);
    CREATE TABLE parted (LIKE posts INCLUDING ALL) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (3);
    CREATE TABLE high (gone boolean NOT NULL DEFAULT false, n int, b int, a int, id int NOT NULL);
    ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (3) TO (99);
    CREATE TABLE replies (id int PRIMARY KEY, up int, n int); CREATE TABLE votes (id int PRIMARY KEY, up int REFERENCES replies ON DELETE SET NULL ON UPDATE CASCADE, link int, n int);
    CALL sync_track('posts', 'a', groups => 'mine', skip_unchanged => true, filter => 'n <> 3');
    CALL sync_track('links', 'a', groups => 'mine'); CALL sync_share('links', 'b', 'mine');
    CALL sync_track('parted', 'a', soft_delete => 'gone'); CALL sync_share('parted', 'b', 'mine');
    CALL sync_track('guarded', 'a', groups => 'mine'); CALL sync_share('guarded', 'b');
    CALL sync_track('replies', 'a', groups => 'mine', parent => 'up', parent_table => 'posts');
    CALL sync_track('votes', 'a', groups => 'mine', parent => 'up', filter => 'n % 4 <> 1');
    CALL sync_share('votes', 'b', 'mine', parent => 'link', parent_table => 'links');
    CREATE FUNCTION me() RETURNS text STABLE RETURN current_setting('app.id'); CALL sync_set_identity('me');
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE POLICY most ON guarded USING (id <> 2);
    CREATE ROLE app; GRANT SELECT ON members, posts, links, parted, guarded, replies, votes TO app";

/// For each table, whether its columns `a` and `b` hold a group or a user.
const TABLES: [(&str, &[(&str, bool)]); 6] = [
    ("posts", &[("a", true)]),
    ("links", &[("a", true), ("b", true)]),
    ("parted", &[("a", false), ("b", true)]),
    ("guarded", &[("a", true), ("b", false)]),
    ("replies", &[("a", true)]),
    ("votes", &[("a", true), ("b", true)]),
];

/// With no foreign key, a child that is committed while its parent's INSERT is open may be left with no
/// owner. So a writer keeps this lock on a key that it brings into being or refers to.
const CLAIM: &str = "SELECT pg_advisory_xact_lock";

/// A child's owners are those of its roots, and never the copies.
fn rows_of(table: &str) -> &str {
    match table {
        "posts" => "(SELECT * FROM posts WHERE n <> 3)",
        "parted" => "(SELECT * FROM parted WHERE NOT gone)",
        "replies" => "(SELECT r.id, r.up, r.n, p.a FROM replies r LEFT JOIN posts p ON p.id = r.up)",
        "votes" => {
            "(SELECT v.id, v.up, v.link, v.n, p.a, l.b FROM votes v LEFT JOIN replies r ON r.id = v.up
              LEFT JOIN posts p ON p.id = r.up LEFT JOIN links l ON l.id = v.link WHERE v.n % 4 <> 1)"
        }
        plain => plain,
    }
}

/// A device may leave out the rows of some tables that have one value of `n`.
fn random_filter(random: &mut Rng) -> Value {
    let mut tables = Vec::from_iter(TABLES.map(|(table, _)| table));
    tables.retain(|_| random.u8(..4) > 0);
    tables.into_iter().map(|table| (table, json!({"n": {"neq": random.u8(..2) * 2}}))).collect()
}

fn truth(table: &str, columns: &[(&str, bool)], device: &Device) -> String {
    let (user, rows) = (device.user.as_str(), rows_of(table));
    let reaches = |&(column, is_group): &(&str, bool)| {
        format!("{column} = {}", if is_group { "g" } else { user })
    };
    let any = Vec::from_iter(columns.iter().map(reaches)).join(" OR ");
    let unwanted = device.request.as_ref().and_then(|it| it["filter"][table]["n"]["neq"].as_i64());
    let is_wanted = unwanted.map_or("true".into(), |n| format!("n <> {n}"));
    format!(
        "SELECT DISTINCT t.* FROM {rows} t LEFT JOIN members ON u = {user} WHERE ({any}) AND {is_wanted}"
    )
}

fn random_child_write(random: &mut Rng) -> String {
    let table = random.choice(["replies", "votes"]).unwrap();
    let (id, up, n) = (random.u8(..KEYS), random.u8(..KEYS), random.u8(..4));
    match random.u8(..8) {
        0..=3 => format!(
            "{CLAIM}({up}); INSERT INTO {table} (id, up, n) VALUES ({id}, {up}, {n}) ON CONFLICT (id) DO UPDATE SET up = {up}"
        ),
        4 => format!("{CLAIM}({up}); UPDATE votes SET link = {up} WHERE id = {id}"),
        5 | 6 => format!("UPDATE {table} SET n = {n}, a = {n} WHERE id >= {id}"),
        _ => format!("DELETE FROM {table} WHERE id = {id}"),
    }
}

fn random_write(random: &mut Rng) -> String {
    let table = random.choice(["posts", "posts", "links", "links", "parted", "guarded"]).unwrap();
    let (id, a, b) = (random.u8(..KEYS), random.u8(..GROUPS), random.u8(..GROUPS));
    let other = random.u8(..KEYS);
    match random.u8(..20) {
        0..=4 => format!(
            "{CLAIM}({id}); {CLAIM}({id} + 1); INSERT INTO {table} (id, a, b, n) SELECT id, {a}, {b}, 0 FROM generate_series({id}, {id} + 1) id ON CONFLICT (id) DO UPDATE SET n = {a}"
        ),
        5 => format!("UPDATE {table} SET n = (n + 1) % 4 WHERE id >= {id}"),
        6 | 7 => format!("UPDATE {table} SET a = {a} WHERE id = {id}"),
        8 => format!("UPDATE {table} SET b = nullif({b}, {a}) WHERE id = {id}"),
        9 => format!("{CLAIM}({other}); UPDATE {table} SET id = {other} WHERE id = {id}"),
        10 => format!("UPDATE parted SET gone = NOT gone WHERE id = {id}"),
        11..=13 => format!("DELETE FROM {table} WHERE id BETWEEN {id} AND {id} + 1"),
        _ => random_child_write(random),
    }
}

fn join_or_leave(random: &mut Rng) -> String {
    let (user, group) = (random.choice(USERS).unwrap(), random.u8(..GROUPS));
    format!(
        "WITH gone AS (DELETE FROM members WHERE (u, g) = ({user}, {group}) RETURNING 1)
         INSERT INTO members SELECT {user}, {group} WHERE NOT EXISTS (TABLE gone)"
    )
}

/// Steps run one at a time, so one that would wait for a lock gives up instead.
fn attempt(session: &mut Session, sql: &str) -> bool {
    let Err(error) = session.client.batch_execute(sql) else { return true };
    assert!(
        ["55P03", "23503", "23505"].contains(&error.code().unwrap().code()),
        "{sql}: {error:?}"
    );
    false
}

/// No row and no `retain` may tell of a group that the user is not in.
fn assert_tells_only_of(groups: &[String], user: &str, changes: &[Change]) {
    for change in changes {
        let (_, columns) = TABLES.iter().find(|(table, _)| *table == change.table).unwrap();
        let is_hers = |value: &Value, is_group| match is_group {
            true => groups.contains(&value.to_string()),
            false => value.as_i64() == user.parse().ok(),
        };
        let mut values = columns.iter().map(|&(column, is_group)| (&change.data[column], is_group));
        let is_proper = match change.op.as_str() {
            "upsert" => values.any(|(value, is_group)| is_hers(value, is_group)),
            "retain" => values.all(|(list, is_group)| {
                list.as_array().unwrap().iter().all(|it| is_hers(it, is_group))
            }),
            _ => true,
        };
        assert!(is_proper, "user {user} of the groups {groups:?} got {change:?}");
    }
}

/// Returns whether the sync was finished, and so checked.
fn read_page(device: &mut Device, reader: &mut Session, step: usize) -> bool {
    let user = device.user.clone();
    let groups =
        reader.rows(&format!("SET app.id = {user}; SELECT g FROM members WHERE u = {user}"));
    assert_tells_only_of(&groups, &user, &device.page(reader));
    for (table, columns) in TABLES.into_iter().filter(|_| !device.has_more) {
        let [mirror, truth] =
            device.mirror_and_truth(reader, table, &truth(table, columns, device));
        assert_eq!(mirror, truth, "step {step}: the mirror (left) of {table} for user {user}");
    }
    !device.has_more
}

/// A page that is not checked: it is narrowed, or read under a snapshot of a while ago.
fn read_odd_page(
    device: &mut Device,
    random: &mut Rng,
    reader: &mut Session,
    old_reader: &mut Session,
) {
    let (usual, become_user) = (device.request.clone(), format!("SET app.id = {}", device.user));
    if random.bool() {
        old_reader.run(&become_user);
        device.page(old_reader);
        return old_reader.run("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    }
    device.request = Some(match random.bool() {
        true => {
            json!({"ops": ["retain"], "groups": {"mine": [random.u8(..GROUPS), random.u8(..GROUPS)]}})
        }
        false => json!({"tables": ["links", random.choice(["posts", "parted"])]}),
    });
    reader.run(&become_user);
    device.page(reader);
    device.request = usual;
}

fn simulate(mut random: Rng, steps: usize) {
    let (cluster, mut operator) = database(&[SCHEMA, "SET lock_timeout = 1"]);
    let connect = |settings: &str| {
        let mut session = cluster.connect();
        session.run(settings);
        session
    };
    let mut writers = [(); 3].map(|()| connect("BEGIN; SET lock_timeout = 1; COMMIT; BEGIN"));
    let [mut reader, mut old_reader] = [(); 2].map(|()| connect("SET ROLE app"));
    let kinds = [Device::retaining, Device::retaining, Device::new];
    let mut devices = Vec::from_iter(kinds.into_iter().flat_map(|kind| USERS.map(kind)));
    let refilter = |device: &mut Device, random: &mut Rng| {
        if let Some(request) = &mut device.request {
            request["filter"] = random_filter(random);
        }
    };
    devices[..2].iter_mut().for_each(|device| refilter(device, &mut random));
    let mut checked = 0;
    for step in 0..steps {
        let (writer, device) = (&mut writers[random.usize(..3)], &mut devices[random.usize(..6)]);
        device.page_size = random.choice([1, 1, 1, 2, 3, 5, 1000]).unwrap();
        match random.u16(..300) {
            0..=69 => {
                writer.run("SAVEPOINT step");
                if !attempt(writer, &random_write(&mut random)) {
                    writer.run("ROLLBACK TO step");
                }
            }
            70..=104 => writer.run("COMMIT; BEGIN"),
            105..=107 => writer.run("ROLLBACK; BEGIN"),
            108..=137 => operator.run(&join_or_leave(&mut random)),
            138..=140 => operator.run("CALL sync_prune('0')"),
            141 => operator.run(&format!("SELECT sync_resync('links', {})", device.user)),
            142..=147 => read_odd_page(device, &mut random, &mut reader, &mut old_reader),
            148 => refilter(device, &mut random),
            _ => checked += usize::from(read_page(device, &mut reader, step)),
        }
    }
    assert!(checked > steps / 20, "only {checked} syncs finished");
}

#[test]
fn a_finished_sync_always_equals_the_join() {
    let steps = std::env::var("SYNCFEED_STEPS").map_or(8000, |steps| steps.parse().unwrap());
    for stream in [1, 2] {
        simulate(seeded(stream), steps);
    }
}
