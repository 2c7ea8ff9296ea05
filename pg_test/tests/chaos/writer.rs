//! An application's transactions. Each statement is sent alone, so that they stay open across pages.

use fastrand::Rng;
use postgres::Error;
use syncfeed_tests::{Cluster, Session};

use crate::connection::{repeat, sqlstate};
use crate::progress::{Event, Progress, Role};
use crate::tables::{CONTENDED, KEYS, USERS};

fn random_write(random: &mut Rng) -> String {
    let (table, user) = (random.choice(CONTENDED).unwrap(), random.choice(USERS).unwrap());
    let (id, n) = (random.u8(..KEYS), random.u16(..));
    let last = id + random.u8(..3);
    let some_rows = format!("id BETWEEN {id} AND {last}");
    match random.u8(..12) {
        0..=3 => format!(
            "INSERT INTO {table} (id, u, n) SELECT generate_series({id}, {last}), '{user}', {n} ON CONFLICT (id) DO UPDATE SET n = {n}"
        ),
        4 | 5 => format!("UPDATE {table} SET n = n + {} WHERE {some_rows}", random.u8(..3)),
        6 => format!("UPDATE {table} SET u = nullif('{user}', u) WHERE {some_rows}"),
        7 => format!("UPDATE {table} SET u = '{user}' WHERE {some_rows}"),
        8 => format!("UPDATE {table} SET id = {} WHERE id = {id}", random.u8(..KEYS)),
        9 => format!("UPDATE parted SET gone = NOT gone WHERE {some_rows}"),
        _ => format!("DELETE FROM {table} WHERE {some_rows}"),
    }
}

/// Returns whether it was written, which it is not if a row's new key is taken.
fn write(db: &mut Session, random: &mut Rng) -> Result<bool, Error> {
    match db.client.batch_execute(&random_write(random)) {
        Err(error) if sqlstate(&error) == "23505" => Ok(false),
        result => result.map(|()| true),
    }
}

/// Returns whether it committed.
fn transaction(db: &mut Session, random: &mut Rng) -> Result<bool, Error> {
    let begin = random.choice([
        "BEGIN",
        "BEGIN; SET LOCAL synchronous_commit = off",
        "BEGIN ISOLATION LEVEL REPEATABLE READ",
    ]);
    db.client.batch_execute(begin.unwrap())?;
    let mut commits = random.u8(..8) > 0;
    for _ in 0..random.u8(1..5) {
        if random.u8(..3) == 0 {
            db.client.batch_execute("SAVEPOINT step")?;
            let keeps = write(db, random)? && random.bool();
            db.client.batch_execute(if keeps { "RELEASE step" } else { "ROLLBACK TO step" })?;
        } else if !write(db, random)? {
            commits = false;
            break;
        }
    }
    db.client.batch_execute(if commits { "COMMIT" } else { "ROLLBACK" })?;
    Ok(commits)
}

pub fn run(cluster: &Cluster, progress: &Progress, mut random: Rng) {
    repeat(cluster, progress, Role::Writer, |db| {
        if transaction(db, &mut random)? {
            progress.record(Event::Committed);
        }
        Ok(())
    });
}
