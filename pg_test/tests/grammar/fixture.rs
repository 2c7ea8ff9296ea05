//! The tracked table `t` that each row starts from, and what it should publish after any DDL.
//!
//! Rows may do as they like, so long as the owner stays the second column, `n` stays a number, and
//! just the columns named `secret...` are unpublished.

use syncfeed_tests::{Cluster, Session};

use crate::rows::Setup;

/// A tracked table that no row concerns, so that none may reset it.
const DATABASE: &str = "
    CREATE EXTENSION pg_syncfeed; CREATE EXTENSION citext;
    CREATE ACCESS METHOD other_heap TYPE TABLE HANDLER heap_tableam_handler; CREATE FOREIGN DATA WRAPPER nowhere;
    CREATE SERVER far FOREIGN DATA WRAPPER nowhere;
    CREATE TABLE bystander (id int PRIMARY KEY); CALL sync_track('bystander', everyone => true)";

const NEW_SCHEMAS: &str =
    "DROP SCHEMA IF EXISTS app, other, renamed CASCADE; CREATE SCHEMA app; CREATE SCHEMA other";

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, u text, n int, title text, secret text)";

const PARTITIONS: &str = "PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (13);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (13) TO (100);
    CREATE TABLE vacant PARTITION OF t FOR VALUES FROM (100) TO (200)";

/// The keys sort differently as text, and the two owners are one under citext.
const ROWS: &str = "
    INSERT INTO t SELECT id, CASE WHEN id % 4 = 0 THEN 'ANN' ELSE 'ann' END, id, 'book ' || id, 'hidden'
    FROM generate_series(1, 24) id";

pub fn cluster() -> Cluster {
    let cluster = Cluster::start_with(&[
        "allow_in_place_tablespaces = on",
        // Its snapshots would keep deleted rows from the VACUUM of a step.
        "autovacuum = off",
        "search_path = 'app, public'",
        "wal_level = minimal",
        "max_wal_senders = 0",
    ]);
    let mut db = cluster.connect();
    db.run("CREATE ROLE other");
    db.run("CREATE TABLESPACE spare LOCATION ''");
    cluster
}

pub struct Fixture {
    /// Runs the DDL and the writes.
    pub db: Session,
    /// Serves the devices, so that its cache has to hear of the DDL from another connection.
    pub reader: Session,
    /// The owner of the first row.
    pub user: String,
    oid: String,
    numbers_as_text: bool,
}

/// The table as the catalogs have it now.
pub struct Table {
    pub name: String,
    /// The condition that a row is the user's.
    pub owned: String,
    /// The query of what a mirror must hold.
    pub published: String,
}

/// An error in one line.
pub fn describe(error: &postgres::Error) -> String {
    match error.as_db_error() {
        Some(error) => format!("{} {}", error.code().code(), error.message()),
        None => error.to_string(),
    }
}

impl Fixture {
    pub fn create(cluster: &Cluster, database: &str) -> Self {
        cluster.connect().run(&format!("CREATE DATABASE {database}"));
        let [mut db, reader] = [(); 2].map(|()| Session::open(&cluster.url(database)));
        db.run(DATABASE);
        Self { db, reader, user: String::new(), oid: String::new(), numbers_as_text: false }
    }

    pub fn execute(&mut self, sql: &str) -> Result<(), String> {
        let result = self.db.client.batch_execute(sql);
        result.map_err(|error| format!("{} in {sql}", describe(&error)))
    }

    pub fn rebuild(&mut self, setup: &Setup) -> Result<(), String> {
        let partitions = if setup.partitioned { PARTITIONS } else { "" };
        self.execute(&format!("{NEW_SCHEMAS}; {TABLE} {partitions}; {ROWS}"))?;
        setup.statements.iter().try_for_each(|statement| self.execute(statement))?;
        let options: String = setup.track_options.iter().flat_map(|each| [", ", each]).collect();
        // In a transaction block it needs no background worker, which is quicker.
        self.execute(&format!(
            "SELECT; CALL sync_track('t', 'u', exclude => '{{secret}}'{options})"
        ))?;
        self.oid = self.db.one("SELECT 't'::regclass::oid");
        self.user = self.db.one("SELECT u FROM t WHERE n = 1");
        self.numbers_as_text = options.contains("numbers_as_text");
        Ok(())
    }

    pub fn table(&mut self) -> Table {
        let Self { db, user, oid, numbers_as_text, .. } = self;
        let described = db.one(&format!(
            "SELECT (pg_identify_object('pg_class'::regclass, {oid}, 0)).identity, min(attname::text) FILTER (WHERE attnum = 2),
                    string_agg(attname || CASE WHEN NOT {numbers_as_text} THEN ''
                                               WHEN atttypid::regtype::text IN ('bigint', 'numeric') THEN '::text'
                                               WHEN atttypid::regtype::text IN ('bigint[]', 'numeric[]') THEN '::text[]'
                                               ELSE '' END, ', ')
             FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped AND attname !~ '^secret'"
        ));
        let [name, owner, columns] = described.split('|').collect::<Vec<_>>().try_into().unwrap();
        let owned = format!("{owner} = '{user}'");
        let published = format!("SELECT {columns} FROM {name} WHERE {owned}");
        Table { name: name.to_owned(), owned, published }
    }

    /// Updates every row, and deletes some of the user's.
    pub fn write_and_delete(&mut self, table: &Table, deletes: usize) -> Result<(), String> {
        let Table { name, owned, .. } = table;
        self.execute(&format!(
            "UPDATE {name} SET n = n + 100;
             DELETE FROM {name} WHERE n IN (SELECT n FROM {name} WHERE {owned} ORDER BY n LIMIT {deletes})"
        ))
    }
}
