//! What becomes of a device when something happens to the whole cluster: it carries on or it is reset.

mod cargo_pgrx;
mod copies;
mod crash;
mod dump;
mod epoch;
mod failover;
mod large;
mod last_release;
mod logical;
mod memory;
mod out_of_memory;
mod parents;
mod pg_upgrade;
mod pgbouncer;
mod prepared;
mod pushes;
mod recovery;
mod releases;
mod restart;
mod restored_stamps;
mod sharing;
mod standby;
mod standby_snapshots;
mod support;
mod template;
