//! The one task that commits for all callers. Whatever arrives during one commit shares the next.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::Error;
use crate::batch::Batch;
use crate::commit::{Store, Verdict};

/// A group takes no further batch once it has this many events, so other processes get their turn.
const GROUP_EVENTS_MAX: usize = 8192;
/// About a third of what fills SQLite's log.
const COPY_LOG_AFTER_EVENTS: usize = 8192;

enum Request {
    /// The batch goes back with its verdict, since all callers would wait while the writer freed it.
    Commit(Batch, oneshot::Sender<(Verdict, Batch)>),
    /// Answered once all earlier requests have been.
    Flush(oneshot::Sender<()>),
}

/// The handle of the writer task, which ends when this is dropped.
pub(crate) struct Writer {
    /// Needs no bound of its own, since each caller waits for its verdict.
    requests: mpsc::UnboundedSender<Request>,
    /// Each caller holds a clone while it waits.
    waiting: Arc<()>,
}

impl Writer {
    pub(crate) fn spawn(store: Arc<Store>) -> Self {
        let (requests, queue) = mpsc::unbounded_channel();
        tokio::spawn(serve(store, queue));
        Self { requests, waiting: Arc::default() }
    }

    pub(crate) fn backlog(&self) -> usize {
        Arc::strong_count(&self.waiting) - 1
    }

    pub(crate) async fn commit(&self, batch: Batch) -> Verdict {
        let _waiting = Arc::clone(&self.waiting);
        let (reply, verdict) = oneshot::channel();
        self.requests.send(Request::Commit(batch, reply)).map_err(|_| Error::Closed)?;
        verdict.await.map_err(|_| Error::Closed)?.0
    }

    pub(crate) async fn flush(&self) {
        let (reply, flushed) = oneshot::channel();
        if self.requests.send(Request::Flush(reply)).is_ok() {
            flushed.await.ok();
        }
    }
}

async fn serve(store: Arc<Store>, mut queue: mpsc::UnboundedReceiver<Request>) {
    let mut copier = LogCopier::default();
    while let Some(first) = queue.recv().await {
        let (mut group, mut replies, mut events) = (Vec::new(), Vec::new(), 0);
        let mut next = Some(first);
        let turn =
            if matches!(next, Some(Request::Commit(..))) { Some(store.take_turn().await) } else { None };
        while let Some(Request::Commit(batch, reply)) = next {
            events += batch.events.len();
            group.push(batch);
            replies.push(reply);
            next = if events < GROUP_EVENTS_MAX { queue.try_recv().ok() } else { None };
        }
        if let Some(turn) = turn {
            let verdicts =
                store.commit(turn, &group).await.unwrap_or_else(|error| vec![Err(error); group.len()]);
            for (reply, answer) in replies.into_iter().zip(verdicts.into_iter().zip(group)) {
                reply.send(answer).ok();
            }
            copier.note(&store, events);
        }
        if let Some(Request::Flush(reply)) = next {
            reply.send(()).ok();
        }
    }
}

#[derive(Default)]
struct LogCopier {
    copying: Option<JoinHandle<()>>,
    /// Counted from the end of the last copy. Only a commit can start the log anew, and none can during a copy.
    events_since: usize,
}

impl LogCopier {
    fn note(&mut self, store: &Arc<Store>, events: usize) {
        if self.copying.as_ref().is_none_or(JoinHandle::is_finished) {
            self.events_since += events;
        }
        if self.events_since >= COPY_LOG_AFTER_EVENTS {
            let store = Arc::clone(store);
            let copy = async move {
                if let Some(database) = store.database.sqlite() {
                    // What fails here, a commit does later.
                    database.copy_log().await.ok();
                }
            };
            *self = Self { copying: Some(tokio::spawn(copy)), events_since: 0 };
        }
    }
}
