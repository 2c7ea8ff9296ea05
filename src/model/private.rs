//! The extension's own tables. The library reads and writes them by position, so it first checks
//! that they are as the install script made them.

use pg::{Lock, Oid, Relation, Type, catalog};
use pgrx::pg_sys::{
    BOOLOID, BYTEAOID, INT8OID, JSONBOID, NAMEOID, OIDOID, TEXTOID, TIMESTAMPTZOID,
};

use crate::error;

#[derive(Clone, Copy)]
pub struct PrivateTable {
    name: &'static str,
    columns: &'static [Oid],
    is_logged: bool,
}

impl PrivateTable {
    pub const TRACKED: Self = Self::logged("tracked", &[NAMEOID, NAMEOID, JSONBOID, OIDOID]);
    pub const IDENTITY: Self = Self::logged("identity", &[NAMEOID, NAMEOID]);
    pub const INSTANCE: Self = Self::logged("instance", &[INT8OID, BYTEAOID, TIMESTAMPTZOID]);
    pub const HISTORY: Self = Self::logged(
        "history",
        &[INT8OID, INT8OID, INT8OID, TIMESTAMPTZOID, OIDOID, BOOLOID, TEXTOID, TEXTOID, TEXTOID],
    );
    // The catalog of release 0.1.0 has none of the rest.
    pub const FORMER_NAMES: Self = Self::logged("former_names", &[NAMEOID, NAMEOID, JSONBOID]);
    pub const DEVICES: Self = Self::logged(
        "devices",
        &[TEXTOID, TEXTOID, TEXTOID, INT8OID, INT8OID, TIMESTAMPTZOID, TEXTOID],
    );
    pub const RUNS: Self = Self::logged("runs", &[INT8OID; 5]);
    pub const RUNS_SINCE_RECOVERY: Self =
        Self { is_logged: false, ..Self::logged("runs_since_recovery", &[INT8OID]) };

    pub const ALL: [Self; 8] = [
        Self::TRACKED,
        Self::IDENTITY,
        Self::INSTANCE,
        Self::HISTORY,
        Self::FORMER_NAMES,
        Self::DEVICES,
        Self::RUNS,
        Self::RUNS_SINCE_RECOVERY,
    ];

    const fn logged(name: &'static str, columns: &'static [Oid]) -> Self {
        Self { name, columns, is_logged: true }
    }

    pub fn find(self) -> Option<Oid> {
        catalog::find_table("syncfeed", self.name)
    }

    pub fn oid(self) -> Oid {
        self.find().unwrap_or_else(|| error::no_private_table(self.name))
    }

    pub fn open(self, lock: Lock) -> Relation {
        let table = Relation::open(self.oid(), lock);
        let found = table.columns().into_iter().map(|column| (column.number, column.ty));
        let has_columns = found.eq((1..).zip(self.columns.iter().map(|&ty| Type::of(ty))));
        if !has_columns || !table.stores_rows() || table.is_permanent_table() != self.is_logged {
            error::altered_private_table(self.name);
        }
        table
    }
}
