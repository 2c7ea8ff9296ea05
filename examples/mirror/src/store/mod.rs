//! The SQLite file. A page and its cursor are one transaction, so the command may be killed at any point.

mod column;
mod keys;
mod names;
mod table;
mod types;
mod value;

use std::collections::BTreeSet;
use std::ops::AddAssign;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Transaction, TransactionBehavior};
use serde::Deserialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use self::table::Table;
pub use self::types::{Misfit, Types};
use crate::page::{Change, Op, Page};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"sync");
/// Raise it with any change after which an existing file would be misread.
const FORMAT_VERSION: i32 = 1;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub upserted: u64,
    pub deleted: u64,
    pub reset: u64,
}

impl Counts {
    pub fn total(self) -> u64 {
        self.upserted + self.deleted + self.reset
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.upserted += other.upserted;
        self.deleted += other.deleted;
        self.reset += other.reset;
    }
}

#[derive(Clone, PartialEq)]
struct State {
    user: String,
    feed: String,
    cursor: Option<String>,
}

impl State {
    /// None for an empty file.
    fn read(db: &Connection) -> Result<Option<Self>> {
        let (application, version, objects): (i32, i32, i64) = db.query_row(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
            [],
            |row| row.try_into(),
        )?;
        if (application, version, objects) == (0, 0, 0) {
            return Ok(None);
        }
        ensure!(
            application == APPLICATION_ID,
            "it is a SQLite database, but not a mirror; name a new file"
        );
        ensure!(
            version == FORMAT_VERSION,
            "it has format {version}, and this syncfeed-mirror knows only format {FORMAT_VERSION}; name a new file"
        );
        let (user, feed, cursor) = db
            .query_row("SELECT user_id, feed, cursor FROM _syncfeed_state", [], |row| {
                row.try_into()
            })
            .context("its table _syncfeed_state is damaged")?;
        Ok(Some(Self { user, feed, cursor }))
    }
}

pub enum Outcome {
    Stored(Counts),
    /// Nothing was stored: these tables have new columns. Apply the page again with their layouts.
    NeedsLayouts(BTreeSet<String>),
    /// Nothing was stored, and the cursor is cleared, so that a reset brings the column's new type.
    StartsOver(Misfit),
}

pub struct Store {
    db: Connection,
    state: State,
}

impl Store {
    /// Leaves a file that it refuses as it was. An empty file gets its user and feed only with the
    /// first page, so a mistyped option does not spoil it.
    pub fn open(path: &Path, user: &str, feed: &str) -> Result<Self> {
        let db = Connection::open(path)?;
        let state = State::read(&db)?.unwrap_or_else(|| State {
            user: user.into(),
            feed: feed.into(),
            cursor: None,
        });
        // Should the owner be text after all, the database refuses the cursor.
        let is_same_uuid =
            Uuid::try_parse(user).is_ok_and(|id| Uuid::try_parse(&state.user) == Ok(id));
        ensure!(
            state.user == user || is_same_uuid,
            "it mirrors the user {:?}, not {user:?}; name another file",
            state.user
        );
        ensure!(
            state.feed == feed,
            "it mirrors the feed {:?}, not {feed:?}; name another file",
            state.feed
        );
        // Readers never hold up the mirror. A power cut may lose the last pages, but each with its cursor.
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
        Ok(Self { db, state })
    }

    pub fn cursor(&self) -> Option<&str> {
        self.state.cursor.as_deref()
    }

    /// Stores the page that was pulled with `cursor()`.
    pub fn apply(&mut self, page: &Page, types: &mut Types) -> Result<Outcome> {
        if page.changes.is_empty() && page.cursor == self.state.cursor {
            return Ok(Outcome::Stored(Counts::default()));
        }
        let db = begin(&mut self.db, &self.state)?;
        let applied = apply_changes(&db, &page.changes, types);
        let wanted = types.take_wanted();
        match applied {
            Ok(_) if !wanted.is_empty() => Ok(Outcome::NeedsLayouts(wanted)),
            Ok(counts) => {
                commit(db, &mut self.state, page.cursor.clone())?;
                types.forget_layouts();
                Ok(Outcome::Stored(counts))
            }
            Err(error) => match error.downcast_ref::<Misfit>() {
                Some(misfit) if types.distrust(misfit) => {
                    db.rollback()?;
                    commit(begin(&mut self.db, &self.state)?, &mut self.state, None)?;
                    types.forget_layouts();
                    Ok(Outcome::StartsOver(misfit.clone()))
                }
                _ => Err(error),
            },
        }
    }
}

fn begin<'db>(db: &'db mut Connection, state: &State) -> Result<Transaction<'db>> {
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    match State::read(&db)? {
        // Our page could be older than the other's, and undo its changes.
        Some(stored) => ensure!(stored == *state, "another syncfeed-mirror is writing to it"),
        None => initialize(&db, state)?,
    }
    Ok(db)
}

fn commit(db: Transaction, state: &mut State, cursor: Option<String>) -> Result<()> {
    db.execute("UPDATE _syncfeed_state SET cursor = ?", [&cursor])?;
    db.commit()?;
    state.cursor = cursor;
    Ok(())
}

fn initialize(db: &Connection, state: &State) -> rusqlite::Result<()> {
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", FORMAT_VERSION)?;
    db.execute_batch(include_str!("schema.sql"))?;
    db.execute(
        "INSERT INTO _syncfeed_state (user_id, feed) VALUES (?, ?)",
        [&state.user, &state.feed],
    )?;
    Ok(())
}

fn apply_changes(db: &Connection, changes: &[Change], types: &mut Types) -> Result<Counts> {
    let mut counts = Counts::default();
    for run in changes.chunk_by(|one, next| one.table == next.table) {
        if let [Change { table: Some(name), .. }, ..] = run {
            counts +=
                apply_to_table(db, name, run, types).with_context(|| format!("table {name:?}"))?;
        }
    }
    Ok(counts)
}

fn apply_to_table(
    db: &Connection,
    name: &str,
    changes: &[Change],
    types: &mut Types,
) -> Result<Counts> {
    let mut table = Table::load(db, name)?;
    let mut counts = Counts::default();
    for change in changes {
        match (change.op, &mut table) {
            (Op::Reset, old) => {
                let layout = parse(change.data, "a reset's data")?;
                *old = Some(Table::reset(db, name, old.take(), layout, types)?);
                counts.reset += 1;
            }
            (Op::Upsert, Some(table)) => {
                table.upsert(&parse(change.data, "an upsert's data")?, types)?;
                counts.upserted += 1;
            }
            (Op::Delete, Some(table)) => {
                table.delete(&parse(change.key, "a delete's key")?)?;
                counts.deleted += 1;
            }
            (Op::Retain, Some(table)) => {
                counts.deleted += table.retain(&parse(change.data, "a retain's data")?)?;
            }
            // The feed may grow ops and tables that older clients are to ignore.
            (Op::Unknown, _) | (_, None) => {}
        }
    }
    Ok(counts)
}

fn parse<'a, T: Deserialize<'a>>(json: Option<&'a RawValue>, what: &str) -> Result<T> {
    serde_json::from_str(json.map_or("null", RawValue::get))
        .with_context(|| format!("{what} is not valid"))
}
