//! Following DDL.
//!
//! Reading each command's parse tree would miss cascades, and whatever a later Postgres adds. The
//! catalogs are versioned like any table, so at a command's end we read a table's shape twice, with
//! and without the command's own writes, and act on the difference. Nothing is stored that a
//! restore could make stale, and DDL on other tables runs no SQL.

use std::cell::Cell;

use super::history::Cause;
use super::shape::Shape;
use super::{Config, Entry, Layout, Registry, VERSION_COLUMN, resets, store};
use crate::pg::spi::Mode;
use crate::pg::{self, Call, Lock, Oid, Relation, Reply, Row, Snapshot, Value, ddl, session};
use crate::{error, settings};

thread_local! {
    /// Set while we run DDL of our own.
    static FOLLOWING: Cell<bool> = const { Cell::new(false) };
}

struct Following;

impl Drop for Following {
    fn drop(&mut self) {
        FOLLOWING.set(false);
    }
}

pub fn ddl_starts(call: &Call) -> Reply {
    ddl::command_starts(call);
    Reply::VOID
}

pub fn ddl_ends(call: &Call) -> Reply {
    let Some(command) = ddl::command_ends(call).filter(|_| !FOLLOWING.get()) else {
        return Reply::VOID;
    };
    let registry = Registry::current();
    let mut tables: Vec<Oid> = match &command.touched {
        Some(touched) => touched
            .iter()
            .filter_map(|&relation| registry.containing(relation))
            .map(|entry| entry.oid)
            .collect(),
        None => registry.entries().iter().map(|entry| entry.oid).collect(),
    };
    tables.sort_by_key(|table| table.to_u32());
    tables.dedup();
    FOLLOWING.set(true);
    let _following = Following;
    for table in tables {
        // Following one table can change another's configuration.
        let registry = Registry::current();
        // Both see the same transactions of others, so that only our own command differs.
        let now = Snapshot::latest();
        let before = Shape::read(&registry, table, &now.before(command.first_command));
        match (registry.entry(table), before, Shape::read(&registry, table, &now)) {
            (Some(_), Some(_), None) => store::remove(&registry, table),
            (Some(entry), Some(before), Some(after)) if before != after => {
                Change { registry: &registry, entry, before, after, retyped: &command.retyped }
                    .follow()
            }
            _ => {}
        }
    }
    Reply::VOID
}

struct Change<'a> {
    registry: &'a Registry,
    entry: &'a Entry,
    before: Shape,
    after: Shape,
    retyped: &'a [String],
}

