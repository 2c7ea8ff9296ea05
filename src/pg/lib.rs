//! Postgres made safe: the home of `unsafe` and of version differences. It knows nothing of feeds.
//!
//! docs/design.md has its rules for memory and errors, and the few that the compiler cannot check.
#![cfg_attr(doctest, doc = include_str!("../../pg_test/soundness.md"))]

pub mod access;
mod allocator;
pub mod alter;
pub mod backfill;
mod buffer;
mod call;
pub mod catalog;
mod column;
pub mod compose;
pub mod ddl;
pub mod deferred;
pub mod dependents;
pub mod error;
mod failure;
mod formats;
mod frozen;
mod function;
pub mod heap;
mod index;
pub mod json;
pub mod literal;
mod memory;
mod missing;
mod modify;
pub mod names;
pub mod policy;
mod raw;
mod relation;
mod row;
pub mod row_security;
mod scan;
pub mod session;
mod setting;
mod snapshot;
pub mod spi;
pub mod time;
mod trigger;
mod types;
mod value;
pub mod wal;
pub mod wal_reader;
mod watch;
pub mod worker;

pub use access::Privilege;
pub use allocator::Allocator;
pub use buffer::{Buffer, TextBuffer};
pub use call::{Call, Reply, ResultSet, enter};
pub use column::{Column, Generated};
pub use failure::{Failure, SqlState, catch, finally};
pub use function::Function;
pub use index::{Index, Test};
pub use memory::{Memory, Scratch, check_stack};
pub use pgrx::pg_sys::Oid;
pub use relation::{Lock, Relation, TriggerDefinition, lock};
pub use row::{Field, Row};
pub use scan::{Address, Bound, Scan};
pub use snapshot::Snapshot;
pub use spi::{Mode, Plan};
pub use trigger::{Trigger, trigger_depth};
pub use types::{Kind, Type};
pub use value::Value;
pub use watch::{Cache, Watch};
