//! The client loop: pull a page, store it with its cursor, and go on while there is more.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use backon::{BlockingRetryable, ExponentialBuilder};

use crate::options::{MAX_PAGE_SIZE, Options};
use crate::page::{Layout, Page};
use crate::progress::Progress;
use crate::source::{Failure, Request, Source};
use crate::store::{Outcome, Store, Types};

pub fn run(source: &mut dyn Source, store: &mut Store, options: &Options) -> Result<()> {
    let mut progress = Progress::start(options.quiet)?;
    catch_up(source, store, options, &mut progress, Duration::ZERO)?;
    progress.summarize()?;
    if !options.follow {
        return Ok(());
    }
    let interval = Duration::from_secs(options.interval);
    loop {
        let started = Instant::now();
        catch_up(source, store, options, &mut progress, interval)?;
        if progress.has_news() {
            progress.summarize()?;
        } else {
            // A sync server has spent the interval waiting; a database answers at once.
            thread::sleep(interval.saturating_sub(started.elapsed()));
        }
    }
}

fn catch_up(
    source: &mut dyn Source,
    store: &mut Store,
    options: &Options,
    progress: &mut Progress,
    mut wait: Duration,
) -> Result<()> {
    let mut page_size = options.page_size;
    let mut types = Types::default();
    loop {
        let (filter, groups) = (options.filter.as_deref(), options.groups.as_deref());
        let mut request = Request {
            feed: &options.feed,
            cursor: store.cursor(),
            page_size,
            wait,
            filter,
            groups,
        };
        let json = with_retries(options, progress, || {
            let answer = source.pull(&request);
            // Its size may be why the page failed, as under a statement_timeout.
            if answer.is_err() {
                request.page_size = options.page_size;
            }
            answer
        })?;
        // Fixed pages never catch up with rows that change faster than they are read.
        page_size = (request.page_size * 2).min(MAX_PAGE_SIZE);
        wait = Duration::ZERO;

        let page = Page::parse(&json)?;
        let is_stored = store_page(&page, source, store, &mut types, options, progress)?;
        if is_stored && !page.has_more {
            return Ok(());
        }
    }
}

/// False if the download starts over instead.
fn store_page(
    page: &Page,
    source: &mut dyn Source,
    store: &mut Store,
    types: &mut Types,
    options: &Options,
    progress: &mut Progress,
) -> Result<bool> {
    loop {
        let outcome = store.apply(page, types);
        match outcome.with_context(|| format!("cannot write to {}", options.file.display()))? {
            Outcome::Stored(counts) => {
                progress.stored(counts);
                return Ok(true);
            }
            Outcome::StartsOver(misfit) => {
                progress.starting_over(&misfit);
                return Ok(false);
            }
            Outcome::NeedsLayouts(tables) => {
                for table in tables {
                    let layout = current_layout(source, &table, options, progress)?;
                    types.learn(table, layout);
                }
            }
        }
    }
}

/// None if the table is gone, or if the server cannot pull one table and starts with another.
fn current_layout(
    source: &mut dyn Source,
    table: &str,
    options: &Options,
    progress: &Progress,
) -> Result<Option<Layout>> {
    match with_retries(options, progress, || source.pull_reset(&options.feed, table))? {
        Some(json) => Page::parse(&json)?.layout_of(table),
        None => Ok(None),
    }
}

fn with_retries<T>(
    options: &Options,
    progress: &Progress,
    pull: impl FnMut() -> Result<T, Failure>,
) -> Result<T> {
    pull.retry(back_off(options))
        .when(|failure| failure.transient)
        .notify(|failure, delay| progress.retrying(&failure.cause, delay))
        .call()
        .map_err(|Failure { cause, .. }| cause)
}

fn back_off(options: &Options) -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(200))
        .with_max_delay(Duration::from_secs(30))
        .with_max_times(options.retries.unwrap_or(if options.follow { usize::MAX } else { 5 }))
        .with_jitter()
}
