//! `sync_check`: what stops a table from syncing, and what may soon.

use std::collections::BTreeMap;

use pg::{Call, Function, Lock, Memory, Relation, Reply, ResultSet, Snapshot, Value};
use pg::{Privilege, access, catalog, heap, row_security, session};

use super::locks;
use crate::caller::rights;
use crate::error::{self, Fault};
use crate::history::Runs;
use crate::model::{Audience, Link, LinkState, fires_after_stamp};
use crate::model::{
    Config, Entry, Name, Registry, STAMP_TRIGGER, Sought, TRACK_AGAIN, TRIGGERS, Table, Unread,
};
use crate::parents::Tie;

struct Report<'call> {
    result: ResultSet<'call>,
    memory: Memory<'call>,
    table: Option<String>,
}

impl Report<'_> {
    fn add(&mut self, severity: &str, problem: &str, hint: &str) {
        let texts = [self.table.as_deref(), Some(severity), Some(problem), Some(hint)];
        self.result.push(texts.map(|text| Some(Value::text(self.memory, text?))));
    }

    fn error(&mut self, problem: &str, hint: &str) {
        self.add("error", problem, hint);
    }

    fn warning(&mut self, problem: &str, hint: &str) {
        self.add("warning", problem, hint);
    }
}

pub fn check(call: &Call) -> Reply<'_> {
    let report = &mut Report { result: call.result_set(), memory: call.memory(), table: None };
    let registry = Registry::current();
    // This gives an operator a call that records the server's run, whatever the feeds are.
    Runs::current(&registry);
    let mut locks_by_feed = BTreeMap::<String, usize>::new();
    for entry in registry.entries() {
        session::check_interrupts();
        report.table = Some(entry.label.clone());
        let may_know = catalog::owner_of(entry.oid).is_none_or(access::acts_as)
            || access::is_monitor()
            || access::has_on_table(Privilege::Select, entry.oid);
        match Table::try_open(entry.oid) {
            Some(Ok(open)) if may_know || rights::may_read(&open) => {
                check_table(report, &open);
                let feed = entry.config.tracking.feed.clone();
                *locks_by_feed.entry(feed).or_default() += locks::count_for(&open);
            }
            Some(Err(fault)) if may_know => report.error(&fault.problem, &fault.hint),
            _ => {}
        }
    }
    report.table = None;
    for shortage in locks_by_feed.iter().filter_map(|(feed, &count)| locks::shortage(feed, count)) {
        report.warning(&shortage.problem, &shortage.hint);
    }
    let findings = registry.run("SELECT syncfeed.findings()", &[]);
    let findings = findings.unwrap_or_default();
    heap::require_room(findings.len() * 8);
    let findings: Vec<(Option<String>, String, String, String)> =
        serde_json::from_str(&findings).unwrap_or_default();
    for (table, severity, problem, hint) in findings {
        report.table = table;
        report.add(&severity, &problem, &hint);
    }
    Reply::NULL
}

/// `syncfeed.is_refused(tbl)`: whether the feed refuses the table to the caller, whoever the user is.
/// It neither waits for a lock nor keeps one, so that `sync_tables` answers during a migration.
pub fn is_refused(call: &Call) -> Reply<'_> {
    let oid = call.required(0, "tbl").as_oid();
    let is_refused = |table: &Table| {
        let partitions = table.partitions(Sought::ANY_ROW);
        !table.faults.is_empty()
            || !partitions.faults.is_empty()
            || filter_fault(table).is_some()
            || lacks_access_set_up(table)
    };
    let verdict =
        || Table::try_open(oid).is_some_and(|table| table.as_deref().map_or(true, is_refused));
    call.reply(Value::bool(session::without_waiting(verdict).unwrap_or(false)))
}

