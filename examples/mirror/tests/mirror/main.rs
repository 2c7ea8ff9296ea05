//! Runs the built command against real clusters, the reference server, and a scripted one.

mod changes;
mod file;
mod groups;
mod http;
mod keys;
mod last_release;
mod late_columns;
mod manual;
mod names;
mod recovery;
mod released_file;
mod retyped;
mod support;
mod tls;
mod values;
