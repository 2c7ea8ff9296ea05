//! Access, schema changes, and the operator's tools.

mod access;
mod check;
mod configuration;
mod ddl;
mod pruning;
