//! An attempt's log: masked, held in memory while it is young and small, and spooled to disk after that.

mod spool;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use shadow_journal::Stall;

use crate::secret::{MaskedStream, Vault};
use spool::Spool;

/// How long output waits in memory before other processes can read it.
const FLUSH_DELAY: Duration = Duration::from_millis(150);
/// A writer that is this far ahead of the disk waits for it.
const FLUSH_BYTES: usize = 256 * 1024;
/// A log of text up to this size needs no file of its own.
const INLINE_BYTES: u64 = 16 * 1024;
const TAIL_BYTES: usize = 2 * 1024;
const TAIL_LINES: usize = 20;

/// Where a process wrote. Each channel is masked as a stream of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Stdout,
    Stderr,
}

/// What an attempt printed, both channels in the order of arrival.
pub struct Log {
    stdout: MaskedStream,
    stderr: MaskedStream,
    stderr_end: Vec<u8>,
    inline_bytes: u64,
    shared: Arc<Shared>,
}

/// A log after its attempt.
#[derive(Debug, PartialEq)]
pub(crate) struct Finished {
    pub(crate) kept: Kept,
    /// The last lines of stderr, masked.
    pub(crate) stderr_tail: String,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Kept {
    Nothing,
    /// All of a short log. No spool is left.
    Text(String),
    /// The spool, complete.
    File(PathBuf),
}

/// The spool has a lock of its own, so that a slow disk blocks no async thread.
struct Shared {
    waiting: Mutex<Waiting>,
    spool: Mutex<Spool>,
    path: PathBuf,
    stall: Stall,
}

#[derive(Default)]
struct Waiting {
    bytes: Vec<u8>,
    has_timer: bool,
    /// Some bytes have been handed to the spool.
    is_spooled: bool,
}

impl Log {
    pub(crate) fn new(spool: PathBuf, keep_bytes: u64, vault: Arc<Vault>, stall: Stall) -> Self {
        Self {
            stdout: vault.masked_stream(),
            stderr: vault.masked_stream(),
            stderr_end: Vec::new(),
            inline_bytes: INLINE_BYTES.min(keep_bytes),
            shared: Arc::new(Shared {
                waiting: Mutex::default(),
                spool: Mutex::new(Spool::new(spool.clone(), keep_bytes)),
                path: spool,
                stall,
            }),
        }
    }

    /// Appends to the log. While the disk is full, this waits. Dropping the future once polled loses nothing.
    pub async fn write(&mut self, channel: Channel, bytes: &[u8]) {
        let masked = match channel {
            Channel::Stdout => self.stdout.push(bytes),
            Channel::Stderr => self.stderr.push(bytes),
        };
        if self.append(channel, &masked) >= FLUSH_BYTES {
            self.shared.flush().await;
        } else if !std::mem::replace(&mut lock(&self.shared.waiting).has_timer, true) {
            tokio::spawn(self.shared.clone().flush_soon());
        }
    }

    /// The last line of stderr that is not blank, masked. A carriage return ends a line too, as in a progress bar.
    pub fn last_stderr_line(&self) -> Option<String> {
        let end = String::from_utf8_lossy(&self.stderr_end);
        end.rsplit(['\n', '\r']).map(str::trim).find(|line| !line.is_empty()).map(str::to_owned)
    }

    pub(crate) async fn finish(mut self) -> io::Result<Finished> {
        for (channel, held) in
            [(Channel::Stdout, self.stdout.finish()), (Channel::Stderr, self.stderr.finish())]
        {
            self.append(channel, &held);
        }
        let kept = match self.take_unspooled_text() {
            Some(text) if text.is_empty() => Kept::Nothing,
            Some(text) => Kept::Text(text),
            None => {
                self.shared.flush().await;
                self.shared.on_disk(|shared| lock(&shared.spool).close(INLINE_BYTES)).await?
            }
        };
        Ok(Finished { kept, stderr_tail: last_lines(&self.stderr_end) })
    }

    /// Returns how many bytes now wait for the disk.
    fn append(&mut self, channel: Channel, masked: &[u8]) -> usize {
        if channel == Channel::Stderr {
            self.stderr_end.extend_from_slice(&masked[masked.len().saturating_sub(TAIL_BYTES)..]);
            self.stderr_end.drain(..self.stderr_end.len().saturating_sub(TAIL_BYTES));
        }
        let mut waiting = lock(&self.shared.waiting);
        waiting.bytes.extend_from_slice(masked);
        waiting.bytes.len()
    }

    fn take_unspooled_text(&self) -> Option<String> {
        let mut waiting = lock(&self.shared.waiting);
        if waiting.is_spooled || waiting.bytes.len() as u64 > self.inline_bytes {
            return None;
        }
        let text = std::str::from_utf8(&waiting.bytes).ok()?.to_owned();
        waiting.bytes = Vec::new();
        Some(text)
    }
}

impl Shared {
    async fn flush_soon(self: Arc<Self>) {
        loop {
            tokio::time::sleep(FLUSH_DELAY).await;
            {
                let mut waiting = lock(&self.waiting);
                if waiting.bytes.is_empty() {
                    waiting.has_timer = false;
                    return;
                }
            }
            self.flush().await;
        }
    }

    async fn flush(self: &Arc<Self>) {
        let written = self.on_disk(|shared| {
            let mut spool = lock(&shared.spool);
            // What a full disk refused goes first, so that new bytes stay where they hold the writer back.
            spool.append(Vec::new())?;
            let bytes = {
                let mut waiting = lock(&shared.waiting);
                waiting.is_spooled |= !waiting.bytes.is_empty();
                std::mem::take(&mut waiting.bytes)
            };
            spool.append(bytes)
        });
        if let Err(error) = written.await {
            lock(&self.waiting).bytes.clear();
            lock(&self.spool).give_up(error);
        }
    }

    /// Does blocking work, again and again while the disk is full.
    async fn on_disk<T: Send + 'static>(self: &Arc<Self>, work: fn(&Self) -> io::Result<T>) -> io::Result<T> {
        let shared = self.clone();
        self.stall.write_when_there_is_room(self.path.clone(), move || work(&shared)).await
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn last_lines(end: &[u8]) -> String {
    let text = String::from_utf8_lossy(&end[partial_character_bytes(end)..]);
    // Replacement characters are longer than the bytes that they stand for.
    let text = text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..].trim_end();
    let start = text.rmatch_indices('\n').nth(TAIL_LINES - 1).map_or(0, |(at, _)| at + 1);
    text[start..].to_owned()
}

/// How many leading bytes are the rest of a UTF-8 character that was cut.
fn partial_character_bytes(bytes: &[u8]) -> usize {
    bytes.iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80).count()
}

#[cfg(test)]
mod tests;
