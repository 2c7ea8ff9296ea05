//! A push's changes, and their tables. It locks those tables and no others.

use pg::{Failure, Lock, Memory, Oid, access, catch, session};

use super::answer::Answer;
use super::change::{self, Change, Key};
use super::destination::Destination;
use super::request::Request;
use super::sent::Sent;
use crate::caller::User;
use crate::error::{self, clip, in_field};
use crate::model::{Registry, Table};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Write,
    /// Only keys are wanted, and the push must be answered even if it could no longer be written.
    Replay,
}

pub struct Batch<'a> {
    pub memory: Memory<'a>,
    pub user: &'a User<'a>,
    pub request: &'a Request<'a>,
    pub destinations: Vec<Destination<'a>>,
    /// Those that could be read, in the order sent.
    pub changes: Vec<Change<'a>>,
}

impl<'a> Batch<'a> {
    /// With an answer for each item of the request, which is `rejected` for one that cannot be read.
    pub fn read(
        request: &'a Request<'a>,
        feed: &str,
        user: &'a User<'a>,
        purpose: Purpose,
    ) -> (Self, Vec<Answer>) {
        let (memory, registry) = (user.memory, Registry::current());
        let answers = vec![Answer::default(); request.items.len()];
        let mut sieve =
            Sieve { is_atomic: request.is_atomic && purpose == Purpose::Write, answers };

        // Each table, and the first change that names it.
        let mut tables: Vec<(Oid, usize)> = Vec::new();
        let all_sent = sieve.sift(request.items.iter().enumerate(), |position, item| {
            let sent = Sent::read(item, request.is_strict);
            let table = in_field("table", || find_table(&registry, &sent.table, feed));
            let known = tables.iter().position(|&(known, _)| known == table);
            let place = known.unwrap_or(tables.len());
            tables.extend(known.is_none().then_some((table, position)));
            (position, (place, sent))
        });
        let open_named = |&(table, position): &(Oid, usize)| {
            naming_change(position, || in_field("table", || open(table, feed, user, purpose)))
        };
        let mut destinations = Vec::from_iter(tables.iter().map(open_named));

        let changes = sieve.sift(all_sent.into_iter(), |position, (destination, sent)| {
            let to = &destinations[destination];
            if purpose == Purpose::Write {
                in_field("table", || to.require_writable());
                change::write_of(sent.op).inspect(|&it| in_field("op", || to.require_allowed(it)));
            }
            if sent.has_others {
                change::refuse_misnamed_members(to, &sent, request.items[position]);
            }
            let (key, Sent { op, data, expect, .. }) =
                (Key::read(memory, to, &sent, request.dates()), sent);
            Change { position, destination, op, key, data, expect }
        });
        for (place, (to, &(_, first))) in destinations.iter_mut().zip(&tables).enumerate() {
            let keys = changes.iter().filter(|it| it.destination == place).map(|it| it.key.whole());
            naming_change(first, || in_field("table", || to.reach(keys)));
        }
        (Self { memory, user, request, destinations, changes }, sieve.answers)
    }

    pub fn destination_of(&self, change: &Change) -> &Destination<'a> {
        &self.destinations[change.destination]
    }

    /// The index of a change, and its answer.
    pub fn rejection(&self, index: usize, failure: Failure) -> (usize, Answer) {
        (index, Answer::rejected(failure, self.changes[index].position))
    }
}

fn find_table(registry: &Registry, name: &str, feed: &str) -> Oid {
    let ready = registry.feed(feed).iter().find(|entry| entry.label == name).cloned();
    let unready = || {
        let mut entries = registry.entries().into_iter();
        entries.find(|entry| entry.label == name && entry.config.tracking.feed == feed)
    };
    ready.or_else(unready).map_or_else(|| error::not_in_feed(&clip(name), &clip(feed)), |it| it.oid)
}

/// The lock for writing comes first, so that the push has the rules that hold once it may write, and holds
/// no row while it waits for DDL.
fn open<'a>(table: Oid, feed: &str, user: &User<'a>, purpose: Purpose) -> Destination<'a> {
    if purpose == Purpose::Write && access::may_write(table) {
        pg::lock(table, Lock::Write);
    }
    Destination::open(Table::open(Registry::current().member(table, feed).oid), user)
}

fn naming_change<T>(position: usize, work: impl FnOnce() -> T) -> T {
    catch(work).unwrap_or_else(|failure| error::about_change(failure, position).raise())
}

/// Where a change that cannot be read fails the push, or is set aside.
struct Sieve {
    is_atomic: bool,
    answers: Vec<Answer>,
}

impl Sieve {
    /// What `read` makes of each item that it does not raise on. Items come with their positions.
    fn sift<T, U>(
        &mut self,
        mut items: impl Iterator<Item = (usize, T)>,
        mut read: impl FnMut(usize, T) -> U,
    ) -> Vec<U> {
        let (mut kept, mut position) = (Vec::new(), 0);
        loop {
            let read_on = || {
                for (next, item) in items.by_ref() {
                    position = next;
                    session::check_interrupts();
                    kept.push(read(position, item));
                }
            };
            // A type's input function may be anybody's code, so only a rollback can get past its error.
            match if self.is_atomic { catch(read_on) } else { session::in_subtransaction(read_on) }
            {
                Ok(()) => return kept,
                Err(failure) if self.is_atomic || error::is_no_fault_of_a_change(&failure) => {
                    error::about_change(failure, position).raise()
                }
                Err(failure) => self.answers[position] = Answer::rejected(failure, position),
            }
        }
    }
}
