//! Finding secrets in text and in streams, and putting `***` in their place.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::forms;

const MASK: &[u8] = b"***";

/// Encoders wrap base64 at 60, 64 or 76 columns. A line break after so many such characters may split a secret.
const SHORTEST_WRAPPED_LINE: usize = 60;

/// Searches for every spelling of some secrets at once.
pub(super) struct Masker {
    searcher: AhoCorasick,
    sorted_forms: Vec<String>,
}

impl Masker {
    /// None if there is nothing to mask.
    pub(super) fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> Option<Self> {
        let sorted_forms = Vec::from_iter(secrets.flat_map(forms::of).collect::<BTreeSet<_>>());
        if sorted_forms.is_empty() {
            return None;
        }
        // A DFA would take tens of megabytes for one private key.
        let searcher = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(&sorted_forms)
            .expect("secrets are far smaller than the gigabytes that an automaton can hold");
        Some(Self { searcher, sorted_forms })
    }

    pub(super) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let bytes = text.as_bytes();
        let spans = self.spans(bytes, &Unwrapped::new(bytes, 0));
        if spans.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut masked = Vec::with_capacity(bytes.len());
        copy_masked(bytes, &spans, 0, &mut masked);
        Cow::Owned(String::from_utf8_lossy(&masked).into_owned())
    }

    /// Where secrets are, ordered by start. The spans may overlap.
    fn spans(&self, bytes: &[u8], unwrapped: &Unwrapped) -> Vec<Range<usize>> {
        let mut spans: Vec<_> =
            self.searcher.find_overlapping_iter(bytes).map(|found| found.range()).collect();
        if !unwrapped.breaks.is_empty() {
            let wrapped = self.searcher.find_overlapping_iter(&unwrapped.bytes);
            spans.extend(
                wrapped.map(|found| unwrapped.origin(found.start())..unwrapped.origin(found.end() - 1) + 1),
            );
        }
        spans.sort_unstable_by_key(|span| span.start);
        spans
    }

    /// Where the longest ending of `bytes` starts that more bytes could turn into a secret.
    fn start_of_unfinished(&self, bytes: &[u8]) -> usize {
        let earliest = bytes.len().saturating_sub(self.searcher.max_pattern_len());
        let could_grow = |&start: &usize| {
            let ending = &bytes[start..];
            let next = self.sorted_forms.partition_point(|form| form.as_bytes() <= ending);
            self.sorted_forms.get(next).is_some_and(|form| form.as_bytes().starts_with(ending))
        };
        (earliest..bytes.len()).find(could_grow).unwrap_or(bytes.len())
    }
}

/// Copies `bytes` with one mask for each run of overlapping spans. The first `covered` bytes already have theirs.
/// Returns how far past the end the last mask reaches.
fn copy_masked(bytes: &[u8], spans: &[Range<usize>], mut covered: usize, out: &mut Vec<u8>) -> usize {
    for span in spans.iter().take_while(|span| span.start < bytes.len()) {
        if span.start >= covered {
            out.extend_from_slice(&bytes[covered..span.start]);
            out.extend_from_slice(MASK);
        }
        covered = covered.max(span.end);
    }
    out.extend_from_slice(bytes.get(covered..).unwrap_or_default());
    covered.saturating_sub(bytes.len())
}

/// Bytes less the line breaks of wrapped base64. It is left empty if there are none.
#[derive(Default)]
struct Unwrapped {
    bytes: Vec<u8>,
    /// For each byte taken out, how many were kept before it.
    breaks: Vec<usize>,
}

impl Unwrapped {
    /// `run` is how many base64 characters came just before `bytes`.
    fn new(bytes: &[u8], mut run: usize) -> Self {
        let mut unwrapped = Self::default();
        let mut copied = 0;
        for (at, &byte) in bytes.iter().enumerate() {
            if run >= SHORTEST_WRAPPED_LINE && matches!(byte, b'\r' | b'\n') {
                unwrapped.bytes.extend_from_slice(&bytes[copied..at]);
                unwrapped.breaks.push(unwrapped.bytes.len());
                copied = at + 1;
            }
            run = base64_run(run, byte);
        }
        if copied > 0 {
            unwrapped.bytes.extend_from_slice(&bytes[copied..]);
        }
        unwrapped
    }

    fn origin(&self, at: usize) -> usize {
        at + self.breaks.partition_point(|&kept| kept <= at)
    }
}

fn base64_run(run: usize, next: u8) -> usize {
    match next {
        b'A'..=b'Z' | b'a'..=b'z' | b'0'..=b'9' | b'+' | b'/' | b'-' | b'_' => run.saturating_add(1),
        b'\r' => run,
        _ => 0,
    }
}

/// Masks a stream however it is cut into writes. It holds back only what may be the start of a secret.
pub(crate) struct MaskedStream {
    masker: Option<Arc<Masker>>,
    held: Vec<u8>,
    /// How much of `held` belongs to a mask that is already out.
    covered: usize,
    base64_run: usize,
}

impl MaskedStream {
    pub(super) fn new(masker: Option<Arc<Masker>>) -> Self {
        Self { masker, held: Vec::new(), covered: 0, base64_run: 0 }
    }

    /// Takes the next bytes, and returns those that are now safe to show.
    pub(crate) fn push<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.masker.is_none() {
            return Cow::Borrowed(bytes);
        }
        self.held.extend_from_slice(bytes);
        Cow::Owned(self.release(false))
    }

    /// Ends the stream, and returns what was held back.
    pub(crate) fn finish(&mut self) -> Vec<u8> {
        self.release(true)
    }

    fn release(&mut self, is_last: bool) -> Vec<u8> {
        let Some(masker) = &self.masker else { return Vec::new() };
        let unwrapped = Unwrapped::new(&self.held, self.base64_run);
        let mut safe = self.held.len();
        if !is_last {
            safe = masker.start_of_unfinished(&self.held);
            if !unwrapped.breaks.is_empty() {
                safe = safe.min(unwrapped.origin(masker.start_of_unfinished(&unwrapped.bytes)));
            }
        }
        let mut released = Vec::with_capacity(safe);
        let spans = masker.spans(&self.held, &unwrapped);
        self.covered = copy_masked(&self.held[..safe], &spans, self.covered, &mut released);
        self.base64_run = self.held.drain(..safe).fold(self.base64_run, base64_run);
        released
    }
}