fn lacks_access_set_up(table: &Table) -> bool {
    let relation = Relation::open(table.oid(), Lock::Held);
    let is_set_up = || match table.layout.audience {
        Audience::Everyone => row_security::policies_pass_all(&relation),
        Audience::Owners(_) => has_identity(&Registry::current()),
    };
    if !rights::may_read(table) {
        return rights::missing_column(table).is_some();
    }
    table.functions.iter().flatten().any(|function| !function.sql.may_be_called())
        || row_security::is_subject_to_policies(table.oid()) && !is_set_up()
}

fn check_table(report: &mut Report, table: &Table) {
    let registry = &Registry::current();
    if !table.entry.config.ready {
        unfinished(report, "sync_track", "build the index");
    }
    let partitions = table.partitions(Sought::ANY_ROW);
    for fault in table.faults.iter().chain(&partitions.faults) {
        report.error(&fault.problem, &fault.hint);
    }
    for leaf in &partitions.leaves {
        check_triggers(report, &Relation::open(leaf.oid, Lock::Held));
    }
    check_access(report, registry, &table.entry);
    let has_children = || !catalog::children(table.oid(), &Snapshot::latest()).is_empty();
    if !table.is_partitioned() && has_children() {
        let problem = "the rows of its inheritance children are not synced";
        report.warning(problem, "Use declarative partitioning instead.");
    }
    if let Some(fault) = filter_fault(table) {
        report.error(&fault.problem, &fault.hint);
    }
    table.entry.config.links.iter().for_each(|link| check_link(report, &table.entry, link));
    check_pushes(report, table);
    check_time(report, table);
    check_reads(report, registry, &table.entry.config);
}

fn unfinished(report: &mut Report, procedure: &str, step: &str) {
    let hint = format!("If it is no longer running, run the same CALL {procedure}() again.");
    report.error(&format!("adoption is unfinished: {procedure} has yet to {step}"), &hint);
}

fn filter_fault(table: &Table) -> Option<Fault> {
    let filter = table.entry.config.tracking.filter.as_ref()?;
    let failure = session::attempt(|| filter.compile(table.oid(), table.oid())).err()?;
    let hint = "Restore what it names, or run CALL sync_track() with another filter.";
    Some(Fault::new(format!("its filter cannot be run: {}", failure.message), hint))
}

/// It reads every row of the table, and looks its parent up.
fn check_link(report: &mut Report, child: &Entry, link: &Link) {
    // A parent that is missing is among the table's faults.
    let Ok(tie) = Tie::new(&Registry::current(), child.oid, link) else { return };
    let (owner, parent) = (&link.owner, &link.parent.table);
    let again = error::MEND;
    if link.state == LinkState::Filling {
        let problem = format!(
            "adoption is unfinished: column \"{owner}\" has yet to be filled from \"{parent}\""
        );
        return report.error(&problem, again);
    }
    if let Some(fault) = tie.lost_key() {
        return report.error(&fault.problem, &fault.hint);
    }
    if link.state == LinkState::Ready && !tie.is_watched() {
        report.error(
            &format!("its rows do not follow the moves of their parent \"{parent}\""),
            again,
        );
    }
    if !tie.is_indexed() {
        let problem = format!(
            "column \"{}\" has no index, so each change of \"{owner}\" in a parent reads the whole table",
            link.reference
        );
        report.warning(&problem, again);
    }
    let strays = tie.count_strays();
    if strays > 0 {
        let problem = format!(
            "column \"{owner}\" differs from its parent \"{parent}\" in {strays} of its rows"
        );
        report.error(&problem, again);
    }
}

fn check_pushes(report: &mut Report, table: &Table) {
    if let Err(fault) = &table.push_function {
        report.error(&fault.problem, &fault.hint);
    }
    let Entry { config, roles, .. } = &*table.entry;
    let Some(settable) = config.push.as_ref().and_then(|push| push.columns.as_ref()) else {
        return;
    };
    for rule in config.rules.iter().filter(|rule| !rule.clocks().any(|it| settable.contains(it))) {
        if let Some(column) = settable.iter().find(|column| roles.governs(rule, column)) {
            let problem = format!(
                "devices may set column \"{column}\" but not its clock \"{}\", so their edits lose",
                rule.clock
            );
            report.warning(&problem, "Add the clock to the columns of CALL sync_allow_push().");
        }
    }
}

