//! Access, schema changes, and the operator's tools.

mod access;
mod check;
mod ddl;
mod pruning;
