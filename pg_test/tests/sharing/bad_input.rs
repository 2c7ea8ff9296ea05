//! What `sync_track`, `sync_share` and `sync_unshare` refuse, and the spellings that they take.

use syncfeed_tests::NOTHING;

use super::*;

const FUNCTIONS: &str = "
    CREATE FUNCTION fickle(text) RETURNS SETOF bigint LANGUAGE sql AS 'SELECT 1';
    CREATE FUNCTION single(text) RETURNS bigint STABLE RETURN 1;
    CREATE FUNCTION of_nobody() RETURNS SETOF bigint STABLE BEGIN ATOMIC SELECT 1; END;
    CREATE FUNCTION of_a_date(date) RETURNS SETOF bigint STABLE BEGIN ATOMIC SELECT 1; END;
    CREATE FUNCTION of_a_number(int) RETURNS SETOF bigint STABLE BEGIN ATOMIC SELECT 1; END;
    CREATE FUNCTION words(text) RETURNS SETOF text STABLE BEGIN ATOMIC SELECT 'a'; END;
    CREATE FUNCTION pairs(text) RETURNS TABLE (a bigint, b bigint) STABLE BEGIN ATOMIC SELECT 1, 2; END;
    CREATE FUNCTION twice(text) RETURNS SETOF bigint STABLE BEGIN ATOMIC SELECT 1; END;
    CREATE FUNCTION twice(varchar) RETURNS SETOF bigint STABLE BEGIN ATOMIC SELECT 1; END;
    CREATE FUNCTION pg_temp.brief(text) RETURNS SETOF bigint STABLE BEGIN ATOMIC SELECT 1; END;
    ALTER TABLE messages ADD team bigint, ADD sent date";

#[test]
fn an_unfit_function_is_named_with_its_fault() {
    let (_cluster, mut db, _) = chat();
    db.run(FUNCTIONS);
    db.run("CALL sync_track('members', 'user_id')");
    let mut ann = synced("ann", &mut db);
    for (function, sqlstate, fault) in [
        ("absent", "42883", "does not exist"),
        ("nowhere.my_channels", "42883", "does not exist"),
        ("my_channels(uuid)", "42883", "does not exist"),
        ("my_channels(nothing)", "42883", "does not exist"),
        ("my channels; --", "42883", "does not exist"),
        ("", "42883", "does not exist"),
        ("pg_temp.brief(text)", "42883", "does not exist"),
        ("fickle", "42804", "volatile"),
        ("single", "42804", "a set"),
        ("of_nobody", "42804", "take one"),
        ("of_a_date", "42804", "take one"),
        ("of_a_number", "42804", "text user ids"),
        ("words", "42804", "returns text"),
        ("pairs", "42804", "returns record"),
        ("twice", "42725", "several"),
    ] {
        for call in ["sync_track('messages', 'channel_id'", "sync_share('messages', 'team'"] {
            let error = db.refuses(&format!("CALL {call}, groups => '{function}')"), sqlstate);
            assert!(
                error.message().contains(function) && error.message().contains(fault),
                "{error}"
            );
        }
    }
    assert_eq!(ann.sync_ops(&mut db), NOTHING);
}

