//! Asks the `groups` functions which groups a user has.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pg::{Column, Kind, Scratch, Snapshot, Value, heap, literal};
use rustc_hash::FxHashSet;
use siphasher::sip::SipHasher13;
use syncfeed_cursor::{GroupId, Present};

use super::{Groups, Moment, User, convert};
use crate::error;
use crate::model::{GroupsFunction, Registry};

pub const MOST_GROUPS: usize = 100_000;

/// For the label of a function, the only groups of it that a request wants.
type Narrowing<'r> = [(Cow<'r, str>, Vec<Cow<'r, str>>)];

thread_local! {
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
}

/// A user's groups of each function that a call needs.
#[derive(Default)]
pub struct UserGroups<'a> {
    as_returned: Vec<Rc<Groups<'a>>>,
    converted: RefCell<Vec<Rc<Groups<'a>>>>,
}

impl<'a> UserGroups<'a> {
    /// Runs each function once. `None` if the caller must start over, at a new moment.
    /// Raises inside a `groups` function, which would otherwise call itself without end.
    pub fn ask<'f>(
        user: &User<'a>,
        functions: impl IntoIterator<Item = &'f Rc<GroupsFunction>>,
        narrowing: &Narrowing,
        moment: &Moment,
    ) -> Option<Self> {
        if IS_ASKING.get() {
            error::groups_function_reads_feed();
        }
        let (mut all, mut room) = (Self::default(), MOST_GROUPS);
        for function in functions {
            if all.of(function).is_none() {
                let question = Question { user, function, narrowing, room };
                let groups = Groups::new(Rc::clone(function), question.ask(&moment.snapshot));
                room -= groups.ids.len();
                all.as_returned.push(Rc::new(groups));
            }
        }
        (all.as_returned.is_empty() || moment.rewritten_table().is_none()).then_some(all)
    }

    pub fn all(&self) -> &[Rc<Groups<'a>>] {
        &self.as_returned
    }

    pub fn present(&self) -> impl Iterator<Item = Present<'_>> + Clone {
        self.as_returned.iter().map(|groups| (groups.function_id(), groups.ids.as_slice()))
    }

    fn of(&self, function: &GroupsFunction) -> Option<&Rc<Groups<'a>>> {
        self.as_returned.iter().find(|groups| groups.function.sql.oid == function.sql.oid)
    }

    /// The groups of one of the functions that were asked, as an owner column has them.
    pub fn in_column(
        &self,
        user: &User<'a>,
        of: &GroupsFunction,
        column: &Column,
    ) -> Rc<Groups<'a>> {
        let returned = self.of(of).unwrap_or_else(|| error::internal("a function was not asked"));
        let suits =
            |it: &&Rc<Groups>| it.function_id() == returned.function_id() && it.suit(column);
        if let Some(known) = [returned].into_iter().chain(&*self.converted.borrow()).find(suits) {
            return Rc::clone(known);
        }
        let groups = Rc::new(returned.converted(user.memory, column));
        self.converted.borrow_mut().push(Rc::clone(&groups));
        groups
    }
}

struct Question<'q, 'a> {
    user: &'q User<'a>,
    function: &'q Rc<GroupsFunction>,
    narrowing: &'q Narrowing<'q>,
    /// How many more groups the call may have.
    room: usize,
}

impl<'a> Question<'_, 'a> {
    fn ask(&self, snapshot: &Snapshot) -> Vec<(GroupId, Value<'a>)> {
        let (sql, memory) = (&self.function.sql, self.user.memory);
        let Some(argument) = self.user.as_type(sql.argument) else { return Vec::new() };
        let (wanted, hasher) = (self.wanted(), Registry::current().keyed_hasher());
        let (mut groups, mut known) = (Vec::new(), FxHashSet::default());
        let mut keep = |value: Value| {
            let id = id_of(value, &hasher);
            let is_wanted = wanted.as_ref().is_none_or(|it| it.places_of(value).next().is_some());
            if is_wanted && heap::insert(&mut known, id) {
                heap::push(&mut groups, (id, value.copied(memory)));
            }
            groups.len() <= self.room
        };
        // Reading a citext allocates, and no limit stops a function that repeats itself.
        let (mut scratch, may_allocate) = (Scratch::new(memory), sql.result.is_string());
        let take =
            |value: Value| if may_allocate { scratch.run(|_| keep(value)) } else { keep(value) };
        IS_ASKING.set(true);
        let outcome = pg::catch(|| sql.call(argument, snapshot, take));
        IS_ASKING.set(false);
        outcome.unwrap_or_else(|failure| error::in_groups_function(failure, &self.function.label));
        if groups.len() > self.room {
            error::too_many_groups(&self.function.label, MOST_GROUPS);
        }
        groups
    }

    /// `None` if the request wants them all.
    fn wanted(&self) -> Option<Groups<'a>> {
        let (_, texts) = self.narrowing.iter().find(|(label, _)| *label == self.function.label)?;
        let what = format!("group of {}", self.function.label);
        let read = |text: &Cow<str>| {
            pg::session::check_interrupts();
            Some((0, convert(self.user.memory, text, self.function.sql.result, &what)?))
        };
        Some(Groups::new(Rc::clone(self.function), heap::collect(texts.iter().filter_map(read))))
    }
}

/// Postgres's own hash will not do: it folds a bigint into 32 bits.
fn id_of(group: Value, hasher: &SipHasher13) -> GroupId {
    // A cursor stores 63 bits in nine bytes, which are twelve characters.
    let hash = |bytes: &[u8]| hasher.hash(bytes) >> 1;
    match group.ty().kind() {
        Kind::Int2 | Kind::Int4 | Kind::Int8 => group.as_int() as GroupId,
        Kind::Uuid => hash(group.as_uuid().as_bytes()),
        _ => hash(literal::print(group).as_bytes()),
    }
}
