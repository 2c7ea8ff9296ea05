//! Runs the built command against real clusters, the reference server, and a scripted one.

mod changes;
mod file;
mod http;
mod manual;
mod names;
mod recovery;
mod support;
mod tls;
mod values;
