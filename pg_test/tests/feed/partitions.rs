//! A call goes only to the partitions that its owners and keys can be in.

use syncfeed_tests::*;

const COLUMNS: &str = "id int, user_id text, page int, PRIMARY KEY (user_id, id)";

/// Ids 0 to 199, in so many partitions.
fn by_id(table: &str, count: u32) -> String {
    let step = 200 / count;
    let partition = |n: u32| {
        let (first, end) = (n * step, n * step + step);
        format!(
            "CREATE TABLE {table}_{n} PARTITION OF {table} FOR VALUES FROM ({first}) TO ({end});"
        )
    };
    (0..count).map(partition).collect()
}

fn by_hash(table: &str, count: u32) -> String {
    let partition = |n| {
        format!(
            "CREATE TABLE {table}_{n} PARTITION OF {table} FOR VALUES WITH (MODULUS {count}, REMAINDER {n});"
        )
    };
    (0..count).map(partition).collect()
}

fn push(table: &str, user: &str, ids: impl Iterator<Item = u32>, page: u32) -> String {
    let change = |id| serde_json::json!({"table": table, "op": "upsert", "key": {"user_id": user, "id": id}, "data": {"page": page}});
    let changes = serde_json::Value::from_iter(ids.map(change));
    format!("SELECT DISTINCT outcome FROM sync_push('{user}', '{changes}', '{table}')")
}

fn device(user: &str, feed: &str) -> Device {
    let mut device = Device::retaining(user);
    device.feed = feed.to_owned();
    device
}

/// The relations that the statement leaves locked, on a connection that has cached nothing.
fn locks(cluster: &Cluster, sql: &str) -> u32 {
    let mut db = cluster.connect();
    db.run(&format!("BEGIN; {sql}"));
    let count =
        db.one("SELECT count(DISTINCT relation) FROM pg_locks WHERE pid = pg_backend_pid()");
    db.run("ROLLBACK");
    count.parse().unwrap()
}

/// `@` is the table. Some have keys that cannot rule a partition out, and one numbers its columns otherwise.
fn layouts() -> Vec<String> {
    let of = "PARTITION OF @";
    vec![
        format!("RANGE (id); {}", by_id("@", 40)),
        format!("HASH (user_id); {}", by_hash("@", 5)),
        format!("HASH (user_id, id); {}", by_hash("@", 5)),
        format!("LIST (user_id); CREATE TABLE @_0 {of} FOR VALUES IN ('a', 'c', NULL); CREATE TABLE @_1 {of} DEFAULT"),
        format!(
            "RANGE (user_id, id); CREATE TABLE @_0 {of} FOR VALUES FROM ('a', MINVALUE) TO ('b', 70);
             CREATE TABLE @_1 {of} FOR VALUES FROM ('b', 90) TO ('c', 9); CREATE TABLE @_2 {of} DEFAULT"
        ),
        format!(
            "RANGE (id); CREATE TABLE @_0 {of} FOR VALUES FROM (0) TO (100) PARTITION BY HASH (user_id); {}
             CREATE TABLE @_1 (page int, user_id text NOT NULL, id int NOT NULL) PARTITION BY HASH (user_id); {}
             ALTER TABLE @ ATTACH PARTITION @_1 DEFAULT",
            by_hash("@_0", 3),
            by_hash("@_1", 2)
        ),
        format!("RANGE (user_id text_pattern_ops); CREATE TABLE @_0 {of} FOR VALUES FROM ('b') TO ('c'); CREATE TABLE @_1 {of} DEFAULT"),
    ]
}

#[test]
fn random_writes_and_pushes_reach_devices_however_a_table_is_partitioned() {
    let (mut random, users) = (seeded(31), ["a", "b", "c"]);
    let (_cluster, mut db) = database(&[
        "CREATE FUNCTION others(who text) RETURNS SETOF text STABLE BEGIN ATOMIC SELECT unnest(array_remove('{a,b,c}', who)); END",
    ]);
    for (number, layout) in layouts().iter().enumerate() {
        for (table, options) in
            [(format!("own{number}"), ""), (format!("shared{number}"), ", groups => 'others'")]
        {
            db.run(&format!(
                "CREATE TABLE @ ({COLUMNS}) PARTITION BY {layout}; CALL sync_track('@', 'user_id', feed => '@' {options})"
            ).replace('@', &table));
            let mut devices = users.map(|user| device(user, &table));
            for page in 0..9 {
                let [user, other] = [(); 2].map(|()| users[random.usize(..3)]);
                let ids = format!("id % 5 = {}", random.u32(..5));
                db.run(&format!(
                    "DELETE FROM {table} WHERE {ids} AND user_id IN ('{user}', '{other}');
                     INSERT INTO {table} SELECT id, '{user}', 0 FROM generate_series({page}, 199, 7) id ON CONFLICT DO NOTHING;
                     UPDATE {table} SET user_id = '{other}' WHERE {ids} AND user_id = '{user}' AND id % 2 = 0"
                ));
                if options.is_empty() {
                    assert_eq!(
                        db.rows(&push(&table, other, (page..200).step_by(23), page + 1)),
                        ["applied"]
                    );
                }
                let device = &mut devices[random.usize(..3)];
                device.page_size = random.i32(3..40);
                device.sync(&mut db);
                let test = if options.is_empty() { "=" } else { "<>" };
                device.assert_mirrors(
                    &mut db,
                    &table,
                    &format!("SELECT * FROM {table} WHERE user_id {test} '{}'", device.user),
                );
            }
        }
    }
}

