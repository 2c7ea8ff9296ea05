//! Parents and filters through a dump, and on a standby.

use syncfeed_tests::{Cluster, Device, NOTHING, Session};

use crate::support::replication::standby_of;
use crate::support::restore::{Dump, Format};

/// The child sorts first, so a restore loads it before its parent.
pub const TABLES: &str = "
    CREATE TYPE stage AS ENUM ('draft', 'open'); CREATE FUNCTION is_shown(stage) RETURNS boolean IMMUTABLE RETURN $1 <> 'draft';
    CREATE TABLE decks (id int PRIMARY KEY, user_id text); INSERT INTO decks VALUES (1, 'alice'), (2, 'bob');
    CREATE TABLE cards (id int PRIMARY KEY, deck_id int REFERENCES decks ON DELETE CASCADE, stage stage DEFAULT 'open');
    INSERT INTO cards VALUES (10, 1, 'open'), (11, 1, 'draft'), (20, 2, 'open');
    CALL sync_track('decks', 'user_id')";
const TRACK: &str =
    "CALL sync_track('cards', 'user_id', parent => 'deck_id', filter => 'is_shown(stage)')";

fn create(db: &mut Session) {
    db.run(TABLES);
    db.run(TRACK);
}

const FIRST_SYNC: [&str; 4] = ["reset decks", "upsert decks 1", "reset cards", "upsert cards 10"];

#[test]
fn they_survive_a_dump_and_a_restore_over_themselves() {
    for format in [Format::Plain, Format::Custom, Format::Parallel] {
        let cluster = Cluster::start();
        create(&mut cluster.connect());
        let dump = Dump::take(&cluster, format, &[]);
        let mut restored = dump.restore(&cluster);
        if matches!(format, Format::Custom) {
            restored = dump.restore_into(&cluster, "restored", &["--clean"]);
        }
        let mut alice = Device::new("alice");
        assert_eq!(alice.sync_ops(&mut restored), FIRST_SYNC);
        restored.run("DELETE FROM decks WHERE id = 1; UPDATE decks SET user_id = 'alice'; INSERT INTO cards VALUES (21, 2), (22, 2)");
        restored.run("UPDATE cards SET stage = 'draft' WHERE id = 22");
        alice.sync(&mut restored);
        alice.assert_mirrors(&mut restored, "cards", "SELECT * FROM cards WHERE id IN (20, 21)");
        assert_eq!(restored.rows("SELECT * FROM sync_check()"), NOTHING);
        restored.refuses("DROP TABLE decks CASCADE", "2BP01");
        restored.refuses("DROP FUNCTION is_shown", "2BP01");
    }
}

#[test]
fn a_link_is_restored_and_followed_at_the_higher_isolation_levels() {
    for level in ["repeatable read", "serializable"] {
        let cluster = Cluster::start();
        let mut db = cluster.connect();
        create(&mut db);
        db.run(&format!("ALTER ROLE postgres SET default_transaction_isolation = '{level}'"));
        let mut restored = Dump::take(&cluster, Format::Plain, &[]).restore(&cluster);
        assert_eq!(restored.one("SHOW transaction_isolation"), level);
        restored
            .run("INSERT INTO cards VALUES (21, 2); UPDATE decks SET user_id = 'eve' WHERE id = 2");
        assert_eq!(
            restored.rows("SELECT id, user_id FROM cards ORDER BY id"),
            ["10|alice", "11|alice", "20|eve", "21|eve"]
        );
        assert_eq!(restored.rows("SELECT * FROM sync_check()"), NOTHING);
    }
}

#[test]
fn a_child_that_is_restored_without_its_parent_is_refused() {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    create(&mut db);
    db.run("ALTER TABLE cards DROP CONSTRAINT cards_deck_id_fkey");
    let mut restored =
        Dump::take(&cluster, Format::Plain, &["--exclude-table=decks"]).restore(&cluster);
    restored.refuses("SELECT sync_pull('alice')", "55000");
    restored.refuses("INSERT INTO cards VALUES (12, 1)", "55000");
    assert!(restored.one("SELECT problem FROM sync_check()").contains("\"decks\" is missing"));
    restored.run("CALL sync_untrack('cards'); INSERT INTO cards VALUES (12, 1)");
}

#[test]
fn a_standby_filters_and_checks_as_its_primary_does() {
    let primary = Cluster::start();
    create(&mut primary.connect());
    let (_standby, mut replica) = standby_of(&primary);
    assert_eq!(Device::new("alice").sync_ops(&mut replica), FIRST_SYNC);
    assert_eq!(replica.rows("SELECT * FROM sync_check()"), NOTHING);
}
