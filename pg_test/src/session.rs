//! A connection whose calls fail the test unless they do what is asked.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use postgres::error::DbError;
use postgres::fallible_iterator::FallibleIterator;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};

pub struct Session {
    pub client: Client,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Session {
    pub fn open(url: &str) -> Self {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&notices);
        let mut config: Config = url.parse().unwrap();
        config.notice_callback(move |notice| sink.lock().unwrap().push(notice.to_string()));
        Self { client: config.connect(NoTls).unwrap(), notices }
    }

    /// Several statements in one string share a transaction, so a CALL runs online only when alone.
    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// Each row as its values joined by `|`, with nothing for a NULL.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        let messages = match self.client.simple_query(sql) {
            Ok(messages) => messages,
            Err(error) => panic!("{sql}\n{error:?}"),
        };
        let joined = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|i| row.get(i).unwrap_or("")).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        });
        joined.collect()
    }

    #[track_caller]
    pub fn one(&mut self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql}");
        rows.remove(0)
    }

    #[track_caller]
    pub fn error(&mut self, sql: &str) -> DbError {
        match self.client.simple_query(sql) {
            Ok(_) => panic!("no error from {sql}"),
            Err(error) => error.as_db_error().unwrap_or_else(|| panic!("{sql}\n{error:?}")).clone(),
        }
    }

    /// Asserts that the statement fails with this SQLSTATE and a hint.
    #[track_caller]
    pub fn refuses(&mut self, sql: &str, sqlstate: &str) -> DbError {
        let error = self.error(sql);
        assert_eq!(error.code().code(), sqlstate, "{sql}\n{error}");
        assert!(error.hint().is_some(), "no hint: {sql}\n{error}");
        error
    }

    /// The notices and warnings since the last call, as `NOTICE: message`.
    pub fn notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock().unwrap())
    }

    /// Runs the statement, and returns the messages of its warnings.
    #[track_caller]
    pub fn warnings(&mut self, sql: &str) -> Vec<String> {
        self.notices();
        self.run(sql);
        let warning =
            |notice: &String| Some(notice.strip_prefix("WARNING: ")?.lines().next()?.to_owned());
        self.notices().iter().filter_map(warning).collect()
    }

    /// The payloads of all notifications committed so far. They arrive in commit order, so our own
    /// marks the end.
    pub fn notifications(&mut self) -> Vec<serde_json::Value> {
        self.run("LISTEN end_marker; NOTIFY end_marker");
        let mut notifications = self.client.notifications();
        let arriving = notifications.timeout_iter(Duration::from_secs(60));
        let wanted = arriving.take_while(|notification| Ok(notification.channel() != "end_marker"));
        wanted
            .map(|notification| Ok(serde_json::from_str(notification.payload()).unwrap()))
            .collect()
            .unwrap()
    }

    /// How many buffers a statement reads, which no other load can change.
    #[track_caller]
    pub fn buffers(&mut self, sql: &str) -> i64 {
        let plan = self.one(&format!("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {sql}"));
        let plan: serde_json::Value = plan.parse().unwrap();
        let count = |name: &str| plan[0]["Plan"][name].as_i64().unwrap();
        count("Shared Hit Blocks") + count("Shared Read Blocks")
    }

    pub fn pid(&mut self) -> i32 {
        self.one("SELECT pg_backend_pid()").parse().unwrap()
    }

    /// Polls until a query of one boolean gives true.
    #[track_caller]
    pub fn wait_for(&mut self, sql: &str) {
        crate::wait_until(sql, || self.one(sql) == "t");
    }

    #[track_caller]
    pub fn wait_until_blocked(&mut self, pid: i32) {
        self.wait_for(&format!("SELECT cardinality(pg_blocking_pids({pid})) > 0"));
    }
}
