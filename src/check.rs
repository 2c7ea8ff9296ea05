//! `sync_check`: what stops a table from syncing, and what may soon.

use crate::error::Fault;
use crate::pg::access::{self, Privilege};
use crate::pg::catalog::{self, Function};
use crate::pg::spi::Mode;
use crate::pg::{Call, Column, Lock, Relation, Reply, ResultSet, Snapshot, Value, session};
use crate::tracking::{Entry, Name, Registry, STAMP_TRIGGER, TRIGGERS, Table};

struct Report<'call> {
    result: ResultSet<'call>,
    table: Option<String>,
}

impl Report<'_> {
    fn add(&mut self, severity: &str, problem: &str, hint: &str) {
        self.result.push(
            [self.table.as_deref(), Some(severity), Some(problem), Some(hint)]
                .map(|text| text.map(Value::text)),
        );
    }

    fn error(&mut self, problem: &str, hint: &str) {
        self.add("error", problem, hint);
    }

    fn warning(&mut self, problem: &str, hint: &str) {
        self.add("warning", problem, hint);
    }

    fn fault(&mut self, fault: &Fault) {
        self.error(&fault.problem, &fault.hint);
    }
}

pub fn check(call: &Call) -> Reply {
    let (mut report, registry) =
        (Report { result: call.result_set(), table: None }, Registry::current());
    for entry in registry.entries() {
        session::check_interrupts();
        report.table = Some(entry.label.clone());
        let may_know = catalog::relation_owner(entry.oid).is_none_or(access::acts_as)
            || access::has_on_table(Privilege::Select, entry.oid);
        match Table::try_open(entry.oid) {
            Some(Ok(table)) if may_know || table.caller_may_read() => {
                check_table(&mut report, &registry, &table)
            }
            Some(Err(fault)) if may_know => report.fault(&fault),
            _ => {}
        }
    }
    let findings =
        registry.execute(Mode::Statement, "SELECT syncfeed.findings()", &[]).unwrap_or_default();
    for (table, severity, problem, hint) in
        serde_json::from_str::<Vec<(Option<String>, String, String, String)>>(&findings)
            .unwrap_or_default()
    {
        report.table = table;
        report.add(&severity, &problem, &hint);
    }
    Reply::VOID
}

fn check_table(report: &mut Report, registry: &Registry, table: &Table) {
    let config = &table.entry.config;
    if !config.ready {
        report.error(
            "adoption is unfinished: sync_track has yet to build the index",
            "If it is no longer running, run the same CALL sync_track() again.",
        );
    }
    table.faults.iter().for_each(|fault| report.fault(fault));
    table
        .leaves
        .iter()
        .for_each(|leaf| check_triggers(report, &Relation::open(leaf.oid, Lock::Held)));
    check_access(report, registry, &table.entry);
    if table.partitioned_members.is_empty()
        && !catalog::children(table.oid(), &Snapshot::latest()).is_empty()
    {
        report.warning(
            "the rows of its inheritance children are not synced",
            "Use declarative partitioning instead.",
        );
    }

    match &config.time {
        Some(time) if !time.ready => report.error(
            &format!(
                "adoption is unfinished: sync_track_time has yet to fill and index \"{}\"",
                time.stamp
            ),
            "If it is no longer running, run the same CALL sync_track_time() again.",
        ),
        Some(time) if !is_indexed(table, &[&time.stamp]) => {
            report.warning(
                &format!("the index on \"{}\" is missing or invalid", time.stamp),
                "Run CALL sync_track_time() again.",
            );
        }
        _ => {}
    }
    if let Some(normalizer) = config
        .reads
        .as_ref()
        .and_then(|reads| reads.normalizer.as_ref())
        .filter(|name| !exists(name, true))
    {
        report.error(
            &format!("normalizer {normalizer} no longer exists"),
            "Run CALL sync_track_reads() again.",
        );
    }
    if let Some(unread) = &config.unread {
        let messages =
            registry.named(&unread.messages).and_then(|entry| Table::try_open(entry.oid)?.ok());
        if messages.is_none_or(|messages| !is_indexed(&messages, &[&unread.peer, &unread.id])) {
            report.warning(
                &format!(
                    "the index that counts unread \"{}\" is missing or invalid",
                    unread.messages
                ),
                "Run CALL sync_track_unread() again.",
            );
        }
    }
}

fn exists(function: &Name, takes_text: bool) -> bool {
    Function::find(&function.schema, &function.name, takes_text).is_some()
}

/// Whether each partition has an index on the owner and then these columns.
fn is_indexed(table: &Table, names: &[&String]) -> bool {
    table.leaves.iter().all(|leaf| {
        let named = names
            .iter()
            .filter_map(|&name| leaf.layout.all.iter().find(|column| column.name == *name));
        let columns: Vec<&Column> = leaf.layout.owner.iter().chain(named).collect();
        leaf.indexes.iter().any(|index| index.leads_with(&columns))
    })
}

fn check_triggers(report: &mut Report, leaf: &Relation) {
    for trigger in leaf.triggers() {
        let name = format!("trigger \"{}\" on \"{}\"", trigger.name, leaf.name());
        if TRIGGERS.contains(&trigger.name.as_str()) {
            if trigger.fires_normally && !trigger.fires_always {
                report.warning(
                    &format!("{name} does not fire for replicated writes"),
                    "Run the table's CALL sync_track() again.",
                );
            }
        } else if trigger.changes_rows && trigger.name.as_str() > STAMP_TRIGGER {
            report.warning(
                &format!("{name} fires after the stamp, so it can undo the stamp and lose the change, and every update writes a tombstone"),
                &format!("Give it a name that sorts before \"{STAMP_TRIGGER}\"."),
            );
        }
    }
}

fn check_access(report: &mut Report, registry: &Registry, entry: &Entry) {
    if !Relation::open(entry.oid, Lock::Held).has_row_security() {
        return;
    }
    if entry.config.tracking.owner.is_none() {
        report.error(
            "it goes to everyone but has row-level security",
            "Track it with an owner, or disable row-level security on it.",
        );
    } else if !registry.identity.as_ref().is_some_and(|name| exists(name, false)) {
        report.error(
            "it has row-level security, and there is no identity function",
            "Run CALL sync_set_identity().",
        );
    }
}
