//! Pages with a filter that passes half of the rows, against the timestamp query with the same condition.

use crate::measure::{Bench, Script};
use crate::reading::{COLUMNS, by_cursor};

const FILTER: &str = r#"{"by_request": {"finished": {"eq": false}}}"#;

pub fn run(bench: &mut Bench) {
    let user = bench.reader(1);
    for (table, options) in [("by_request", ""), ("by_table", ", filter => 'NOT finished'")] {
        bench.db.run(&format!(
            "CALL make_books('{table}', 200000, 50); UPDATE {table} SET finished = id / 50 % 2 = 0"
        ));
        bench.db.run(&format!("CLUSTER {table} USING {table}_pkey; CALL stamp_by_hand('{table}')"));
        bench
            .db
            .run(&format!("CALL sync_track('{table}', 'user_id', feed => '{table}' {options})"));
        bench.db.run(&format!("VACUUM ANALYZE {table}"));
    }
    let start = format!(
        r#"SELECT sync_fetch('{user}', '{{"page_size": 500, "filter": {FILTER}}}', 'by_request') ->> 'cursor'"#
    );
    let request = format!(r#"{{"cursor": "{}", "filter": {FILTER}}}"#, bench.db.one(&start));
    let by_request = Script::new("SELECT sync_fetch(:user, :request, 'by_request')")
        .with("user", &user)
        .with("request", &request);
    let by_table =
        by_cursor("sync_pull", "by_table", &user, &bench.cursor("by_table", &user, Some(500)));
    for (table, whose, ours) in
        [("by_request", "a request's", by_request), ("by_table", "a table's", by_table)]
    {
        let baseline = Script::new(format!(
            "SELECT row_to_json(b) FROM (SELECT {COLUMNS} FROM {table} WHERE user_id = :user AND synced_at > :since AND NOT finished \
             ORDER BY synced_at LIMIT 1000) b"
        ));
        let [ours, baseline] =
            bench.race(6, [&ours, &baseline.with("user", &user).with("since", "epoch")]);
        bench.target(&format!("page, {whose} filter"), &ours, &baseline, 2.0);
    }
}
