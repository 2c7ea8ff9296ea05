//! Sets of versions, as the spans that an index scan reads.

/// The 64-bit id of the top-level transaction that last wrote a row.
pub type Version = i64;

/// The versions from `first` to `last`, both included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub first: Version,
    pub last: Version,
}

/// Disjoint spans in ascending order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Versions(Vec<Span>);

impl Versions {
    pub fn starting_at(first: Version) -> Self {
        Self(vec![Span { first, last: Version::MAX }])
    }

    pub fn all() -> Self {
        Self::starting_at(Version::MIN)
    }

    /// Everything below `bound` but for `holes`, which ascend and lie below it.
    pub(crate) fn below(bound: Version, holes: &[Version]) -> Self {
        let mut spans = Vec::with_capacity(holes.len() + 2);
        let mut first = Version::MIN;
        for &end in holes.iter().chain([&bound]) {
            if first < end {
                spans.push(Span { first, last: end - 1 });
            }
            first = end.saturating_add(1);
        }
        Self(spans)
    }

    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, version: Version) -> bool {
        let index = self.0.partition_point(|span| span.last < version);
        self.0.get(index).is_some_and(|span| span.first <= version)
    }

    #[must_use]
    pub fn with(mut self, version: Version) -> Self {
        if !self.contains(version) {
            let index = self.0.partition_point(|span| span.last < version);
            self.0.insert(index, Span { first: version, last: version });
        }
        self
    }

    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        let mut spans = Vec::new();
        let mut cuts = other.0.iter().peekable();
        'spans: for span in &self.0 {
            let mut first = span.first;
            while let Some(&&cut) = cuts.peek().filter(|cut| cut.first <= span.last) {
                if first < cut.first {
                    spans.push(Span { first, last: cut.first - 1 });
                }
                if cut.last >= span.last {
                    continue 'spans;
                }
                first = first.max(cut.last + 1);
                cuts.next();
            }
            spans.push(Span { first, last: span.last });
        }
        Self(spans)
    }
}
