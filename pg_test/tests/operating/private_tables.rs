//! What an operator may do to the extension's own tables is harmless, or is refused.

use syncfeed_tests::*;

#[test]
fn an_index_of_any_kind_on_the_history_is_kept_up_and_not_read() {
    let (_cluster, mut db, mut alice) = books("");
    for index in [
        "(written_at)",
        "(relid, owner_hash)",
        "(lower(owner))",
        "(key) WHERE owner = 'bob'",
        "USING hash (key)",
        "USING brin (version)",
        "USING gin ((key::jsonb))",
    ] {
        db.run(&format!("CREATE INDEX ON syncfeed.history {index}"));
    }
    // Ours is now the newest.
    db.run("REINDEX INDEX CONCURRENTLY syncfeed.history_relid_owner_hash_is_reset_version_sequence_idx");
    db.run("DELETE FROM books WHERE id IN (1, 4)");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1"]);
    db.run("SET enable_seqscan = off");
    for condition in ["lower(owner) = 'alice'", "owner = 'bob' AND key > ''", "key::jsonb ? '1'"] {
        assert_eq!(
            db.one(&format!("SELECT count(*) FROM syncfeed.history WHERE {condition}")),
            "1"
        );
    }
}

#[test]
fn another_shape_is_refused() {
    let (_cluster, mut db, mut alice) = books("");
    for change in [
        "history ADD note text",
        "history DROP owner",
        "history ALTER version TYPE numeric",
        "history SET UNLOGGED",
        "tracked ADD note text",
        "instance ALTER secret TYPE text",
        "identity DROP function_name",
        "runs ALTER id TYPE text",
        "runs_since_recovery SET LOGGED",
    ] {
        db.refuses(&format!("ALTER TABLE syncfeed.{change}"), "55000");
    }
    db.run("DELETE FROM books WHERE id = 1");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1"]);
}

#[test]
fn emptying_the_history_resets_devices() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("DELETE FROM books WHERE id = 1");
    db.run("SET LOCAL session_replication_role = replica; TRUNCATE syncfeed.history");
    assert_eq!(alice.sync_ops(&mut db), ["reset books", "upsert books 2", "upsert books 3"]);
}
