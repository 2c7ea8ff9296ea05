//! The time of a poll and of a page when one thing grows tenfold.

use syncfeed_tests::Session;

use crate::measure::{Bench, Script};
use crate::reading::{by_cursor, others_write};

struct Case {
    poll: Script,
    page: Script,
}

/// An empty poll, and the page that starts at this depth of a first sync.
fn case(bench: &mut Bench, table: &str, reader: u32, depth: u32) -> Case {
    let user = bench.reader(reader);
    let [at_rest, in_round] =
        [None, Some(depth)].map(|changes| bench.cursor(table, &user, changes));
    let [poll, page] =
        [at_rest, in_round].map(|cursor| by_cursor("sync_changes_since", table, &user, &cursor));
    Case { poll, page }
}

fn compare(bench: &mut Bench, what: &str, [small, large]: [Case; 2]) {
    others_write(bench, "smaller", "00000000-0000-0000-0000-000000000000");
    let [small_poll, large_poll] = bench.race(300, [&small.poll, &large.poll]);
    Bench::growth(&format!("{what}: poll"), &small_poll, &large_poll, 1.3);
    let [small_page, large_page] = bench.race(6, [&small.page, &large.page]);
    Bench::growth(&format!("{what}: page"), &small_page, &large_page, 1.3);
}

fn insert(reader: u32, first: u32, rows: u32) -> String {
    format!(
        "INSERT INTO grown (id, user_id) SELECT {reader} * 1000000 + id, reader({reader}) FROM generate_series({first}, {first} + {rows} - 1) id"
    )
}

pub fn run(bench: &mut Bench) {
    println!("{:<52} {:>12} {:>12}  growth (middle half)", "", "before", "tenfold");
    bench.tracked_books("smaller", 200_000, 100, "");
    bench.tracked_books("larger", 2_000_000, 1000, "");
    let cases = ["smaller", "larger"].map(|table| case(bench, table, 0, 500));
    compare(bench, "the table", cases);
    bench.db.run("DROP TABLE larger");

    // Each case has two users of its own in one table.
    bench.tracked_books("grown", 1, 1, "");
    let sizes = |first_reader: u32| [(first_reader, 10_000), (first_reader + 1, 100_000)];
    for (reader, rows) in sizes(10) {
        (0..rows / 1000).for_each(|batch| bench.db.run(&insert(reader, batch * 1000, 1000)));
    }
    let cases = sizes(10).map(|(reader, _)| case(bench, "grown", reader, 500));
    compare(bench, "the user's rows", cases);
    bench.db.run("SET syncfeed.max_page_bytes = '100MB'");
    let cases = [9000, 90_000].map(|depth| case(bench, "grown", 11, depth));
    compare(bench, "depth in a first sync", cases);

    let cases = sizes(20).map(|(reader, rows)| {
        bench.db.run(&insert(reader, 0, rows));
        case(bench, "grown", reader, rows / 2)
    });
    compare(bench, "rows of one transaction", cases);

    let cases = sizes(30).map(|(reader, rows)| {
        bench.db.run(&format!(
            "{}; DELETE FROM grown WHERE user_id = reader({reader})",
            insert(reader, 0, rows)
        ));
        bench.db.run("VACUUM grown");
        bench.db.run(&insert(reader, 0, 2000));
        case(bench, "grown", reader, 500)
    });
    compare(bench, "tombstones kept", cases);

    let mut open = bench.cluster.connect();
    open.run("BEGIN");
    let cases = sizes(40).map(|(reader, rows)| {
        open.run(&insert(reader, 2000, rows));
        bench.db.run(&insert(reader, 0, 1500));
        case(bench, "grown", reader, 501)
    });
    compare(bench, "rows of an open bulk write", cases);

    let cases = sizes(50).map(|(reader, rows)| {
        (0..rows / 100).for_each(|batch| bench.db.run(&insert(reader, batch * 100, 100)));
        case(bench, "grown", reader, rows - 1000)
    });
    compare(bench, "writes since a transaction opened", cases);
    open.run("ROLLBACK");
    open_transactions(bench);
}

fn open_transactions(bench: &mut Bench) {
    let (user, mut sessions) = (bench.reader(10), Vec::<Session>::new());
    for count in [0, 10, 100, 500] {
        while sessions.len() < count {
            let mut session = bench.cluster.connect();
            session.run(&format!("BEGIN; {}", insert(60, sessions.len() as u32, 1)));
            bench.db.run(&insert(61, sessions.len() as u32, 1));
            sessions.push(session);
        }
        let cursor = bench.cursor("grown", &user, None);
        bench.db.run("SELECT pg_current_xact_id()");
        let [poll] = bench.race(200, [&by_cursor("sync_changes_since", "grown", &user, &cursor)]);
        println!(
            "{count:>3} open write transactions: a cursor of {} characters, an empty poll in {:.1} us",
            cursor.len(),
            poll.median()
        );
    }
}