fn check_time(report: &mut Report, table: &Table) {
    let Some(time) = &table.entry.config.time else { return };
    if !time.ready {
        unfinished(report, "sync_track_time", &format!("fill and index \"{}\"", time.stamp));
    } else if !is_indexed(
        table,
        table.entry.config.tracking.audience.columns().take(1).chain([&time.stamp]),
    ) {
        let problem = format!("the index on \"{}\" is missing or invalid", time.stamp);
        report.warning(&problem, "Run CALL sync_track_time() again.");
    }
}

fn check_reads(report: &mut Report, registry: &Registry, config: &Config) {
    let normalizer = config.reads.as_ref().and_then(|reads| reads.normalizer.as_ref());
    if let Some(normalizer) = normalizer.filter(|name| !exists(name, true)) {
        let problem = format!("normalizer {normalizer} no longer exists");
        report.error(&problem, "Run CALL sync_track_reads() again.");
    }
    let Some(unread) = &config.unread else { return };
    let name = &unread.messages;
    let messages = registry.named(name).and_then(|entry| Table::try_open(entry.oid)?.ok());
    if messages.is_none_or(|messages| !has_unread_index(&messages, unread)) {
        let problem = format!("the index that counts unread \"{name}\" is missing or invalid");
        report.warning(&problem, "Run CALL sync_track_unread() again.");
    }
}

fn exists(function: &Name, takes_text: bool) -> bool {
    Function::find(&function.schema, &function.name, takes_text).is_some()
}

fn has_unread_index(messages: &Table, unread: &Unread) -> bool {
    let audience = &messages.entry.config.tracking.audience;
    let Some(owner) = unread.owner_in(audience).map(|it| &audience.owners()[it]) else {
        return false;
    };
    let user_column = owner.groups.is_none().then_some(&owner.column);
    is_indexed(messages, user_column.into_iter().chain([&unread.peer, &unread.id]))
}

/// Whether each partition has an index on these columns.
fn is_indexed<'n>(table: &Table, names: impl Iterator<Item = &'n String>) -> bool {
    let names = Vec::from_iter(names);
    table.partitions(Sought::ANY_ROW).all_leaves().all(|leaf| {
        let columns = Vec::from_iter(names.iter().filter_map(|name| leaf.layout.named(name)));
        leaf.indexes.iter().any(|index| index.leads_with(&columns))
    })
}

fn check_triggers(report: &mut Report, leaf: &Relation) {
    for trigger in leaf.triggers() {
        let name = format!("trigger \"{}\" on \"{}\"", trigger.name, leaf.name());
        if TRIGGERS.contains(&trigger.name.as_str()) {
            if trigger.fires_normally && !trigger.fires_always {
                report.warning(&format!("{name} does not fire for replicated writes"), TRACK_AGAIN);
            }
        } else if fires_after_stamp(&trigger) {
            report.warning(
                &format!("{name} fires after the stamp, so it can undo the stamp and lose the change, and every update writes a tombstone"),
                &format!("Give it a name that sorts before \"{STAMP_TRIGGER}\"."),
            );
        }
    }
}

fn has_identity(registry: &Registry) -> bool {
    registry.identity.as_ref().is_some_and(|name| exists(name, false))
}

fn check_access(report: &mut Report, registry: &Registry, entry: &Entry) {
    let table = Relation::open(entry.oid, Lock::Held);
    if !table.has_row_security() {
        return;
    }
    if entry.config.tracking.audience.is_everyone() {
        if !row_security::has_open_policy(&table) {
            let hint = "Give it a policy FOR SELECT USING (true), or track it with an owner.";
            report.error("it goes to everyone, but no policy lets every row through", hint);
        }
    } else if !has_identity(registry) {
        let problem =
            "it has row-level security, and there is no identity function, or it was renamed";
        report.error(problem, "Run CALL sync_set_identity().");
    }
}
