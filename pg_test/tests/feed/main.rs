//! Tracking, reading and watermarks, through real connections.

mod concurrency;
mod generated;
mod json;
mod notifications;
mod own_transaction;
mod pagila;
mod paging;
mod partitions;
mod random;
mod tracking;
mod watermarks;
mod work;