#[test]
fn a_function_is_found_as_people_type_it() {
    let (_cluster, mut db, mut ann) = chat();
    db.run("CREATE FUNCTION my_channels(uuid) RETURNS SETOF bigint STABLE BEGIN ATOMIC SELECT 1; END; CALL sync_track('members', 'user_id')");
    ann.sync(&mut db);
    for typed in [
        "MY_CHANNELS",
        " my_channels() ",
        "public.my_channels",
        "\"my_channels\"",
        "my_channels (TEXT)",
    ] {
        db.run(&format!("CALL sync_track('messages', 'channel_id', groups => '{typed}')"));
        assert_eq!(ann.sync_ops(&mut db), NOTHING, "{typed}");
    }
    db.run(r#"CREATE SCHEMA app; CREATE FUNCTION app."myRooms"(text) RETURNS TABLE (id int) STABLE BEGIN ATOMIC SELECT 3; END"#);
    db.run("SET search_path = app, public");
    db.run("CALL sync_track('messages', 'channel_id', groups => 'myRooms')");
    db.run("RESET search_path");
    assert_eq!(
        ann.sync_ops(&mut db),
        ["reset messages", "upsert messages 31", "upsert messages 32"]
    );
}

#[test]
fn a_call_that_would_send_rows_to_the_wrong_people_is_refused() {
    let (_cluster, mut db, _) = chat();
    db.run(FUNCTIONS);
    db.run(
        "CALL sync_share('messages', 'body', 'words');
         CREATE TABLE genres (id text PRIMARY KEY); CALL sync_track('genres', everyone => true);
         CREATE TABLE letters (id int PRIMARY KEY, a text, b text, team text); CALL sync_track('letters', 'a');
         CALL sync_share('letters', 'team', 'words');
         CALL sync_track('members', 'user_id'); CALL sync_track_reads('members', 'channel_id');
         CREATE TABLE loose (id text PRIMARY KEY)",
    );
    let mut ann = synced("ann", &mut db);
    for (call, sqlstate, named) in [
        ("sync_track('messages', 'channel_id')", "22023", "my_channels"),
        ("sync_track('messages', 'sender')", "22023", "my_channels"),
        ("sync_track('messages', everyone => true)", "22023", "my_channels"),
        ("sync_track('letters', 'team')", "22023", "words"),
        ("sync_track('letters', everyone => true)", "22023", "team"),
        ("sync_track('loose', everyone => true, groups => 'words')", "22023", "everyone"),
        ("sync_track('loose', groups => 'words')", "22004", "loose"),
        ("sync_track('members', 'channel_id', groups => 'my_channels')", "55000", "members"),
        ("sync_track_reads('messages', 'sender')", "55000", "messages"),
        ("sync_share('messages', 'body')", "22023", "words"),
        ("sync_share('messages', 'channel_id')", "22023", "channel_id"),
        ("sync_share('messages', 'team')", "42804", "team"),
        ("sync_share('messages', 'sent')", "42804", "sent"),
        ("sync_share('messages', 'sync_version', 'my_channels')", "42804", "sync_version"),
        ("sync_share('messages', 'absent')", "42703", "absent"),
        ("sync_share('messages', NULL)", "22004", "owner"),
        ("sync_share(NULL, 'sender')", "22004", "tbl"),
        ("sync_share('genres', 'id')", "22023", "genres"),
        ("sync_share('loose', 'id')", "55000", "loose"),
        ("sync_unshare('messages', 'channel_id')", "22023", "channel_id"),
        ("sync_unshare('messages', 'absent')", "42703", "absent"),
        ("sync_unshare('messages', NULL)", "22004", "owner"),
        ("sync_unshare('loose', 'id')", "55000", "loose"),
    ] {
        let error = db.refuses(&format!("CALL {call}"), sqlstate);
        assert!(error.message().contains(named), "{call}: {error}");
    }
    db.run("CALL sync_unshare('genres', 'id'); CREATE ROLE stranger; SET ROLE stranger");
    db.refuses("CALL sync_share('messages', 'sender')", "42501");
    db.refuses("CALL sync_unshare('messages', 'body')", "42501");
    db.run("RESET ROLE");
    assert_eq!(ann.sync_ops(&mut db), NOTHING);
}

#[test]
fn a_table_has_at_most_eight_owner_columns() {
    let (_cluster, mut db, _) = chat();
    for number in 2..=9 {
        db.run(&format!("ALTER TABLE messages ADD reader_{number} text"));
    }
    (2..=8).for_each(|number| db.run(&format!("CALL sync_share('messages', 'reader_{number}')")));
    assert!(
        db.refuses("CALL sync_share('messages', 'reader_9')", "54000")
            .message()
            .contains("reader_9")
    );
    db.run("UPDATE messages SET reader_8 = 'cyd' WHERE id = 11; CALL sync_share('messages', 'reader_8')");
    assert_eq!(synced("cyd", &mut db).mirror["messages"].len(), 1);
}
