//! Properties of frontiers and of the encoding, against plain models, over seeded random cases.

mod groups;

use fastrand::Rng;

use crate::*;

const SMALL: std::ops::Range<Version> = -2..34;

fn cases(mut check: impl FnMut(&mut Rng)) {
    let seed = std::env::var("SYNCFEED_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("SYNCFEED_SEED={seed}");
    let mut random = Rng::with_seed(seed);
    (0..3000).for_each(|_| check(&mut random));
}

fn own_writes(random: &mut Rng) -> Option<OwnWrites> {
    random.bool().then(|| OwnWrites { version: random.i64(14..16), count: random.i64(0..3) })
}

fn frontier(random: &mut Rng) -> Frontier {
    let open = (0..random.u8(..8)).map(|_| random.i64(0..32)).collect();
    Frontier::new(random.i64(0..32), open, own_writes(random))
}

fn bookmark(random: &mut Rng) -> Bookmark {
    let owner = OwnerId { column: random.u8(..8), group: random.u64(..) };
    Bookmark { owner, refetched: random.bool().then(|| random.u32(..).to_le_bytes()) }
}

/// Of up to two functions, in the middle of a second round.
fn memberships(random: &mut Rng) -> Memberships {
    let (mut memberships, functions) = (Memberships::default(), random.u32(..3));
    let [first, second, third] = [(); 3].map(|()| {
        Vec::from_iter([0, 1, 7, 1 << 62, u64::MAX].into_iter().filter(|_| random.bool()))
    });
    memberships.start_round((0..functions).map(|function| (function, first.as_slice())));
    memberships.finish_round();
    memberships.start_round((0..functions).map(|function| (function, second.as_slice())));
    memberships.resume_round((0..functions).map(|function| (function, third.as_slice())));
    memberships
}

fn cursor(random: &mut Rng) -> Cursor {
    let tables = |random: &mut Rng| -> Vec<TableId> {
        [0, 1, 16_384, 16_390, u32::MAX].into_iter().filter(|_| random.bool()).collect()
    };
    let key = if random.bool() {
        PlaceKey::Plain(vec!["é\0".into(), String::new()])
    } else {
        PlaceKey::Sealed(vec![random.u8(..); 3])
    };
    let place = RowPlace { partition: random.u32(..), version: random.i64(..), key };
    let position = match random.bool() {
        true => Position::Tombstones {
            resume_at: random.bool().then(|| (random.i64(..), random.i64(..))),
        },
        false => Position::Rows { full: random.bool(), resume_at: random.bool().then_some(place) },
    };
    let round = Round {
        to: Frontier::new(Version::MAX, vec![random.i64(0..), random.i64(0..)], None),
        finished: tables(random),
        since: random.bool().then(|| random.i64(..)),
        position: random.bool().then(|| (random.u32(..), position)),
        bookmark: if random.bool() { bookmark(random) } else { Bookmark::default() },
    };
    Cursor {
        holder: Holder { feed: [1; 4], spelling: random.u32(..).to_le_bytes(), owner: [3; 4] },
        origin: Origin {
            database: [4; 8],
            timeline: random.u32(..),
            timeline_start: random.u64(..),
            lsn: random.u64(..),
            run: random.bool().then(|| random.u64(..).to_le_bytes()),
        },
        from: frontier(random),
        covered: tables(random),
        round: random.bool().then_some(round),
        memberships: memberships(random),
        filters: tables(random).into_iter().skip(2).map(|table| (table, [7; 8])).collect(),
    }
}

#[test]
fn a_frontier_sees_what_is_below_its_bound_and_not_open() {
    cases(|random| {
        let (bound, open) =
            (random.i64(0..32), vec![random.i64(0..32), random.i64(0..32), random.i64(0..32)]);
        let seen = Frontier::new(bound, open.clone(), None).seen_by(own_writes(random));
        let sees = |version: &Version| *version < bound && !open.contains(version);
        SMALL.for_each(|version| assert_eq!(seen.versions.contains(version), sees(&version)));
        assert_eq!(Some(seen.horizon()), SMALL.into_iter().find(|version| !sees(version)));
    });
}

#[test]
fn own_writes_are_seen_only_in_their_transaction_and_only_up_to_their_count() {
    cases(|random| {
        let (frontier, reader) = (frontier(random), own_writes(random));
        let (Some(own), seen) = (frontier.own(), frontier.seen_by(reader)) else { return };
        let inside = reader.is_some_and(|reader| reader.version == own.version);
        assert_eq!(seen.versions.contains(own.version), reader == Some(own));
        assert_eq!(seen.write(own.version, own.count), inside);
        assert_eq!(seen.write(own.version, own.count + 1), reader == Some(own));
    });
}

#[test]
fn a_difference_has_exactly_the_right_versions_in_ordered_spans() {
    cases(|random| {
        let [to, from] = [(); 2].map(|()| frontier(random).seen_by(own_writes(random)).versions);
        for to in [to, Versions::all()] {
            let difference = to.without(&from);
            for version in SMALL.chain([Version::MIN, Version::MAX]) {
                assert_eq!(
                    difference.contains(version),
                    to.contains(version) && !from.contains(version)
                );
            }
            assert!(difference.spans().iter().all(|span| span.first <= span.last));
            assert!(difference.spans().windows(2).all(|pair| pair[0].last < pair[1].first));
        }
    });
}

#[test]
fn shrinking_leaves_what_both_see() {
    cases(|random| {
        let (to, snapshot) = (frontier(random), frontier(random));
        let [to, both, snapshot] = [&to, &to.within(&snapshot), &snapshot]
            .map(|frontier| frontier.seen_by(snapshot.own()).versions);
        let is_own = |version| (14..16).contains(&version);
        for version in SMALL {
            let expected = to.contains(version) && snapshot.contains(version);
            assert!(both.contains(version) == expected || (is_own(version) && expected));
        }
    });
}

#[test]
fn a_cursor_comes_back_as_it_went() {
    cases(|random| {
        let cursor = cursor(random);
        assert_eq!(Cursor::decode(&cursor.encode().unwrap()), Ok(cursor));
    });
}

#[test]
fn a_changed_or_cut_cursor_is_damaged() {
    cases(|random| {
        let text = cursor(random).encode().unwrap();
        let place = random.usize(..text.len());
        let other = if &text[place..=place] == "A" { "B" } else { "A" };
        for damaged in [
            format!("{}{other}{}", &text[..place], &text[place + 1..]),
            text[..place].to_owned(),
            format!("{text}é"),
        ] {
            assert_eq!(Cursor::decode(&damaged), Err(DecodeError::Damaged), "{damaged}");
        }
    });
}

#[test]
fn wild_contents_under_a_valid_checksum_are_refused_or_well_formed() {
    cases(|random| {
        let mut bytes = unwrap(&cursor(random).encode().unwrap()).unwrap();
        for _ in 0..random.u8(1..4) {
            let place = random.usize(1..bytes.len());
            bytes[place] = random.u8(..);
        }
        if let Ok(cursor) = Cursor::decode(&wrap(bytes)) {
            assert!(
                cursor.covered.is_sorted()
                    && cursor.from.open().iter().all(|&open| open < cursor.from.bound())
            );
            assert!(
                cursor
                    .from
                    .seen_by(cursor.from.own())
                    .touched()
                    .spans()
                    .windows(2)
                    .all(|pair| pair[0].last < pair[1].first)
            );
        }
    });
}

#[test]
fn other_formats_and_lengths_are_named() {
    assert_eq!(
        Cursor::decode(&wrap(vec![FORMAT + 1])),
        Err(DecodeError::UnknownFormat(FORMAT + 1))
    );
    assert_eq!(Cursor::decode(&"A".repeat(MAX_LENGTH + 1)), Err(DecodeError::TooLong));
}
