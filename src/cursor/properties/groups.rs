//! Rounds over groups that come and go between pages, against a model with one function and no database.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{cases, cursor};
use crate::*;

const FUNCTION: FunctionId = 1;
const TABLES: u8 = 2;
const GROUPS: [GroupId; 4] = [0, 1, 1 << 40, u64::MAX];

/// A table, a group and a key.
type Row = (u8, GroupId, u8);

/// Each entry inserts its row, or deletes it if it is there. A moment is a length of the log.
fn rows_at(log: &[Row], moment: usize) -> BTreeSet<Row> {
    log[..moment].iter().fold(BTreeSet::new(), |rows, &row| &rows ^ &BTreeSet::from([row]))
}

/// A table, and then `None` for its `retain`, or one of its groups.
type Step = (u8, Option<GroupId>);

#[derive(Default)]
struct Client {
    mirror: BTreeSet<Row>,
    memberships: Memberships,
    from: usize,
    /// The round's end, and its first step that is not done.
    round: Option<(usize, Step)>,
}

impl Client {
    /// Returns whether the sync is finished.
    fn page(&mut self, log: &[Row], present: &[GroupId], mut room: usize) -> bool {
        if self.round.is_some() {
            self.memberships.resume_round([(FUNCTION, present)]);
            if !self.run_round(log, present, &mut room) {
                return false;
            }
        }
        self.memberships.start_round([(FUNCTION, present)]);
        self.round = Some((log.len(), (0, None)));
        self.run_round(log, present, &mut room)
    }

    fn run_round(&mut self, log: &[Row], present: &[GroupId], room: &mut usize) -> bool {
        let (to, first) = self.round.unwrap();
        let parts = || [None].into_iter().chain(present.iter().copied().map(Some));
        let steps = (0..TABLES).flat_map(|table| parts().map(move |part| (table, part)));
        for step in steps.filter(|&step| step >= first) {
            if *room == 0 {
                self.round = Some((to, step));
                return false;
            }
            *room -= 1;
            self.take(step, [self.from, to].map(|moment| rows_at(log, moment)), present);
        }
        self.memberships.finish_round();
        (self.from, self.round) = (to, None);
        true
    }

    fn take(&mut self, (table, group): Step, [old, new]: [BTreeSet<Row>; 2], present: &[GroupId]) {
        let membership = self.memberships.of(FUNCTION).unwrap();
        let standing = |group| {
            let mut all = present.iter().zip(membership.standings(present));
            all.find(|(other, _)| **other == group).map_or(Standing::Waiting, |(_, it)| it)
        };
        let Some(group) = group else {
            let is_kept = |row: &Row| row.0 != table || standing(row.1).is_retained();
            return self.mirror.retain(|row| !membership.retains() || is_kept(row));
        };
        let is_here = |row: &&Row| (row.0, row.1) == (table, group);
        if standing(group).needs_tombstones(1) {
            old.difference(&new).filter(is_here).for_each(|row| assert!(self.mirror.remove(row)));
        }
        match standing(group) {
            Standing::Continuing => self.mirror.extend(new.difference(&old).filter(is_here)),
            Standing::New => self.mirror.extend(new.iter().filter(is_here)),
            Standing::Waiting => {}
        }
    }
}

fn through_a_cursor(memberships: Memberships, random: &mut Rng) -> Memberships {
    let text = Cursor { memberships, ..cursor(random) }.encode().unwrap();
    Cursor::decode(&text).unwrap().memberships
}

#[test]
fn a_finished_sync_holds_exactly_the_rows_of_the_present_groups() {
    let (mut client, mut log, mut present) = (Client::default(), Vec::new(), BTreeSet::new());
    let mut finished = 0;
    cases(|random| {
        if log.len() > 40 {
            (client, log) = Default::default();
        }
        log.push((random.u8(..TABLES), random.choice(GROUPS).unwrap(), random.u8(..2)));
        if random.bool() {
            present = &present ^ &BTreeSet::from([random.choice(GROUPS).unwrap()]);
        }
        if client.page(&log, &Vec::from_iter(present.iter().copied()), random.usize(1..12)) {
            let mut wanted = rows_at(&log, log.len());
            wanted.retain(|(_, group, _)| present.contains(group));
            assert_eq!(client.mirror, wanted);
            finished += 1;
        }
        client.memberships = through_a_cursor(std::mem::take(&mut client.memberships), random);
    });
    assert!(finished > 300, "only {finished} syncs finished");
}

#[test]
fn a_cursor_grows_by_at_most_twelve_characters_for_a_group_also_in_mid_round() {
    cases(|random| {
        let [had, has] = [(); 2].map(|()| {
            BTreeSet::from_iter((0..random.u8(..20)).map(|_| random.u64(..) >> random.u8(1..64)))
        });
        let (without, mut memberships) = (cursor(random), Memberships::default());
        memberships.start_round([(FUNCTION, &[][..])]);
        let length = |memberships: &Memberships| {
            Cursor { memberships: memberships.clone(), ..without.clone() }.encode().unwrap().len()
        };
        let with_none = length(&memberships);
        for groups in [&had, &(&had | &has), &has] {
            memberships.finish_round();
            memberships.start_round([(FUNCTION, &Vec::from_iter(groups.iter().copied())[..])]);
            assert!(length(&memberships) <= with_none + 12 * groups.len());
        }
    });
}
