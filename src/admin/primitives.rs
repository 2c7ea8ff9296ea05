//! The small things that the procedures in sql/ cannot do in SQL. Any role can call them, so each
//! checks what it needs.

use pg::{Call, Index, Lock, Relation, Reply, Trigger, Type, Value};
use pg::{Mode, literal, names, session, spi, worker};

use crate::caller::rights::{self, owned_table};
use crate::error;
use crate::history::{Runs, resets};
use crate::model::{Registry, stored};

pub fn can_commit(call: &Call) -> Reply<'_> {
    call.reply(Value::bool(session::caller_can_commit()))
}

pub fn database_id(call: &Call) -> Reply<'_> {
    call.reply(Value::int8(Registry::current().database_id))
}

/// For the install script, so that a copy from before the first use has the first run on record.
pub fn record_run(_: &Call) -> Reply<'_> {
    Runs::current(&Registry::current());
    Reply::NULL
}

/// `syncfeed.config(tbl)`: as last committed, whatever the transaction's snapshot.
pub fn config(call: &Call) -> Reply<'_> {
    let registry = Registry::current();
    let Some(entry) = registry.entry(owned_table(call, "tbl")) else { return Reply::NULL };
    let config = stored::for_procedures(&entry.config).to_string();
    call.reply(literal::parse(call.memory(), &config, Type::JSONB, -1))
}

/// `syncfeed.try_claim(tbl, online)`
pub fn try_claim(call: &Call) -> Reply<'_> {
    session::check_connection();
    let claim = session::Claim::on(owned_table(call, "tbl"));
    call.reply(Value::bool(claim.try_take(call.required(1, "online").as_bool())))
}

pub fn release(call: &Call) -> Reply<'_> {
    session::Claim::on(call.required(0, "tbl").as_oid()).release();
    Reply::NULL
}

fn name_in(value: Value) -> String {
    error::clip(&literal::print(value)).into_owned()
}

/// An argument that names an index's columns. Postgres refuses an index of more than 32.
fn index_columns(call: &Call, position: usize) -> Vec<String> {
    call.elements(position, "columns").into_iter().flatten().take(33).map(name_in).collect()
}

/// `syncfeed.find_index(tbl, columns)`: the narrowest valid btree that starts with these columns.
pub fn find_index(call: &Call) -> Reply<'_> {
    let relation = Relation::open(owned_table(call, "tbl"), Lock::Read);
    let all = relation.columns();
    let named = |name: String| all.iter().find(|column| column.name == name);
    let names = index_columns(call, 1).into_iter();
    let Some(columns) = names.map(named).collect::<Option<Vec<_>>>() else {
        return Reply::NULL;
    };
    let fitting = Index::all_on(&relation).into_iter().filter(|index| index.leads_with(&columns));
    let narrowest = fitting.min_by_key(Index::width);
    narrowest.map_or(Reply::NULL, |index| call.reply(Value::oid(index.oid())))
}

/// `syncfeed.report_progress(tbl, progress)`: shows it in `sync_tables`; NULL clears it.
pub fn report_progress(call: &Call) -> Reply<'_> {
    let table = owned_table(call, "tbl");
    session::check_connection();
    let progress = call.argument(1).map_or("null".into(), literal::print);
    let arguments = [Value::oid(table), Value::text(call.memory(), &progress)];
    Registry::current().run("SELECT syncfeed.store_progress($1, $2::jsonb)", &arguments);
    Reply::NULL
}

/// `CALL syncfeed.build_index(tbl, leaf, index_name, columns)`, concurrently.
pub fn build_index(call: &Call) -> Reply<'_> {
    let (table, leaf) = (owned_table(call, "tbl"), call.required(1, "leaf").as_oid());
    rights::require_table_owner(leaf);
    let columns: Vec<_> = index_columns(call, 3).iter().map(|name| names::quoted(name)).collect();
    let target = Relation::open(leaf, Lock::Read).qualified_name();
    let (name, columns) =
        (names::quoted(&name_in(call.required(2, "index_name"))), columns.join(", "));
    let statement = format!("CREATE INDEX CONCURRENTLY {name} ON {target} ({columns})");
    worker::build_index(call, &statement, |worker| {
        let sql = "SELECT syncfeed.report_index_progress($1, $2)";
        spi::execute(Mode::Statement, sql, &[Value::oid(table), Value::int4(worker)]);
    });
    Reply::NULL
}

/// `syncfeed.prune_blocks(first_block, end_block, cutoff)`
pub fn prune_blocks(call: &Call) -> Reply<'_> {
    let registry = Registry::current();
    rights::require_extension_owner(&registry);
    let blocks = [call.required(0, "first_block"), call.required(1, "end_block")];
    resets::prune(&registry, blocks.map(Value::as_int), call.required(2, "cutoff"));
    Reply::NULL
}

/// A trigger on the configuration tables, which makes every backend read them again.
pub fn config_changed(call: &Call) -> Reply<'_> {
    let trigger = Trigger::of(call);
    trigger.relation().invalidate();
    trigger.proceed()
}

/// A trigger on the private tables. A publication of all tables sends their rows too, and those mean
/// nothing in another cluster.
pub fn skip_replicated(call: &Call) -> Reply<'_> {
    let trigger = Trigger::of(call);
    if session::is_replication_worker() { trigger.skip_write() } else { trigger.proceed() }
}
