//! The server's HTTP interface, over the example's schema in a real cluster.

mod abandoned;
mod access;
mod command;
mod contacts;
mod events;
mod fetch;
mod groups;
mod harness;
mod http;
mod jwks;
mod marks;
mod pull;
mod push;
