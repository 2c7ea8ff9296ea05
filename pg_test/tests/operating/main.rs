//! Access, schema changes, and the operator's tools.

mod access;
mod check;
mod configuration;
mod ddl;
mod forgetting;
mod names;
mod neighbours;
mod options;
mod policies;
mod privacy;
mod private_tables;
mod pruning;
mod tables_view;
mod unrelated_ddl;
