//! The server's HTTP interface, over the example's schema in a real cluster.

mod access;
mod command;
mod contacts;
mod events;
mod harness;
mod pull;
mod push;
