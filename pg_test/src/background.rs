//! A statement that runs while the test goes on.

use std::thread::JoinHandle;

use crate::{Cluster, Session};

pub struct Background {
    pub pid: i32,
    outcome: JoinHandle<(String, Session)>,
}

impl Background {
    /// On a connection of its own.
    pub fn start(cluster: &Cluster, sql: &str) -> Self {
        Self::on(cluster.connect(), sql)
    }

    pub fn on(mut session: Session, sql: &str) -> Self {
        let (pid, sql) = (session.pid(), sql.to_owned());
        let outcome = std::thread::spawn(move || {
            let error = session.client.batch_execute(&sql).err();
            let state = error.as_ref().map(|error| error.code().map_or("lost", |code| code.code()));
            (state.unwrap_or_default().to_owned(), session)
        });
        Self { pid, outcome }
    }

    /// Its SQLSTATE, which is empty for none, and its notices.
    pub fn end(self) -> (String, Vec<String>) {
        let (state, mut session) = self.outcome.join().unwrap();
        (state, session.notices())
    }
}
