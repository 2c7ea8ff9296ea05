//! A device that pushes edits. Others overwrite those, so each push also carries a numbered receipt,
//! which shows whether it was kept. A push that gets no answer is sent again under the same number.

use fastrand::Rng;
use postgres::Error;
use postgres::types::Type;
use serde_json::{Value, json};
use syncfeed_tests::{Cluster, Session};

use crate::connection::{repeat, sqlstate};
use crate::progress::{Event, Progress, Role};
use crate::tables::{CONTENDED, KEYS};

/// Each push deletes the receipt that is this much older, so that a long run's table stays small.
const RECEIPTS_KEPT: i32 = 20;

pub struct Pusher {
    user: &'static str,
    acknowledged: i32,
}

fn random_edit(random: &mut Rng) -> Value {
    let (table, key) = (random.choice(CONTENDED), json!({"id": random.u8(..KEYS)}));
    match random.u8(..4) {
        0 => json!({"table": table, "op": "delete", "key": key}),
        _ => json!({"table": table, "op": "upsert", "key": key, "data": {"n": random.u16(..)}}),
    }
}

/// Writers give rows to other owners all the time.
fn met_a_row_of_another_user(error: &Error) -> bool {
    sqlstate(error) == "42501"
        && error.as_db_error().is_some_and(|error| error.message().contains("not this user's"))
}

impl Pusher {
    /// Returns whether the push was acknowledged.
    fn push(&mut self, db: &mut Session, random: &mut Rng) -> Result<bool, Error> {
        let number = self.acknowledged + 1;
        let receipt = |op, id| json!({"table": "receipts", "op": op, "key": {"u": self.user, "id": id}, "data": {}});
        let mut changes =
            vec![receipt("upsert", number), receipt("delete", number - RECEIPTS_KEPT)];
        changes.extend((0..random.u8(..3)).map(|_| random_edit(random)));
        random.shuffle(&mut changes);
        let answers = match db.client.query_typed(
            "SELECT outcome FROM sync_push($1, $2::json)",
            &[(&self.user, Type::TEXT), (&json!(changes).to_string(), Type::TEXT)],
        ) {
            Err(error) if met_a_row_of_another_user(&error) => return Ok(false),
            answers => answers?,
        };
        let outcomes: Vec<&str> = answers.iter().map(|answer| answer.get(0)).collect();
        assert_eq!(outcomes, vec!["applied"; changes.len()], "{}", json!(changes));
        self.acknowledged = number;
        Ok(true)
    }

    /// Fails the test if an acknowledged push is undone. An error means that it could not look.
    pub fn assert_nothing_lost(&self, db: &mut Session) -> Result<(), Error> {
        let sql = format!("SELECT id FROM receipts WHERE u = '{}' ORDER BY id", self.user);
        let stored: Vec<i32> =
            db.client.query_typed(&sql, &[])?.iter().map(|row| row.get(0)).collect();
        let up_to = |last: i32| ((last - RECEIPTS_KEPT).max(0) + 1..=last).collect::<Vec<_>>();
        // A push that got no answer may have been written, but only as a whole.
        assert!(
            stored == up_to(self.acknowledged) || stored == up_to(self.acknowledged + 1),
            "{} pushes of {} were acknowledged, and the receipts are {stored:?}",
            self.acknowledged,
            self.user
        );
        Ok(())
    }
}

pub fn run(cluster: &Cluster, progress: &Progress, mut random: Rng, user: &'static str) -> Pusher {
    let mut pusher = Pusher { user, acknowledged: 0 };
    repeat(cluster, progress, Role::Pusher, |db| {
        pusher.assert_nothing_lost(db)?;
        if pusher.push(db, &mut random)? {
            progress.record(Event::Pushed);
        }
        Ok(())
    });
    pusher
}
