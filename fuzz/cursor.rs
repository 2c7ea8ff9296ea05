//! Any text, and any contents under a valid checksum: decoding and using them must not panic.
#![no_main]

use syncfeed_cursor::{Cursor, wrap};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Cursor::decode(&String::from_utf8_lossy(bytes));
    let Ok(cursor) = Cursor::decode(&wrap(bytes.to_vec())) else { return };
    assert_eq!(Cursor::decode(&cursor.encode().unwrap()).as_ref(), Ok(&cursor));
    let mut memberships = cursor.memberships.clone();
    let present = cursor.memberships.all().iter().map(|had| (had.function(), had.new_groups()));
    memberships.resume_round(present.clone());
    memberships.finish_round();
    memberships.start_round(present);
    // A list that is out of order cannot be encoded.
    let next = Cursor { memberships, ..cursor.clone() };
    assert_eq!(Cursor::decode(&next.encode().unwrap()), Ok(next));
    let to = cursor.round.as_ref().map_or(&cursor.from, |round| &round.to);
    let [from, to] =
        [&cursor.from, &to.within(&cursor.from)].map(|frontier| frontier.seen_by(to.own()));
    for versions in [to.touched().without(&from.versions), from.touched().without(&to.versions)] {
        assert!(
            versions
                .spans()
                .windows(2)
                .all(|pair| pair[0].first <= pair[0].last && pair[0].last < pair[1].first)
        );
    }
    assert!(!from.versions.contains(from.horizon()) || from.horizon() == i64::MAX);
});
