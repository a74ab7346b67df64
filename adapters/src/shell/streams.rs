//! Feeds a process and reads from it at the same time, so that no full pipe can stall it.

use std::pin::pin;
use std::time::Duration;

use shadow_core::action::{Attempt, Channel};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::guardian::{Ending, LEFTOVER_GRACE, Pipes, Tree};

const READ_BYTES: usize = 64 * 1024;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// The most that two pipes hold. More than this after the tree has ended comes from outside it.
const PIPES_BYTES: usize = 2 * 1024 * 1024;

/// What the reader of the output and the keeper of the tree tell each other.
#[derive(Default)]
struct Signs {
    output_closed: CancellationToken,
    flooded: CancellationToken,
    tree_ended: CancellationToken,
}

/// Returns how the process ended, and its stdout unless that passed `limits.output_bytes`.
pub(super) async fn run_to_end(
    tree: Tree<'_>,
    pipes: Pipes,
    input: Option<&str>,
    attempt: &mut Attempt,
) -> (Ending, Option<Vec<u8>>) {
    let signs = Signs::default();
    let stopped = attempt.stopped();
    let feed = signs.tree_ended.run_until_cancelled(async {
        if let (Some(mut stdin), Some(input)) = (pipes.stdin, input) {
            // A process need not read all of its input.
            let _ = stdin.write_all(input.as_bytes()).await;
            let _ = stdin.flush().await;
        }
    });
    let keep = async {
        let ending =
            tree.end(signs.flooded.run_until_cancelled(stopped), signs.output_closed.cancelled()).await;
        signs.tree_ended.cancel();
        ending
    };
    let read = read_output(Source::new(pipes.stdout), Source::new(pipes.stderr), attempt, &signs);
    let (_, ending, stdout) = tokio::join!(feed, keep, read);
    (ending, stdout)
}

async fn read_output(
    mut stdout: Source,
    mut stderr: Source,
    attempt: &mut Attempt,
    signs: &Signs,
) -> Option<Vec<u8>> {
    let mut output = Some(Vec::new());
    let (mut stdout_bytes, mut bytes_after_end) = (0, 0);
    let mut progress_due = None;
    // A process outside the tree, such as a shared ssh connection, can keep a pipe open for ever.
    let mut abandoned = pin!(async {
        signs.tree_ended.cancelled().await;
        sleep(LEFTOVER_GRACE).await;
    });
    while (stdout.is_open || stderr.is_open) && bytes_after_end <= PIPES_BYTES {
        if progress_due.take_if(|due| *due <= Instant::now()).is_some()
            && let Some(line) = attempt.log.last_stderr_line()
        {
            attempt.progress(&line);
        }
        let next = async {
            tokio::select! {
                () = stdout.read(), if stdout.is_open => Channel::Stdout,
                () = stderr.read(), if stderr.is_open => Channel::Stderr,
            }
        };
        let channel = tokio::select! {
            biased;
            channel = next => channel,
            () = sleep_until(progress_due.unwrap_or_else(Instant::now)), if progress_due.is_some() => continue,
            () = &mut abandoned => break,
        };
        let bytes = if channel == Channel::Stdout { &stdout.bytes } else { &stderr.bytes };
        if bytes.is_empty() {
            continue;
        }
        if signs.tree_ended.is_cancelled() {
            bytes_after_end += bytes.len();
        }
        if channel == Channel::Stderr {
            progress_due.get_or_insert_with(|| Instant::now() + PROGRESS_INTERVAL);
        } else {
            stdout_bytes += bytes.len() as u64;
            output = output.filter(|_| stdout_bytes <= attempt.limits.output_bytes);
            match &mut output {
                Some(output) => output.extend_from_slice(bytes),
                None if stdout_bytes > attempt.limits.log_bytes => signs.flooded.cancel(),
                None => {}
            }
        }
        attempt.log.write(channel, bytes).await;
    }
    signs.output_closed.cancel();
    output
}

/// A pipe, and the bytes last read from it.
struct Source {
    pipe: Box<dyn AsyncRead + Send + Unpin>,
    bytes: Vec<u8>,
    is_open: bool,
}

impl Source {
    fn new(pipe: Box<dyn AsyncRead + Send + Unpin>) -> Self {
        Self { pipe, bytes: Vec::with_capacity(READ_BYTES), is_open: true }
    }

    async fn read(&mut self) {
        self.bytes.clear();
        self.is_open = self.pipe.read_buf(&mut self.bytes).await.is_ok_and(|read| read > 0);
    }
}
