//! What `sync_tables` tells an operator.

use syncfeed_tests::*;

#[test]
fn the_definition_sets_a_table_up_again_as_it_is() {
    let (_cluster, mut db) = database(&[
        r#"DROP EXTENSION pg_syncfeed; CREATE SCHEMA "Ext"; CREATE EXTENSION pg_syncfeed SCHEMA "Ext"; CREATE SCHEMA "it's";
           SET search_path = "it's", "Ext"; CREATE FUNCTION "Tidy"(text) RETURNS text RETURN lower($1);
           CREATE TABLE m (id int PRIMARY KEY, u text, p text, "in,bound" boolean, spam int, gone int);
           CREATE TABLE "A b" (u text, p text, "At" timestamptz, at int, "it's" int, hidden boolean, PRIMARY KEY (p, u));
           CREATE TABLE g (code text NOT NULL UNIQUE, n bigint);
           CALL sync_track('m', 'u', exclude => '{spam,gone}', notify => true); ALTER TABLE m DROP gone;
           CALL sync_track('g', everyone => true, feed => 'o''ther', key => '{code}', columns => '{}', numbers_as_text => true);
           CALL sync_track('"A b"', 'u', soft_delete => 'hidden', skip_unchanged => true, ignore => '{it''s}');
           CALL sync_track_reads('"A b"', 'p', 'mark', '"Tidy"', 'flag', false);
           CALL sync_track_unread('"A b"', 'm', 'p', inbound => 'in,bound', clamp => true); CALL sync_track_time('"A b"', 'seen');
           CALL sync_merge_rule('"A b"', 'At', max_skew => '36 hours'); CALL sync_merge_rule('"A b"', 'at', '{it''s}', 'row');
           RESET search_path"#,
    ]);
    let settings = r#"SELECT to_jsonb(t) - '{index_bytes,exclude}'::text[] FROM "Ext".sync_tables AS t ORDER BY table_name"#;
    let before = db.rows(settings);
    let definitions =
        db.rows(r#"SELECT definition FROM "Ext".sync_tables ORDER BY table_name DESC"#);
    assert_eq!(
        definitions[0],
        r#"CALL "Ext".sync_track('"it''s".m', owner => 'u', exclude => '{spam}', key => '{id}', notify => true);"#
    );
    for table in db.rows(r#"SELECT quote_literal(tbl) FROM "Ext".sync_tables"#) {
        db.run(&format!(r#"CALL "Ext".sync_untrack({table})"#));
    }
    definitions.iter().flat_map(|calls| calls.lines()).for_each(|call| db.run(call));
    assert_eq!(db.rows(settings), before);
}

#[test]
fn the_state_is_broken_while_the_feed_refuses_the_table() {
    let (cluster, mut db, _) = books("");
    for damage in [
        "DROP INDEX books_sync_idx",
        "ALTER TABLE books DROP CONSTRAINT books_pkey",
        "ALTER TABLE books DISABLE TRIGGER USER",
        "ALTER TABLE books ENABLE ROW LEVEL SECURITY; SET LOCAL ROLE pg_read_all_data",
    ] {
        db.run(&format!("BEGIN; {damage}"));
        assert_eq!(db.one("SELECT state FROM sync_tables"), "broken", "{damage}");
        db.refuses("SELECT sync_pull('alice')", "55000");
        db.run("ROLLBACK");
    }
    for migration in ["LOCK books", "REINDEX INDEX books_pkey"] {
        db.run(&format!("BEGIN; {migration}"));
        assert_eq!(
            cluster.connect().one("SET statement_timeout = '1min'; SELECT state FROM sync_tables"),
            "ready"
        );
        db.run("ROLLBACK");
    }
}

#[test]
fn a_monitoring_role_sees_every_table_and_none_of_its_rows() {
    let (_cluster, mut db) = database(&[
        "CREATE SCHEMA closed; CREATE TABLE closed.t (id int PRIMARY KEY, u text); CALL sync_track('closed.t', 'u');
         ALTER TABLE closed.t DISABLE TRIGGER zzz_syncfeed_stamp; CREATE ROLE watcher IN ROLE pg_monitor; CREATE ROLE stranger",
    ]);
    let seen = "SELECT (SELECT string_agg(state, '') FROM sync_tables AS t WHERE to_json(t) IS NOT NULL), (SELECT count(*) FROM sync_check())";
    assert_eq!(db.one(&format!("SET ROLE stranger; {seen}")), "|0");
    assert_eq!(db.one(&format!("SET ROLE watcher; {seen}")), "broken|1");
    db.refuses("SELECT sync_pull('x')", "42501");
}
