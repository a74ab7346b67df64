//! The allocator, and giving memory back to the system once a burst of work is over.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::rest::App;

/// It serves SQLite too. What one thread allocates another often frees, which glibc's allocator does slowly.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long the journal has not grown when a server counts as quiet.
const QUIET: Duration = Duration::from_secs(1);

pub(crate) fn start(app: &App) {
    let (engine, seen) = (app.engine.clone(), Arc::new(AtomicU64::new(0)));
    app.supervisor.repeat_on_news("give memory back", QUIET, move |_| {
        let (engine, seen) = (engine.clone(), seen.clone());
        async move {
            let newest = engine.newest_position().await?;
            if seen.swap(newest, Ordering::Relaxed) != newest {
                return Ok(Some(QUIET));
            }
            engine.release_memory().await;
            #[cfg(target_os = "linux")]
            return_free_pages();
            Ok(None)
        }
    });
}

/// Each thread keeps free pages of its own until it next needs some, which in a quiet server may be never.
#[cfg(target_os = "linux")]
fn return_free_pages() {
    for _ in 0..tokio::runtime::Handle::current().metrics().num_workers() {
        tokio::spawn(async {
            // It blocks, so that the other tasks go to other threads.
            std::thread::sleep(Duration::from_millis(2));
            mimalloc::collect(true);
        });
    }
}
