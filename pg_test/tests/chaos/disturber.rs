//! What goes wrong, or is done to the server, while the clients work.

use fastrand::Rng;
use syncfeed_tests::{Cluster, Session};

use crate::connection::sqlstate;
use crate::progress::{Event, Progress, Role};

#[derive(Clone, Copy)]
enum Disturbance {
    Cancel(Role),
    Terminate(Role),
    Prune,
    Vacuum,
    Rewrite,
    Crash,
}

/// The least work between two disturbances. Comparisons come before a prune's resets can hide a fault.
const WORK_BETWEEN: [(Event, usize); 3] =
    [(Event::Committed, 30), (Event::Pushed, 3), (Event::Compared, 3)];

const TRIES_WITHOUT_LOCK: usize = 30;

/// Every kind, in a random order.
fn shuffled_disturbances(random: &mut Rng) -> Vec<Disturbance> {
    use Disturbance::*;
    let mut all = vec![Prune, Vacuum, Rewrite, Crash];
    all.extend(
        Role::ALL.into_iter().flat_map(|role| [Cancel(role), Cancel(role), Terminate(role)]),
    );
    random.shuffle(&mut all);
    all
}

struct Disturber<'a> {
    cluster: &'a Cluster,
    progress: &'a Progress,
    db: Session,
}

impl Disturber<'_> {
    fn let_clients_work(&self) {
        let goals = WORK_BETWEEN.map(|(event, more)| (event, self.progress.count(event) + more));
        for (event, goal) in goals {
            let what = format!("there is more of {event:?}");
            self.progress.wait_until(&what, || self.progress.count(event) >= goal);
        }
    }

    /// A signal can come between two statements, so it is sent until a client has reported it. On a
    /// busy core a backend is seldom caught at work, so in the end a lock holds it in its statement.
    fn signal(&mut self, function: &str, role: Role, report: Event) {
        let Self { progress, db, .. } = self;
        let before = progress.count(report);
        let mut tries = 0;
        db.run("BEGIN");
        progress.wait_until(&format!("a client reports {report:?}"), || {
            if progress.count(report) > before {
                return true;
            }
            tries += 1;
            if tries == TRIES_WITHOUT_LOCK {
                db.run("LOCK plain");
            }
            db.run(&format!(
                "SELECT pg_stat_clear_snapshot();
                 SELECT {function}(pid) FROM (SELECT pid FROM pg_stat_activity
                 WHERE application_name = '{role:?}' AND state = 'active' ORDER BY random() LIMIT 1) AS busy"
            ));
            false
        });
        db.run("COMMIT");
    }

    /// Runs a statement until the number that `measure` gives has grown over it.
    fn maintain(&mut self, statement: &str, measure: &str, effect: Event) {
        let Self { progress, db, .. } = self;
        let measured = |db: &mut Session| db.one(measure).parse::<i64>().unwrap();
        progress.wait_until(&format!("{statement} has an effect"), || {
            let before = measured(db);
            if let Err(error) = db.client.batch_execute(statement) {
                assert_eq!(sqlstate(&error), "40P01", "{statement}: {error:?}");
                return false;
            }
            measured(db) > before
        });
        progress.record(effect);
    }

    fn crash(&mut self) {
        self.cluster.pg_ctl(&["restart", "-m", "immediate"]);
        self.db = self.cluster.connect();
        self.progress.record(Event::Recovered);
        let recoveries = self.cluster.log().matches("automatic recovery in progress").count();
        assert_eq!(recoveries, self.progress.count(Event::Recovered));
    }

    fn cause(&mut self, disturbance: Disturbance) {
        match disturbance {
            Disturbance::Cancel(role) => {
                self.signal("pg_cancel_backend", role, Event::Cancelled(role));
            }
            Disturbance::Terminate(role) => {
                self.signal("pg_terminate_backend", role, Event::Terminated(role));
            }
            Disturbance::Prune => self.maintain(
                "CALL sync_prune('0')",
                "SELECT -sum(tombstones) FROM sync_tables",
                Event::Pruned,
            ),
            // Truncation would wait seconds for a moment with no locks on the table.
            Disturbance::Vacuum => self.maintain(
                "VACUUM (TRUNCATE false) plain, parted, receipts, syncfeed.history",
                "SELECT pg_stat_get_vacuum_count('plain'::regclass)",
                Event::Vacuumed,
            ),
            Disturbance::Rewrite => self.maintain(
                "VACUUM FULL plain, high, syncfeed.history",
                "SELECT pg_relation_filenode('plain')",
                Event::Rewritten,
            ),
            Disturbance::Crash => self.crash(),
        }
    }
}

/// Goes through every kind of disturbance, again and again until writers have made this many commits.
pub fn run(cluster: &Cluster, progress: &Progress, random: &mut Rng, commits: usize) {
    let mut disturber = Disturber { cluster, progress, db: cluster.connect() };
    loop {
        for disturbance in shuffled_disturbances(random) {
            disturber.let_clients_work();
            if progress.is_stopped() {
                return;
            }
            disturber.cause(disturbance);
        }
        if progress.count(Event::Committed) >= commits {
            return disturber.let_clients_work();
        }
    }
}
