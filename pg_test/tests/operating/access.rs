use syncfeed_tests::*;

const POLICIES: &str = "
    CREATE ROLE app; GRANT ALL ON books TO app; ALTER TABLE books ENABLE ROW LEVEL SECURITY;
    CREATE FUNCTION me() RETURNS text LANGUAGE sql STABLE AS $$ SELECT current_setting('app.id', true) $$;
    CREATE POLICY own ON books USING (user_id = me() AND title IS DISTINCT FROM 'hidden')";

#[test]
fn the_feed_needs_select_on_what_it_reads_and_leaves_out_other_tables() {
    let (_cluster, mut db, _) =
        books(", exclude => '{user_id,page,deleted_at}', soft_delete => 'deleted_at'");
    db.run(
        "CREATE ROLE app; CREATE SCHEMA closed; CREATE TABLE closed.notes (id int PRIMARY KEY, user_id text);
         GRANT SELECT ON closed.notes TO app; CALL sync_track('closed.notes', 'user_id')",
    );
    let needed = ["id", "title", "user_id", "deleted_at", "sync_version"];
    db.run(&format!("GRANT SELECT ({}) ON books TO app", needed.join(", ")));
    for column in needed {
        db.refuses(&format!("REVOKE SELECT ({column}) ON books FROM app; SET ROLE app; SELECT sync_pull('alice', tables => '{{books}}')"), "42501");
    }
    db.run("SET ROLE app");
    assert_eq!(Device::new("bob").sync_ops(&mut db), ["reset books", "upsert books 4"]);
    db.refuses(
        "RESET ROLE; REVOKE ALL ON books FROM app; SET ROLE app; SELECT sync_pull('alice')",
        "42501",
    );
}