impl Change<'_> {
    fn follow(&self) {
        let Self { registry, entry, before, after, .. } = self;
        if after.members.iter().any(|member| !member.is_permanent) {
            error::must_stay_logged(&entry.label);
        }
        let mut config = self.renamed_config();
        let mut reasons = self.column_changes(&config);
        if before.name != after.name {
            reasons.push((Cause::Form, "it has a new name".to_owned()));
        }
        if !reasons.is_empty() {
            // Renaming a schema or an enum label locks no table, and a reader must not pair the
            // reset with its cached idea of the old one.
            pg::lock(entry.oid, Lock::Exclusive);
        }
        let unstamped = self.member_changes();
        let foreign_versions =
            unstamped.iter().any(|&(foreign, _)| foreign) || self.was_rewritten(VERSION_COLUMN);
        config.stamped_in =
            config.stamped_in.filter(|&id| !foreign_versions || id != registry.database_id);
        if let Some(time) = config.time.as_mut().filter(|_| foreign_versions) {
            time.ready &= !self.brought_rows_without(&time.stamp);
        }
        reasons.extend(unstamped.into_iter().map(|(_, reason)| (Cause::Rows, reason.to_owned())));
        if !before.is_unique(&entry.config.tracking.key) && after.is_unique(&config.tracking.key) {
            reasons.push((Cause::Rows, "its key was not unique for a time".to_owned()));
        }

        let followed = Entry {
            oid: entry.oid,
            name: after.name.clone(),
            label: after.name.to_string(),
            config,
        };
        if before.columns != after.columns {
            Layout::new(&Relation::open(entry.oid, Lock::Read), &followed.config)
                .map(drop)
                .unwrap_or_else(|fault| fault.raise(&entry.label));
        }
        if followed.config != entry.config || before.name != after.name {
            store::write(registry, entry.oid, &followed.config);
        }
        self.follow_in_watermark_tables();

        let identity_changed = self.identity_changed();
        if identity_changed {
            resets::discard_tombstones(registry, entry.oid);
            reasons.push((Cause::Form, "the type of its key or owner changed".to_owned()));
        }
        if let Some((cause, reason)) = reasons.iter().max_by_key(|(cause, _)| *cause)
            && entry.config.ready
            && (identity_changed || settings::RESET_ON_DDL.get())
        {
            resets::reset(registry, &followed, *cause, reason);
        }
    }

    /// A column's name after the command; `None` if it was dropped.
    fn new_name<'n>(&'n self, name: &'n str) -> Option<&'n str> {
        match self.before.columns.iter().find(|column| column.name == name) {
            Some(old) => self.after.column(old.number).map(|new| new.name.as_str()),
            None => Some(name),
        }
    }

    fn rename(&self, name: &mut String) {
        *name = self.new_name(name).unwrap_or(name).to_owned();
    }

    fn renamed_config(&self) -> Config {
        let mut config = self.entry.config.clone();
        if let Some((column, cure)) =
            config.needed_columns().into_iter().find(|(column, _)| self.new_name(column).is_none())
        {
            error::column_in_use(&self.entry.label, column, cure);
        }
        for dropped in
            self.before.columns.iter().filter(|column| self.after.column(column.number).is_none())
        {
            config.forget_column(&dropped.name);
        }
        config.column_names_mut().for_each(|name| self.rename(name));
        config
    }

    /// Tables that count unread messages in this one know it, and its columns, by name.
    fn follow_in_watermark_tables(&self) {
        let registry = Registry::current();
        for other in registry.entries() {
            let mut config = other.config.clone();
            let Some(unread) =
                config.unread.as_mut().filter(|unread| unread.messages == self.before.name)
            else {
                continue;
            };
            unread.messages = self.after.name.clone();
            for name in unread.column_names_mut() {
                if self.new_name(name).is_none() {
                    error::column_in_use(
                        &self.entry.label,
                        name,
                        &format!("sync_untrack_reads('{}')", other.label),
                    );
                }
                self.rename(name);
            }
            if config != other.config {
                store::write(&registry, other.oid, &config);
            }
        }
    }

    /// ALTER COLUMN TYPE ... USING can change every value and leave the type as it was.
    fn was_rewritten(&self, column: &str) -> bool {
        self.retyped.iter().any(|name| name == column)
            && self
                .after
                .members
                .iter()
                .any(|new| self.before.member(new.oid).is_some_and(|old| old.file != new.file))
    }

    fn column_changes(&self, config: &Config) -> Vec<(Cause, String)> {
        let old_config = &self.entry.config;
        let decides_audience = |name: &String| {
            old_config
                .tracking
                .owner
                .iter()
                .chain(&old_config.tracking.soft_delete)
                .any(|other| other == name)
        };
        let changed = self.before.columns.iter().filter_map(|old| {
            let published = old_config.publishes(&old.name);
            let what = match self.after.column(old.number) {
                None if published => "dropped",
                Some(new) if new.name != old.name && (published || config.publishes(&new.name)) => {
                    "renamed"
                }
                Some(new) if old.is_retyped_to(new) || self.was_rewritten(&old.name) => {
                    (published || decides_audience(&old.name) || old.name == VERSION_COLUMN)
                        .then_some("retyped")?
                }
                _ => return None,
            };
            Some((&old.name, what))
        });
        let added = self.after.columns.iter().filter(|new| {
            self.before.column(new.number).is_none()
                && new.has_default
                && config.publishes(&new.name)
        });
        let changes = changed.chain(added.map(|new| (&new.name, "added with a default")));
        let cause = |column: &String| {
            let moves_rows = decides_audience(column) || old_config.tracking.key.contains(column);
            if moves_rows && self.was_rewritten(column) { Cause::Rows } else { Cause::Form }
        };
        changes
            .map(|(column, what)| (cause(column), format!("column \"{column}\" was {what}")))
            .collect()
    }

    fn identity_changed(&self) -> bool {
        let tracking = &self.entry.config.tracking;
        let mut identity = self.before.columns.iter().filter(|old| {
            tracking.key.contains(&old.name) || tracking.owner.as_ref() == Some(&old.name)
        });
        identity
            .any(|old| self.after.column(old.number).is_some_and(|new| !old.text_survives_in(new)))
    }

    /// Gives partitions their triggers, or takes them away. Returns why rows changed unstamped, and
    /// whether such rows can carry versions that we did not write.
    fn member_changes(&self) -> Vec<(bool, &'static str)> {
        let run = |sql, oid: u32| {
            drop(self.registry.execute(Mode::Statement, sql, &[Value::oid(oid.into())]))
        };
        let mut reasons = Vec::new();
        for new in &self.after.members {
            session::check_interrupts();
            match self.before.member(new.oid) {
                Some(old) if old.triggers == new.triggers => continue,
                Some(old) if !old.is_stamped() && new.is_stamped() => {
                    reasons.push((true, "its triggers were off for a time"))
                }
                Some(_) => {}
                None => {
                    run("SELECT syncfeed.add_truncate_trigger($1)", new.oid);
                    if has_row(&Relation::open(new.oid.into(), Lock::Read), |_| true) {
                        reasons.push((true, "a partition with rows was attached"));
                    }
                }
            }
            run("SELECT syncfeed.make_triggers_fire_always($1)", new.oid);
        }
        for gone in self.before.members.iter().filter(|old| self.after.member(old.oid).is_none()) {
            run("SELECT syncfeed.drop_trigger($1, 'zzz_syncfeed_truncate')", gone.oid);
            reasons.push((false, "a partition was detached or dropped"));
        }
        reasons
    }

    /// Whether a partition that was just attached has a NULL in this column.
    fn brought_rows_without(&self, name: &str) -> bool {
        let attached =
            self.after.members.iter().filter(|new| self.before.member(new.oid).is_none());
        attached.map(|new| Relation::open(new.oid.into(), Lock::Read)).any(|partition| {
            let column = partition.columns().into_iter().find(|column| column.name == name);
            column.is_some_and(|column| has_row(&partition, |row| row.get(&column).is_none()))
        })
    }
}

fn has_row(table: &Relation, is_wanted: impl Fn(Row) -> bool) -> bool {
    let mut found = false;
    table.for_each_row(&Snapshot::latest(), |row| {
        found = is_wanted(row);
        !found
    });
    found
}
