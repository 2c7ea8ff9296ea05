//! Keeps a user's rows from a pg_syncfeed feed in a SQLite file.

mod options;
mod page;
mod progress;
mod source;
mod store;
mod sync;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use crate::options::Options;
use crate::store::Store;

fn mirror(options: &Options) -> Result<()> {
    let mut source = source::open(options)?;
    let mut store = Store::open(&options.file, source.user(), &options.feed)
        .with_context(|| format!("cannot use {}", options.file.display()))?;
    sync::run(source.as_mut(), &mut store, options)
}

fn main() -> ExitCode {
    match mirror(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
