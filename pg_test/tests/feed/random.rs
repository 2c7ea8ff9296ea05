//! Writers with open transactions, operators, and clients that page at every size, in a seeded order.
//! Whenever a page ends with `has_more` false, the mirror must equal the tables.

use fastrand::Rng;
use syncfeed_cursor::{Cursor, Frontier};
use syncfeed_tests::*;

const USERS: [&str; 3] = ["ann", "ben", "cyd"];

/// What each table publishes to a user. `guarded` is read under a policy, with column grants.
fn truths(user: &str) -> [(&'static str, String); 4] {
    [
        ("plain", format!("SELECT * FROM plain WHERE u = '{user}'")),
        ("parted", format!("SELECT * FROM parted WHERE u = '{user}' AND NOT gone")),
        ("shared", "SELECT * FROM shared".to_owned()),
        ("guarded", format!("SELECT id, u, n FROM guarded WHERE u = '{user}'")),
    ]
}

const SCHEMA: &str = "
    CREATE TABLE plain (id int PRIMARY KEY, u text, n int);
    CREATE TABLE parted (id int PRIMARY KEY, u text, n int, gone boolean NOT NULL DEFAULT false) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF parted FOR VALUES FROM (10) TO (99);
    CREATE TABLE shared (id int PRIMARY KEY, u text, n int);
    CREATE TABLE guarded (id int PRIMARY KEY, u text, n int, secret text DEFAULT 'secret');
    CALL sync_track('plain', 'u'); CALL sync_track('parted', 'u', soft_delete => 'gone', skip_unchanged => true);
    CALL sync_track('shared', everyone => true); CALL sync_track('guarded', 'u', exclude => '{secret}');
    CREATE FUNCTION me() RETURNS text LANGUAGE sql STABLE AS $$ SELECT current_setting('app.id') $$;
    CALL sync_set_identity('me');
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON guarded USING (u = me() AND id % 5 <> 0);
    CREATE ROLE app; GRANT SELECT ON plain, parted, shared TO app; GRANT SELECT (id, u, n, sync_version) ON guarded TO app";

fn random_write(random: &mut Rng) -> String {
    let table = random.choice(["plain", "parted", "shared", "guarded"]).unwrap();
    let (id, user, n) = (random.u8(..20), random.choice(USERS).unwrap(), random.u8(..3));
    match random.u8(..12) {
        0..=3 => format!(
            "INSERT INTO {table} (id, u, n) SELECT id, '{user}', {n} FROM generate_series({id}, {id} + {n} * 2) id ON CONFLICT (id) DO UPDATE SET n = {n}"
        ),
        4 | 5 => format!("UPDATE {table} SET n = n + 1 WHERE id BETWEEN {id} AND {id} + {n}"),
        6 => format!("UPDATE {table} SET u = nullif('{user}', 'cyd') WHERE id = {id}"),
        7 => format!("UPDATE {table} SET id = {} WHERE id = {id}", random.u8(..20)),
        8 => format!("UPDATE parted SET gone = NOT gone WHERE id BETWEEN {id} AND {id} + {n}"),
        _ => format!("DELETE FROM {table} WHERE id BETWEEN {id} AND {id} + {n}"),
    }
}

fn random_operation(random: &mut Rng) -> String {
    let (user, n) = (random.choice(USERS).unwrap(), random.u16(..));
    match random.u8(..14) {
        0..=3 => "CALL sync_prune('0')".to_owned(),
        4 => format!("SELECT sync_resync('plain', '{user}')"),
        5 => random.choice(["SELECT sync_resync()", "SELECT sync_resync('shared')"]).unwrap().to_owned(),
        6 => format!("TRUNCATE {}", random.choice(["plain", "low", "shared"]).unwrap()),
        7 => format!("ALTER TABLE plain ADD c{n} int {}", random.choice(["", "DEFAULT 1"]).unwrap()),
        8 => "ALTER TABLE plain ALTER n TYPE int USING n + 1".to_owned(),
        9 => "ALTER TABLE parted DETACH PARTITION high; UPDATE high SET n = n + 1, sync_version = sync_version + 20;
              ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (10) TO (99)".to_owned(),
        10 => "ALTER TABLE shared DISABLE TRIGGER ALL; DELETE FROM shared WHERE id < 5; ALTER TABLE shared ENABLE TRIGGER ALL".to_owned(),
        11 => "ALTER TABLE guarded ALTER secret TYPE text USING secret || ''".to_owned(),
        12 => "VACUUM FULL parted, syncfeed.history".to_owned(),
        _ => "VACUUM".to_owned(),
    }
}

/// Steps run one at a time, so one that would wait for a lock gives up instead.
fn attempt(session: &mut Session, sql: &str) -> bool {
    let Err(error) = session.client.batch_execute(sql) else { return true };
    assert!(
        ["55P03", "23505", "42701"].contains(&error.code().unwrap().code()),
        "{sql}: {error:?}"
    );
    false
}

/// Returns how many finished syncs were checked, or the first that was wrong.
fn simulate(mut random: Rng, steps: usize, tamper: impl Fn(&mut Device)) -> Result<usize, String> {
    let (cluster, mut operator) = database(&[SCHEMA, "SET lock_timeout = 1"]);
    let connect = |settings: &str| {
        let mut session = cluster.connect();
        session.run(settings);
        session
    };
    let mut writers: Vec<_> =
        (0..4).map(|_| connect("BEGIN; SET lock_timeout = 1; COMMIT; BEGIN")).collect();
    let (mut reader, mut old_reader) = (connect("SET ROLE app"), connect("SET ROLE app"));
    let mut devices: Vec<Device> =
        USERS.iter().cycle().take(6).map(|user| Device::new(user)).collect();
    let mut checked = 0;
    for step in 0..steps {
        let writer = &mut writers[random.usize(..4)];
        let device = &mut devices[random.usize(..6)];
        device.page_size = random.choice([1, 1, 2, 3, 5, 20, 1000]).unwrap();
        let become_user = format!("SET app.id = '{}'", device.user);
        match random.u8(..100) {
            0..=34 => {
                writer.run("SAVEPOINT step");
                if !attempt(writer, &random_write(&mut random)) || random.u8(..10) == 0 {
                    writer.run("ROLLBACK TO step");
                }
            }
            35..=46 => writer.run("COMMIT; BEGIN"),
            47..=48 => writer.run("ROLLBACK; BEGIN"),
            49..=51 => {
                if random.bool() {
                    writers.iter_mut().for_each(|writer| writer.run("COMMIT; BEGIN"));
                }
                attempt(&mut operator, &random_operation(&mut random));
            }
            52..=56 => {
                // It read its snapshot a while ago, and holds no lock until now.
                old_reader.run(&become_user);
                if let Err(error) = device.try_page(&mut old_reader) {
                    assert_eq!(error.code().unwrap().code(), "40001", "{error:?}");
                }
                old_reader.run("ROLLBACK");
                old_reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
            }
            kind => {
                device.only = (kind == 57)
                    .then(|| random.choice(["{plain}", "{guarded,parted}"]).unwrap().to_owned());
                reader.run(&become_user);
                device.page(&mut reader);
                tamper(device);
                if device.only.take().is_some() || device.has_more {
                    continue;
                }
                checked += 1;
                for (table, query) in truths(&device.user) {
                    let [mirror, truth] = device.mirror_and_truth(&mut reader, table, &query);
                    if mirror != truth {
                        return Err(format!(
                            "step {step}, {table} of {}:\nmirror {mirror:?}\ntable {truth:?}",
                            device.user
                        ));
                    }
                }
            }
        }
    }
    Ok(checked)
}

#[test]
fn a_finished_sync_always_equals_the_tables() {
    let steps = std::env::var("SYNCFEED_STEPS").map_or(3000, |steps| steps.parse().unwrap());
    for stream in [1, 2] {
        let checked = simulate(seeded(stream), steps, |_| ())
            .unwrap_or_else(|difference| panic!("{difference}"));
        assert!(checked > steps / 20, "only {checked} syncs finished");
    }
}

/// The check on the test itself: with frontiers that forget open transactions, as a plain high-water
/// mark does, it must find a lost change.
#[test]
fn frontiers_that_ignore_open_transactions_lose_changes() {
    let forget_open = |device: &mut Device| {
        let mut cursor = Cursor::decode(device.cursor.as_ref().unwrap()).unwrap();
        cursor.from = Frontier::new(cursor.from.bound(), Vec::new(), None);
        device.cursor = cursor.encode();
    };
    // Always the same seed, since not every one need find it.
    assert!(simulate(Rng::with_seed(1), 3000, forget_open).is_err());
}
