//! A pooled connection that is safe to abandon.
//!
//! When a client hangs up, its handler is dropped in mid-query. Put back as it is, the connection
//! would make the next request wait behind that query, and the query would keep its locks.

use std::time::Duration;

use deadpool_postgres::Object;
use postgres_native_tls::MakeTlsConnector;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_util::task::task_tracker::TaskTrackerToken;

const CANCEL_ATTEMPTS: u32 = 10;
const PATIENCE: Duration = Duration::from_secs(1);

/// It holds `None` only once it has ended.
pub struct Lease(Option<Held>);

struct Held {
    connection: Object,
    tls: MakeTlsConnector,
    is_committing: bool,
    /// A shutdown waits for this to be dropped.
    _tracked: TaskTrackerToken,
}

impl Lease {
    pub fn new(connection: Object, tls: MakeTlsConnector, tracked: TaskTrackerToken) -> Self {
        Self(Some(Held { connection, tls, is_committing: false, _tracked: tracked }))
    }

    fn held(&mut self) -> &mut Held {
        self.0.as_mut().expect("a lease is consumed when it ends")
    }

    pub fn connection(&mut self) -> &Client {
        &self.held().connection
    }

    /// A commit is never cancelled: that would end its wait for a synchronous standby, and show others a write that no standby has.
    pub async fn commit(mut self) -> Result<(), tokio_postgres::Error> {
        self.held().is_committing = true;
        self.end_with("COMMIT").await
    }

    pub async fn roll_back(self) -> Result<(), tokio_postgres::Error> {
        self.end_with("ROLLBACK").await
    }

    async fn end_with(mut self, command: &str) -> Result<(), tokio_postgres::Error> {
        let outcome = self.connection().batch_execute(command).await;
        self.0 = None;
        outcome
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let (Some(held), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(held.abandon());
        }
    }
}

impl Held {
    /// It keeps its place in the pool meanwhile, so that abandoned requests cannot pile up in Postgres.
    async fn abandon(self) {
        let Self { connection, tls, is_committing, _tracked } = self;
        if is_committing {
            let _ = connection.check_connection().await;
        } else {
            cancel(&connection, &tls).await;
        }
        // It is closed, since a cancel that comes late would hit its next request.
        drop(Object::take(connection));
    }
}

/// Postgres ignores a cancel that overtakes its statement, so it is sent until the connection is free.
async fn cancel(connection: &Client, tls: &MakeTlsConnector) {
    let cancel_and_wait = || async {
        let _ = connection.cancel_token().cancel_query(tls.clone()).await;
        connection.check_connection().await
    };
    for _ in 0..CANCEL_ATTEMPTS {
        if timeout(PATIENCE, cancel_and_wait()).await.is_ok() {
            return;
        }
    }
}