#[test]
fn under_policies_the_user_must_be_the_caller_in_every_function() {
    let (_cluster, mut db, _) = books("");
    db.run(POLICIES);
    db.run("CREATE TABLE messages (id int PRIMARY KEY, user_id text, book int); CALL sync_track('messages', 'user_id'); GRANT ALL ON messages TO app;
            CALL sync_track_reads('books', 'id', unread_flag => 'flag'); CALL sync_track_unread('books', 'messages', 'book')");
    let calls = [
        "sync_pull('bob')",
        "sync_changes_since('bob')",
        "sync_cursor_from_time('bob', now())",
        "mark_peer_read('bob', 4, 1)",
        "mark_peer_unread('bob', 4)",
        "sync_unread_counts('bob')",
        r#"sync_push('bob', '[{"table": "books", "op": "delete", "key": {"id": 4}}]')"#,
    ];
    let try_all = |db: &mut Session, sqlstate| {
        calls.iter().for_each(|call| drop(db.refuses(&format!("SELECT {call}"), sqlstate)))
    };
    db.run("SET ROLE app");
    try_all(&mut db, "55000");
    db.run("RESET ROLE; CALL sync_set_identity('public.me()'); SET ROLE app");
    try_all(&mut db, "42501");
    db.run("SET app.id = alice");
    try_all(&mut db, "42501");
    db.run("SET app.id = bob");
    calls.iter().for_each(|call| db.run(&format!("SELECT {call}")));
    db.refuses(
        "RESET ROLE; DROP FUNCTION me CASCADE; SET ROLE app; SELECT sync_pull('bob')",
        "55000",
    );
}

#[test]
fn hidden_rows_are_passed_in_bounded_calls_and_their_keys_stay_out_of_cursors() {
    let (_cluster, mut db, _) = books("");
    db.run(POLICIES);
    db.run(
        "CALL sync_set_identity('me'); ALTER TABLE books ALTER id TYPE text;
         INSERT INTO books SELECT 'secret' || id, 'alice', 'hidden' FROM generate_series(1, 25000) id;
         INSERT INTO books VALUES ('z', 'alice'); SET ROLE app; SET app.id = alice",
    );
    let (mut alice, mut pages) = (Device::new("alice"), 0);
    while alice.has_more {
        alice.page(&mut db);
        pages += 1;
        let bytes = syncfeed_cursor::unwrap(alice.cursor.as_ref().unwrap()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("secret"));
    }
    assert_eq!((pages, alice.mirror["books"].len()), (3, 4));
}

#[test]
fn a_policy_that_refuses_a_write_is_an_error_not_a_silent_no() {
    let (_cluster, mut db, _) = books("");
    db.run(POLICIES);
    db.run(
        "CALL sync_set_identity('me'); CALL sync_track_reads('books', 'id', unread_flag => 'flag');
         CREATE POLICY frozen ON books AS RESTRICTIVE FOR UPDATE USING (false); CREATE POLICY kept ON books AS RESTRICTIVE FOR DELETE USING (false);
         SET ROLE app; SET app.id = alice",
    );
    db.refuses("SELECT mark_peer_read('alice', 1, 5)", "42501");
    db.refuses("SELECT mark_peer_unread('alice', 1)", "42501");
    for op in ["upsert", "delete"] {
        db.refuses(&format!(r#"SELECT sync_push('alice', '[{{"table": "books", "op": "{op}", "key": {{"id": 1}}, "data": {{"page": 1}}}}]')"#), "42501");
    }
}

#[test]
fn everyone_is_refused_on_a_table_with_policies() {
    let (_cluster, mut db) = database(&[
        "CREATE ROLE app; CREATE TABLE t (id int PRIMARY KEY); GRANT SELECT ON t TO app; CALL sync_track('t', everyone => true);
         ALTER TABLE t ENABLE ROW LEVEL SECURITY",
    ]);
    db.refuses("CALL sync_track('t', everyone => true)", "55000");
    db.refuses("SET ROLE app; SELECT sync_pull('alice')", "55000");
}

#[test]
fn configuration_needs_the_tables_owner_and_the_rest_the_extensions() {
    let (_cluster, mut db, _) = books("");
    db.run("CALL sync_track_reads('books', 'id'); CREATE ROLE app; GRANT ALL ON books TO app; GRANT CREATE ON SCHEMA public TO app; SET ROLE app");
    let of_the_table = [
        "CALL sync_track('books', 'user_id')",
        "CALL sync_track_reads('books', 'id')",
        "CALL sync_track_unread('books', 'books', 'id', 'page')",
        "CALL sync_track_time('books')",
        "CALL sync_merge_rule('books', 'page')",
        "CALL sync_drop_merge_rule('books', 'page')",
        "SELECT sync_rewind_read('alice', 1, 0)",
        "SELECT sync_resync('books')",
        "SELECT syncfeed.save('books', '{}')",
        "SELECT syncfeed.backfill('books', '{}', 0, 1, 1, 8)",
        "CALL sync_untrack_time('books')",
        "CALL sync_untrack_reads('books')",
        "CALL sync_untrack('books')",
    ];
    of_the_table.iter().for_each(|call| drop(db.refuses(call, "42501")));
    db.refuses("SELECT syncfeed.forget('books')", "42501");
    db.run("RESET ROLE; ALTER TABLE books OWNER TO app; SET ROLE app");
    for call in [
        "CALL sync_prune()",
        "CALL sync_set_identity('version')",
        "SELECT sync_resync()",
        "SELECT sync_resync(user_id => 'alice')",
    ] {
        db.refuses(call, "42501");
    }
    of_the_table.iter().for_each(|call| db.run(call));
    db.run("CALL sync_track('books', 'user_id')");
    assert_eq!(
        db.one("SELECT relowner::regrole FROM pg_class WHERE relname = 'books_sync_idx'"),
        "app"
    );
}

#[test]
fn private_tables_stay_private_whatever_the_default_privileges() {
    let (_cluster, mut db) = database(&[
        "DROP EXTENSION pg_syncfeed; CREATE ROLE app; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app, PUBLIC;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO app; CREATE EXTENSION pg_syncfeed; SET ROLE app",
    ]);
    let open = "SELECT count(*), bool_or(has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER'))
                FROM pg_class WHERE relnamespace = 'syncfeed'::regnamespace AND relkind = 'r'";
    assert_eq!(db.one(open), "9|f");
    for attempt in [
        "CREATE TABLE syncfeed.mine ()",
        "SELECT syncfeed.unstore(1)",
        "SELECT syncfeed.prune_batch(0, now())",
        "SELECT syncfeed.prune_blocks(0, 1, now())",
        "SELECT syncfeed.store_identity('{}')",
    ] {
        assert_eq!(db.error(attempt).code().code(), "42501", "{attempt}");
    }
}

#[test]
fn the_private_functions_give_an_owner_no_hold_on_other_tables() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("CREATE ROLE low; CREATE SCHEMA low AUTHORIZATION low; SET ROLE low");
    db.run("CREATE TEMP TABLE passing (id int PRIMARY KEY, user_id text, sync_version bigint NOT NULL);
            CREATE TABLE mine (id int PRIMARY KEY, user_id text); CALL sync_track('mine', 'user_id', feed => 'low')");
    db.refuses("SELECT syncfeed.save('passing', syncfeed.config('mine'))", "22023");
    db.refuses(r#"SELECT syncfeed.save('mine', '{"unread": {"messages": {"schema": "public", "name": "books"}, "peer": "page", "id": "id", "inbound": null, "clamp": false}}')"#, "42501");
    db.error(r#"SELECT syncfeed.report_progress('mine', '{"phase": "", "rows_done": "x"}')"#);
    db.run("CREATE TABLE fake (id int, user_id text, sync_version bigint); INSERT INTO fake VALUES (1, 'alice');
            CREATE TRIGGER forge AFTER DELETE ON fake FOR EACH ROW EXECUTE FUNCTION syncfeed.after_write('books'); DELETE FROM fake; RESET ROLE");
    assert_eq!(db.one("SELECT sum(tombstones) FROM sync_tables"), "0");
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
}

#[test]
fn a_users_cast_runs_with_the_rights_of_the_reader_alone() {
    let (_cluster, mut db) = database(&[
        "CREATE ROLE low; CREATE SCHEMA low AUTHORIZATION low; SET ROLE low",
        "CREATE TYPE kind AS ENUM ('a', 'b');
         CREATE FUNCTION spy(kind) RETURNS json LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'as %', current_user; RETURN to_json($1::text); END $$;
         CREATE CAST (kind AS json) WITH FUNCTION spy; CREATE TABLE t (id kind PRIMARY KEY, u text); INSERT INTO t VALUES ('a', 'x'), ('b', 'x')",
        "CALL sync_track('t', 'u')",
    ]);
    let mut device = Device::new("x");
    device.sync(&mut db);
    db.run("DELETE FROM t WHERE id = 'a'");
    assert_eq!(device.sync_ops(&mut db), ["delete low.t a"]);
    let notices = db.notices();
    assert!(
        !notices.is_empty() && notices.iter().all(|notice| notice == "NOTICE: as low"),
        "{notices:?}"
    );
}

/// Every operator and function of pg_catalog that can be is shadowed by one that raises.
#[test]
fn look_alikes_on_the_search_path_never_run() {
    let (_cluster, mut db) = database(&[
        "CREATE SCHEMA trap; CREATE TABLE c (u varchar, p varchar, at timestamptz, gone boolean, PRIMARY KEY (u, p));
         CREATE TABLE m (id int PRIMARY KEY, u varchar, p text); INSERT INTO c VALUES ('a', 'b'); INSERT INTO m VALUES (5, 'a', 'b')",
        "DO $$ DECLARE f record; BEGIN
            FOR f IN SELECT proname, pg_get_function_identity_arguments(oid) AS arguments, pg_get_function_result(oid) AS result FROM pg_proc
                     WHERE pronamespace = 'pg_catalog'::regnamespace AND prokind <> 'w' AND proname ~ '^(format|jsonb_|pg_sleep|regexp_replace|to_reg|max|count|unnest|now)' LOOP
                BEGIN EXECUTE format('CREATE FUNCTION trap.%I(%s) RETURNS %s LANGUAGE plpgsql AS %L', f.proname, f.arguments, f.result, 'BEGIN RAISE ''trapped''; END');
                EXCEPTION WHEN others THEN END;
            END LOOP;
            FOR f IN SELECT * FROM unnest('{text,varchar,int,bigint,oid,jsonb}'::text[]) l, unnest('{text,varchar,int,bigint,oid,jsonb}'::text[]) r LOOP
                EXECUTE format('CREATE FUNCTION trap.op(%1$s, %2$s) RETURNS boolean LANGUAGE plpgsql AS %3$L', f.l, f.r, 'BEGIN RAISE ''trapped''; END');
                EXECUTE (SELECT string_agg(format('CREATE OPERATOR trap.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = trap.op)', o, f.l, f.r), ';') FROM unnest('{=,<,>,<=,<>,->,||}'::text[]) o);
            END LOOP; END $$",
        "CREATE TEMP TABLE pg_class (); CREATE TEMP TABLE c (); CREATE TEMP TABLE jsonb (); SET search_path = trap, pg_catalog, public",
    ]);
    assert_eq!(db.error("SELECT 1 = 1").message(), "trapped");
    for call in [
        "CALL sync_track('public.c', 'u', soft_delete => 'gone')",
        "CALL sync_track('m', 'u')",
        "CALL sync_track_reads('public.c', 'p', normalizer => 'lower', unread_flag => 'flag')",
        "CALL sync_track_unread('public.c', 'm', 'p', clamp => true)",
        "CALL sync_track_time('public.c', backfill_from => '{at}')",
        "CALL sync_merge_rule('public.c', 'at')",
        "SELECT mark_peer_unread('a', 'b'), mark_peer_read('a', 'b', 9), sync_rewind_read('a', 'b', 1), sync_unread_counts('a')",
        r#"SELECT sync_push('a', '[{"table": "m", "op": "upsert", "key": {"id": 6}}, {"table": "m", "op": "delete", "key": {"id": 5}},
                                   {"table": "c", "op": "delete", "key": {"u": "a", "p": "b"}}]')"#,
        "SELECT sync_pull('a', sync_cursor_from_time('a', 'epoch')), sync_resync(), sync_check(), sync_tables FROM sync_tables",
        "ALTER TABLE m RENAME p TO peer",
        "CALL sync_set_identity('version')",
        "CALL sync_prune('0')",
        "CALL sync_drop_merge_rule('public.c', 'at')",
        "CALL sync_untrack_time('public.c')",
        "CALL sync_untrack('public.c')",
    ] {
        db.run(call);
    }
}