#[test]
fn deletes_pushes_and_children_go_to_the_partition_of_their_key() {
    let (cluster, mut db) = database(&[]);
    let [few, many] = [("few", 2), ("many", 50)].map(|(table, count)| {
        db.run(&format!(
            "CREATE TABLE @ (id int PRIMARY KEY, user_id text NOT NULL, page int) PARTITION BY RANGE (id); {}
             INSERT INTO @ SELECT generate_series(0, 199), 'a'; CALL sync_track('@', 'user_id', feed => '@', key => '{{user_id,id}}');
             CREATE TABLE @_notes (id serial PRIMARY KEY, book int REFERENCES @);
             CALL sync_track('@_notes', 'user_id', feed => '@_notes', parent => 'book')",
            by_id("@", count)
        ).replace('@', table));
        let mut device = device("a", table);
        device.sync(&mut db);
        let pushing = |page| push(table, "a", 0..200, page);
        let one_change = push(table, "a", 7..8, 9);
        let child = format!("INSERT INTO {table}_notes (book) VALUES (199)");
        let locked = [&one_change, &child].map(|sql| i64::from(locks(&cluster, sql)));
        db.run(&pushing(1));
        let pushed = db.buffers(&pushing(2));
        db.run(&format!("DELETE FROM {table}"));
        let pull = format!("SELECT sync_pull('a', '{}', feed => '{table}')", device.cursor.unwrap());
        db.run(&pull);
        [locked[0], locked[1], pushed, db.buffers(&pull)]
    });
    assert!(few.iter().zip(many).all(|(few, many)| many < 3 * few), "{few:?} {many:?}");
}

#[test]
fn a_call_locks_only_the_partitions_of_its_owners() {
    let (cluster, mut db) = database(&[
        "CREATE FUNCTION two(text) RETURNS SETOF text STABLE BEGIN ATOMIC VALUES ('a'), ('b'); END",
    ]);
    let [few, many] = [("few", 1), ("many", 50)].map(|(table, count)| {
        db.run(&format!(
            "CREATE TABLE @ ({COLUMNS}) PARTITION BY HASH (user_id); {} INSERT INTO @ VALUES (1, 'a');
             CALL sync_track('@', 'user_id', feed => '@'); CALL sync_track_reads('@', 'id')",
            by_hash("@", count)
        ).replace('@', table));
        let pull = format!("SELECT sync_pull('a', feed => '{table}')");
        let own = [&pull, &format!("SELECT mark_peer_read('a', 1, 5, '{table}')")].map(|sql| locks(&cluster, sql));
        db.run(&format!("CALL sync_untrack_reads('{table}'); CALL sync_track('{table}', 'user_id', feed => '{table}', groups => 'two')"));
        [own[0], own[1], locks(&cluster, &pull)]
    });
    assert!(few.iter().zip(many).all(|(few, many)| many <= few + 1), "{few:?} {many:?}");
}

#[test]
fn unread_counts_and_a_clamped_mark_lock_only_the_users_messages() {
    let (cluster, mut db) = database(&[]);
    let [few, many] = [("few", 1), ("many", 50)].map(|(table, count)| {
        db.run(&format!(
            "CREATE TABLE @ (id int, user_id text, peer text, PRIMARY KEY (user_id, id)) PARTITION BY HASH (user_id); {}
             CREATE TABLE @_reads (user_id text, peer text, PRIMARY KEY (user_id, peer));
             INSERT INTO @ SELECT id, user_id, 'p' FROM generate_series(1, 3) id, unnest('{{a,b,c}}'::text[]) user_id;
             INSERT INTO @_reads VALUES ('a', 'p'); CALL sync_track('@', 'user_id'); CALL sync_track('@_reads', 'user_id');
             CALL sync_track_reads('@_reads', 'peer'); CALL sync_track_unread('@_reads', '@', 'peer', clamp => true)",
            by_hash("@", count)
        ).replace('@', table));
        let counts = format!("SELECT * FROM sync_unread_counts('a', '{table}_reads')");
        let mark = format!("SELECT mark_peer_read('a', 'p', 9, '{table}_reads')");
        let held = [&counts, &mark].map(|sql| locks(&cluster, sql));
        assert_eq!(db.one(&counts), "p|0|3");
        db.run(&mark);
        assert_eq!(db.one(&counts), "p|3|0");
        held
    });
    assert!(few.iter().zip(many).all(|(few, many)| many <= few + 1), "{few:?} {many:?}");
}

