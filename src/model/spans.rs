//! Walks an index on (prefix..., version, tail...) over a set of versions.
//!
//! Scanning up from the lowest version would get slower for as long as one transaction stays open,
//! and a probe for each span costs too much with hundreds of them. So one scan is merged with the
//! spans, and seeks only when a gap turns out to be long.

use pg::{Bound, Scan, Test, Value};
use syncfeed_cursor::{Span, Version, Versions};

/// Stepping over this many entries costs about as much as a seek.
const STEPS_PER_SEEK: usize = 32;

/// A version and a tail.
pub type Start<'a> = (Version, Vec<Value<'a>>);

/// The entry that a walk has come to, by its version.
#[derive(Clone, Copy)]
pub enum Step {
    /// The scan has fetched its row.
    Row(Version),
    /// The snapshot does not see its row, as after a rollback. The entry lies past the walk's start, so a
    /// walk that starts there has made progress.
    Dead(Version),
}

pub struct SpanWalk<'w, 'a> {
    prefix: &'w [Bound<'a>],
    spans: &'w [Span],
    /// Scans that finish the version in which the walk resumes, last first.
    resumption: Vec<(Vec<Bound<'a>>, State)>,
    floor: Version,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    MustSeek,
    /// Among the entries that equal the start. There can be many, of which at most one is alive.
    AtStart,
    Resuming,
    Walking {
        strays: usize,
    },
}

impl<'w, 'a> SpanWalk<'w, 'a> {
    /// With `start`, it begins there, or at the next entry after.
    pub fn new(prefix: &'w [Bound<'a>], versions: &'w Versions, start: Option<&Start<'a>>) -> Self {
        let floor = start.map_or(Version::MIN, |(version, _)| *version);
        let (spans, resumption, state) = (versions.spans(), Vec::new(), State::MustSeek);
        let mut walk = Self { prefix, spans, resumption, floor, state };
        if let Some((_, tail)) = start.filter(|_| versions.contains(floor)) {
            walk.resume_within_floor(tail);
        }
        walk
    }

    /// `(a, b) >= (x, y)` is `a = x AND b = y`, then `a = x AND b > y`, and then `a > x`.
    fn resume_within_floor(&mut self, tail: &[Value<'a>]) {
        let version = (self.prefix.len(), Test::Equal, Value::int8(self.floor));
        let mut equal = [self.prefix, &[version]].concat();
        for &value in tail {
            let above = [&equal[..], &[(equal.len(), Test::Above, value)]].concat();
            self.resumption.push((above, State::Resuming));
            equal.push((equal.len(), Test::Equal, value));
        }
        self.resumption.push((equal, State::AtStart));
        match self.floor.checked_add(1) {
            Some(next) => self.floor = next,
            None => self.spans = &[],
        }
    }

    fn pass_spans_below(&mut self, version: Version) {
        while let [span, rest @ ..] = self.spans
            && span.last < version
        {
            self.spans = rest;
        }
    }

    fn seek(&mut self, scan: &mut Scan<'a>) -> Option<()> {
        if let Some((bounds, state)) = self.resumption.pop() {
            scan.seek(bounds);
            self.state = state;
            return Some(());
        }
        self.pass_spans_below(self.floor);
        let (first, last) = (self.spans.first()?.first.max(self.floor), self.spans.last()?.last);
        let bound = |test, version| (self.prefix.len(), test, Value::int8(version));
        let upper = (last < Version::MAX).then(|| bound(Test::AtMost, last));
        scan.seek(self.prefix.iter().copied().chain([bound(Test::AtLeast, first)]).chain(upper));
        self.state = State::Walking { strays: 0 };
        Some(())
    }

    pub fn next(&mut self, scan: &mut Scan<'a>) -> Option<Step> {
        loop {
            if self.state == State::MustSeek {
                self.seek(scan)?;
            }
            if !scan.advance() {
                if matches!(self.state, State::Walking { .. }) {
                    self.spans = &[];
                }
                self.state = State::MustSeek;
                continue;
            }
            let version = scan.entry_int8(self.prefix.len());
            if let State::Walking { strays } = self.state {
                self.pass_spans_below(version);
                if version < self.spans.first()?.first {
                    let onward = State::Walking { strays: strays + 1 };
                    self.state = if strays < STEPS_PER_SEEK { onward } else { State::MustSeek };
                    continue;
                }
                self.state = State::Walking { strays: 0 };
            }
            if scan.fetch() {
                return Some(Step::Row(version));
            } else if self.state != State::AtStart {
                return Some(Step::Dead(version));
            }
        }
    }
}
