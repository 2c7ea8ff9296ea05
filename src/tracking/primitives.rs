//! The small things that the procedures in sql/ cannot do in SQL. Any role can call them, so each
//! checks what it needs.

use super::{Registry, store};
use crate::pg::session::{self, Claim};
use crate::pg::spi::{self, Mode};
use crate::pg::{
    Call, Index, Lock, Oid, Relation, Reply, Trigger, Type, Value, catalog, literal, worker,
};

fn owned_table(call: &Call) -> Oid {
    let table = call.required(0, "tbl").as_oid();
    store::require_owner(table);
    table
}

pub fn can_commit(_: &Call) -> Reply {
    Value::bool(session::caller_can_commit()).into()
}

pub fn database_id(_: &Call) -> Reply {
    Value::int8(Registry::current().database_id).into()
}

/// `syncfeed.config(tbl)`: as last committed, whatever the transaction's snapshot.
pub fn config(call: &Call) -> Reply {
    let registry = Registry::current();
    let config = registry
        .entry(owned_table(call))
        .and_then(|entry| serde_json::to_string(&entry.config).ok());
    config.map_or(Reply::NULL, |config| {
        literal::parse(&config, Type::of(pgrx::pg_sys::JSONBOID), -1).into()
    })
}

/// `syncfeed.try_claim(tbl, online)`
pub fn try_claim(call: &Call) -> Reply {
    session::check_connection();
    Value::bool(Claim::on(owned_table(call)).try_take(call.required(1, "online").as_bool())).into()
}

pub fn release(call: &Call) -> Reply {
    Claim::on(call.required(0, "tbl").as_oid()).release();
    Reply::VOID
}

/// `syncfeed.find_index(tbl, columns)`: the narrowest valid btree that starts with these columns.
pub fn find_index(call: &Call) -> Reply {
    let relation = Relation::open(owned_table(call), Lock::Read);
    let (all, names) = (relation.columns(), call.required(1, "columns").as_array().1);
    let named = |name: Option<Value>| {
        all.iter().find(|column| name.is_some_and(|name| literal::print(name) == column.name))
    };
    let columns: Option<Vec<_>> = names.into_iter().map(named).collect();
    let index = columns.and_then(|columns| {
        relation
            .indexes()
            .into_iter()
            .filter(|index| index.leads_with(&columns))
            .min_by_key(Index::width)
    });
    index.map_or(Reply::NULL, |index| Value::oid(index.oid).into())
}

/// `syncfeed.report_progress(tbl, progress)`: shows it in `sync_tables`; NULL clears it.
pub fn report_progress(call: &Call) -> Reply {
    let table = owned_table(call);
    session::check_connection();
    let progress = call.argument(1).map_or("null".into(), literal::print);
    Registry::current().execute(
        Mode::Statement,
        "SELECT syncfeed.store_progress($1, $2::jsonb)",
        &[Value::oid(table), Value::text(&progress)],
    );
    Reply::VOID
}

/// `CALL syncfeed.build_index(tbl, leaf, index_name, columns)`, concurrently.
pub fn build_index(call: &Call) -> Reply {
    let (table, leaf) = (owned_table(call), call.required(1, "leaf").as_oid());
    store::require_owner(leaf);
    let quoted = |name: Value| catalog::quoted(&literal::print(name));
    let columns: Vec<_> =
        call.required(3, "columns").as_array().1.into_iter().flatten().map(quoted).collect();
    let target = Relation::open(leaf, Lock::Read).qualified_name();
    let statement = format!(
        "CREATE INDEX CONCURRENTLY {} ON {target} ({})",
        quoted(call.required(2, "index_name")),
        columns.join(", ")
    );
    worker::build_index(call, &statement, |worker| {
        spi::execute(
            Mode::Statement,
            "SELECT syncfeed.report_index_progress($1, $2)",
            &[Value::oid(table), Value::int4(worker)],
        );
    });
    Reply::VOID
}

/// A trigger on the configuration tables, which makes every backend read them again.
pub fn config_changed(call: &Call) -> Reply {
    Trigger::of(call).relation.invalidate();
    Reply::VOID
}

/// A trigger on the private tables. A publication of all tables sends their rows too, and those mean
/// nothing in another cluster.
pub fn skip_replicated(call: &Call) -> Reply {
    let trigger = Trigger::of(call);
    if session::is_replication_worker() { trigger.skip_write() } else { trigger.proceed() }
}
