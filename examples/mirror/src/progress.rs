//! What the user sees: a live line on a terminal, and a summary each time the mirror catches up.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::store::{Counts, Misfit};

pub struct Progress {
    bar: ProgressBar,
    counts: Counts,
    quiet: bool,
}

impl Progress {
    pub fn start(quiet: bool) -> Result<Self> {
        // A feed does not say how much is left, so the bar sweeps instead of filling.
        let frames = ["[=   ]", "[ =  ]", "[  = ]", "[   =]", "[  = ]", "[ =  ]", "[====]"];
        let style = ProgressStyle::with_template("{spinner} {human_pos} changes in {elapsed}")?
            .tick_strings(&frames);
        let target =
            if quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let bar = ProgressBar::with_draw_target(None, target)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(150));
        Ok(Self { bar, counts: Counts::default(), quiet })
    }

    pub fn stored(&mut self, page: Counts) {
        self.counts += page;
        self.bar.inc(page.total());
    }

    pub fn retrying(&self, cause: &anyhow::Error, delay: Duration) {
        let _ = self.bar.suspend(|| {
            writeln!(io::stderr(), "retrying in {:.1}s: {cause:#}", delay.as_secs_f32())
        });
    }

    pub fn starting_over(&self, misfit: &Misfit) {
        if !self.quiet {
            let _ = self.bar.suspend(|| {
                writeln!(io::stderr(), "downloading again: table {:?}: {misfit}", misfit.table)
            });
        }
    }

    pub fn has_news(&self) -> bool {
        self.counts.total() > 0
    }

    /// Prints what was stored since the last summary.
    pub fn summarize(&mut self) -> Result<()> {
        let Counts { upserted, deleted, reset } = std::mem::take(&mut self.counts);
        if self.quiet {
            return Ok(());
        }
        self.bar
            .suspend(|| {
                writeln!(
                    io::stdout(),
                    "up to date: {upserted} upserted, {deleted} deleted, {reset} reset"
                )
            })
            .context("cannot write to standard output")
    }
}
