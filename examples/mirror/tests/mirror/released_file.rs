//! A file that release 0.1.0 wrote carries on.

use crate::support::{Mirror, Scripted, delete, page, upsert};

#[test]
fn a_file_of_the_first_release_keeps_its_cursor_its_keys_and_its_untyped_column() {
    let changes = [
        upsert(r#"{"flag": true, "price": 1.50, "weight": -0, "late": 2.5}"#),
        delete(r#"{"flag": false, "price": 2, "weight": 0}"#),
    ];
    let server = Scripted::http(vec![page(&changes.join(","), "b", false)]);
    let mirror = Mirror::from_url(&server.url);
    mirror.run(include_str!("file_of_0.1.0.sql"));
    assert_eq!(mirror.sync(), "1 upserted, 1 deleted, 0 reset");
    assert_eq!(server.asked("cursor"), ["a"]);
    assert_eq!(
        mirror.rows("SELECT flag, quote(price), weight = 0, quote(late) FROM t"),
        ["1|'1.50'|1|'2.5'"]
    );
    assert_eq!(mirror.rows("PRAGMA user_version"), ["1"]);
}
