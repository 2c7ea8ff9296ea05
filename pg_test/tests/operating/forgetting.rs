//! `sync_forget_user`

use syncfeed_tests::*;

#[test]
fn a_forgotten_user_leaves_no_id_or_key_behind_and_others_carry_on() {
    let (_cluster, mut db, mut alice) = books("");
    for (table, options) in [("gone", ""), ("elsewhere", ", feed => 'other'")] {
        db.run(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, user_id text); CALL sync_track('{table}', 'user_id' {options});
             INSERT INTO {table} VALUES (9, 'alice'); DELETE FROM {table}"
        ));
    }
    db.run("DROP TABLE gone");
    let mut bob = Device::new("bob");
    bob.sync(&mut db);
    db.run("DELETE FROM books WHERE id IN (1, 4)");
    db.run("CALL sync_forget_user('alice')");
    let kept = "SELECT relid::regclass, owner, key FROM syncfeed.history WHERE num_nonnulls(owner, key) > 0 ORDER BY owner";
    assert_eq!(db.rows(kept), [r#"elsewhere|alice|["9"]"#, r#"books|bob|["4"]"#]);
    assert_eq!(alice.sync_ops(&mut db), ["reset books", "upsert books 2", "upsert books 3"]);
    assert_eq!(bob.sync_ops(&mut db), ["delete books 4"]);
}

#[test]
fn the_id_is_read_as_the_owner_column_reads_it() {
    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let (_cluster, mut db) = database(&[&format!(
        "CREATE TABLE t (id int PRIMARY KEY, u uuid); CALL sync_track('t', 'u'); INSERT INTO t VALUES (1, '{id}'); DELETE FROM t; CREATE ROLE app"
    )]);
    db.refuses("CALL sync_forget_user('alice')", "22P02");
    db.refuses("CALL sync_forget_user(7)", "22P02");
    db.run("CALL sync_forget_user(user_uuid => gen_random_uuid())");
    db.refuses("CALL sync_forget_user(NULL)", "22004");
    db.refuses(&format!("CALL sync_forget_user('{id}', 'Default')"), "55000");
    db.refuses(&format!("SET ROLE app; CALL sync_forget_user('{id}')"), "42501");
    db.refuses(&format!("SET ROLE app; SELECT syncfeed.forget_user('{id}', 'default')"), "42501");
    assert_eq!(db.one("SELECT tombstones FROM sync_tables"), "1");
    db.run(&format!("CALL sync_forget_user('{}')", id.to_uppercase()));
    assert_eq!(db.one("SELECT tombstones FROM sync_tables"), "0");
}
