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

const CANCEL_ATTEMPTS: u32 = 10;
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Lease {
    /// It is `None` only once the lease has ended.
    connection: Option<Object>,
    tls: MakeTlsConnector,
}

impl Lease {
    pub fn new(connection: Object, tls: MakeTlsConnector) -> Self {
        Self { connection: Some(connection), tls }
    }

    pub fn connection(&mut self) -> &mut Client {
        self.connection.as_mut().expect("a lease is consumed when it ends")
    }

    /// For a connection on which nothing is running.
    pub fn give_back(mut self) {
        self.connection = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let (Some(connection), Ok(runtime)) = (self.connection.take(), Handle::try_current()) {
            runtime.spawn(cancel_and_close(connection, self.tls.clone()));
        }
    }
}

/// It keeps its place in the pool meanwhile, so that abandoned requests cannot pile up in Postgres.
async fn cancel_and_close(connection: Object, tls: MakeTlsConnector) {
    let cancel_and_wait = || async {
        let _ = connection.cancel_token().cancel_query(tls.clone()).await;
        connection.check_connection().await
    };
    // Postgres ignores a cancel that overtakes its statement.
    for _ in 0..CANCEL_ATTEMPTS {
        if timeout(PATIENCE, cancel_and_wait()).await.is_ok() {
            break;
        }
    }
    // And one that comes late would hit the next request.
    drop(Object::take(connection));
}