fn by_user() -> (Cluster, Session) {
    database(&[&format!(
        "CREATE TABLE books ({COLUMNS}) PARTITION BY LIST (user_id); CREATE TABLE of_alice PARTITION OF books FOR VALUES IN ('alice');
         CREATE TABLE of_others PARTITION OF books DEFAULT; CALL sync_track('books', 'user_id');
         INSERT INTO books VALUES (1, 'alice'), (2, 'bob')"
    )])
}

#[test]
fn a_broken_partition_stops_the_users_whose_rows_it_can_hold() {
    let (_cluster, mut db) = by_user();
    db.run("ALTER TABLE of_others DISABLE TRIGGER ALL");
    assert_eq!(Device::new("alice").sync_ops(&mut db), ["reset books", "upsert books 1 alice"]);
    db.refuses("SELECT sync_pull('bob')", "55000");
    db.refuses(&push("books", "bob", 2..3, 1).replace(", 'books')", ")"), "55000");
    assert_eq!(db.one("SELECT state FROM sync_tables"), "broken");
}

/// The call has its snapshot when it comes to the partition's lock.
#[test]
fn a_pull_that_waits_for_a_partition_starts_over_if_its_rows_have_moved() {
    for (user, change) in [
        ("alice", "ALTER TABLE of_alice SET ACCESS METHOD other"),
        ("bob", "CREATE TABLE of_bob (LIKE books); WITH moved AS (DELETE FROM of_others RETURNING *) INSERT INTO of_bob TABLE moved;
                 ALTER TABLE books ATTACH PARTITION of_bob FOR VALUES IN ('bob')"),
    ] {
        let (cluster, mut db) = by_user();
        db.run("CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler");
        db.run(&format!("BEGIN; {change}"));
        let (mut reader, mut device) = (cluster.connect(), Device::new(user));
        let pid = reader.pid();
        std::thread::scope(|scope| {
            scope.spawn(|| device.page(&mut reader));
            cluster.connect().wait_until_blocked(pid);
            db.run("COMMIT");
        });
        device.assert_mirrors(&mut db, "books", &format!("SELECT * FROM books WHERE user_id = '{user}'"));
    }
}

#[test]
fn a_pull_locks_partitions_in_the_order_that_a_migration_does() {
    let (cluster, mut db) = database(&[&format!(
        "CREATE TABLE books ({COLUMNS}) PARTITION BY RANGE (id); {} CALL sync_track('books', 'user_id')",
        by_id("books", 2)
    )]);
    db.run("BEGIN; TRUNCATE books_0");
    let pull = Background::start(&cluster, "SELECT sync_pull('alice')");
    cluster.connect().wait_until_blocked(pull.pid);
    db.run("LOCK books_1 NOWAIT; COMMIT");
    assert_eq!(pull.end().0, "");
}

#[test]
fn the_check_warns_before_reads_run_out_of_locks() {
    let cluster = Cluster::start_with(&[
        "max_locks_per_transaction = 20",
        "max_connections = 10",
        "max_prepared_transactions = 0",
    ]);
    let mut db = cluster.connect();
    for (table, column) in [("by_owner", "user_id"), ("by_id", "id")] {
        db.run(&format!(
            "CREATE TABLE {table} ({COLUMNS}) PARTITION BY HASH ({column}); {} CALL sync_track('{table}', 'user_id', feed => '{table}')",
            by_hash(table, 20)
        ));
    }
    let warning = |feed: &str, locks: u32| {
        format!(
            "warning|one read of feed \"{feed}\" can lock {locks} relations, and all connections together have room for 200"
        )
    };
    let warnings = "SELECT severity, problem FROM sync_check() WHERE problem ~ 'can lock'";
    assert_eq!(db.rows(warnings), [warning("by_id", 21)]);
    db.run("ALTER TABLE by_owner ENABLE ROW LEVEL SECURITY");
    assert_eq!(db.rows(warnings), [warning("by_id", 21), warning("by_owner", 61)]);
}
