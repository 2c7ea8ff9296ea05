//! What tracking costs writers, against the triggers that it replaces.

use crate::measure::{Bench, Script};

const ROWS: u32 = 200_000;

pub fn run(bench: &mut Bench) {
    bench.tracked_books("ours", ROWS, 200, "");
    bench.tracked_books("notifying", ROWS, 200, ", notify => true");
    bench.db.run(&format!(
        "CALL make_books('untracked', {ROWS}, 200); CALL make_books('by_hand', {ROWS}, 200); CALL stamp_by_hand('by_hand');
         CREATE TRIGGER bury AFTER DELETE ON by_hand FOR EACH ROW EXECUTE FUNCTION bury();
         CALL make_books('queued', {ROWS}, 200); CREATE EXTENSION pgq; SELECT pgq.create_queue('changes');
         CREATE TRIGGER queue AFTER INSERT OR UPDATE OR DELETE ON queued FOR EACH ROW EXECUTE FUNCTION pgq.jsontriga('changes');
         CALL make_books('counted', {ROWS}, 200); ALTER TABLE counted ADD version bigint; CREATE INDEX ON counted (user_id, version);
         INSERT INTO counters VALUES (reader(0), 0); CREATE TRIGGER count_up BEFORE UPDATE ON counted FOR EACH ROW EXECUTE FUNCTION count_up()"
    ));
    bench.db.run("VACUUM ANALYZE untracked, by_hand, queued, counted");

    let update = "\\set id :n * 7919 % 200000 + 1\nUPDATE @ SET page = page + 1, updated_at = now() WHERE id = :id";
    for (work, units, sql) in [
        (
            "insert",
            400,
            "INSERT INTO @ (id, user_id) VALUES (1000000 + :n::bigint, reader(:n::bigint % 200))",
        ),
        ("update", 400, update),
        (
            "bulk insert",
            3,
            "INSERT INTO @ (id, user_id) SELECT 2000000 + :n::bigint * 1000 + i, reader(i % 200) FROM generate_series(1, 1000) i",
        ),
        (
            "bulk update",
            3,
            "\\set low :n * 1000\n\\set high :low + 999\nUPDATE @ SET page = page + 1, updated_at = now() WHERE id BETWEEN :low AND :high",
        ),
    ] {
        let scripts = ["ours", "by_hand", "queued", "untracked"]
            .map(|table| Script::new(sql.replace('@', table)));
        let [ours, by_hand, queued, untracked] = bench.race(units, scripts.each_ref());
        bench.target(&format!("{work}, against a PL/pgSQL stamp"), &ours, &by_hand, 1.0);
        let against_queue = format!("{work}, against PgQ");
        if work.starts_with("bulk") {
            bench.target(&against_queue, &ours, &queued, 2.0);
        } else {
            bench.chart(&against_queue, &ours, &queued, "");
        }
        Bench::report(
            "  against no tracking",
            &ours,
            &untracked,
            &format!("no tracking against PgQ: {}", queued.over(&untracked)),
        );
    }
    for (work, units, sql) in [
        ("delete", 400, "DELETE FROM @ WHERE id = 1000000 + :n::bigint"),
        (
            "bulk delete",
            3,
            "\\set low 2000001 + :n * 1000\n\\set high :low + 999\nDELETE FROM @ WHERE id BETWEEN :low AND :high",
        ),
    ] {
        let [ours, by_hand] = bench.race(
            units,
            ["ours", "by_hand"].map(|table| Script::new(sql.replace('@', table))).each_ref(),
        );
        bench.target(&format!("{work}, against a PL/pgSQL tombstone"), &ours, &by_hand, 1.0);
    }

    let [notifying, ours] = bench.race(
        400,
        ["notifying", "ours"].map(|table| Script::new(update.replace('@', table))).each_ref(),
    );
    Bench::report("update with notify, against without", &notifying, &ours, "");
    bench.db.run("CHECKPOINT");
    let one_user = |table| {
        let sql = format!(
            "\\set id (:client_id * 60 + :n % 60 + 1) * 200\nUPDATE {table} SET page = page + 1 WHERE id = :id"
        );
        Script::new(sql).clients(16).options("-c synchronous_commit=on")
    };
    let [ours, counted, notifying] =
        bench.race(10, ["ours", "counted", "notifying"].map(one_user).each_ref());
    Bench::report("16 writers on one user, against a counter row", &ours, &counted, "");
    Bench::report("  with notify, against without", &notifying, &ours, "");
}

pub fn watermarks(bench: &mut Bench) {
    let user = bench.reader(1);
    bench.db.run(
        "CREATE TABLE contacts (user_id uuid, url text, name text, last_read_row_id bigint NOT NULL DEFAULT 0, synced_at timestamptz, PRIMARY KEY (user_id, url));
         INSERT INTO contacts SELECT reader(u), p, 'A name' FROM generate_series(1, 100) u, generate_series(0, 999) p;
         CREATE TABLE contacts_by_hand (LIKE contacts INCLUDING ALL); INSERT INTO contacts_by_hand TABLE contacts; CALL stamp_by_hand('contacts_by_hand');
         CALL sync_track('contacts', 'user_id', feed => 'chat'); CALL sync_track_reads('contacts', 'url');
         CREATE TABLE messages (id bigint PRIMARY KEY, user_id uuid, peer text, inbound boolean DEFAULT true);
         CALL sync_track('messages', 'user_id', feed => 'chat'); ANALYZE contacts, contacts_by_hand",
    );
    let by_hand = "WITH advanced AS (UPDATE contacts_by_hand SET last_read_row_id = :row WHERE user_id = :user AND url = :peer AND last_read_row_id < :row RETURNING *) \
        SELECT url, last_read_row_id, pg_notify('read_watermark_changed', json_build_object('user', user_id, 'peer', url, 'rowId', last_read_row_id)::text) FROM advanced";
    for (work, row) in [("advancing", ":n"), ("not advancing", "0")] {
        let script = |sql| {
            Script::new(format!("\\set peer :n % 1000\n\\set row {row}\n{sql}")).with("user", &user)
        };
        let [ours, baseline] = bench.race(
            400,
            [&script("SELECT * FROM mark_peer_read(:user, :peer, :row)"), &script(by_hand)],
        );
        bench.target(&format!("mark_peer_read, {work}"), &ours, &baseline, 0.9);
    }

    // Users 201 and 202 have 50 peers with 5 unread messages each, after 200 and 2,000 read ones.
    bench.db.run(
        "INSERT INTO contacts SELECT reader(u), p, '', 1e9 FROM generate_series(201, 202) u, generate_series(0, 49) p;
         INSERT INTO messages SELECT id, reader(CASE WHEN id <= 10000 THEN 201 ELSE 202 END), id % 50 FROM generate_series(1, 110000) id;
         INSERT INTO messages SELECT 1e9 + id, reader(201 + id % 2), id / 2 % 50 FROM generate_series(1, 500) id;
         CALL sync_track_unread('contacts', 'messages', 'peer', inbound => 'inbound'); ANALYZE messages, contacts",
    );
    let [small, large] = bench.race(
        50,
        [201, 202]
            .map(|user| Script::new(format!("SELECT * FROM sync_unread_counts(reader({user}))")))
            .each_ref(),
    );
    Bench::growth("unread counts, tenfold read history", &small, &large, 1.5);
}
