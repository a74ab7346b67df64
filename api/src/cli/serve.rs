//! `serve`: starting the server, and draining it.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::serve::ListenerExt;
use clap::Args;
use shadow_core::Supervisor;
use tokio::net::TcpListener;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::context::Context;
use super::provisions::Provisions;
use super::{Exit, output};
use crate::config::setting;
use crate::gateway::Gateway;
use crate::rest::{self, App};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8800";
/// How long a drain waits for requests once the steps have ended. A client that has stalled never finishes.
const LAST_REQUESTS: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(super) struct ServeArgs {
    /// Where to listen; may be repeated. Default: 127.0.0.1:8800, and with AGENTRPA_TOKENS also port 8765
    #[arg(long, value_name = "ADDR")]
    listen: Vec<String>,
    /// The folder of the recipes that can be started over HTTP [env: RECIPES_DIR]
    #[arg(long, value_name = "DIR")]
    recipes: Option<PathBuf>,
}

pub(super) async fn serve(context: &Context, args: ServeArgs) -> Exit {
    start_logging(tracing::Level::INFO)?;
    let (recipes, stop) = (crate::mcp::recipes_folder(args.recipes)?, stop_signal()?);
    let terms = context.config.gateway.terms(&context.home)?;
    let mut addresses = args.listen;
    if addresses.is_empty() {
        addresses.push(DEFAULT_ADDRESS.into());
        if let Some(bridge) = terms.bridge_address()? {
            // On our own port, the bridge's host takes the place of ours.
            addresses.retain(|_| !bridge.ends_with(":8800"));
            addresses.push(bridge);
        }
    }
    let mut listeners = Vec::new();
    for address in &addresses {
        listeners.push(
            TcpListener::bind(address)
                .await
                .map_err(|error| format!("cannot listen on {address}: {error}"))?,
        );
    }
    let engine = context.engine().await?;
    // A mistake in the settings stops the server before any step starts.
    let provisions = Provisions::of(engine, &context.config, engine.folder()).await?;
    provisions.warnings().for_each(|warning| tracing::warn!("{warning}"));
    let Provisions { credentials, couriers, duties } = provisions;
    let _drafts =
        rest::share_drafts(engine.folder()).map_err(|error| format!("cannot take uploads: {error}"))?;
    let gateway = Gateway::open(engine, context.config.agents()?, terms).await?;
    if let Some(cluster) = engine.cluster() {
        cluster.check_blob_store().await.map_err(shadow_core::Error::from)?;
    }
    let bound = listeners.iter().map(|listener| Ok(listener.local_addr()?.to_string()));
    let bound = bound.collect::<std::io::Result<Vec<_>>>()?.join(", ");
    let supervisor = Supervisor::start(engine, &bound, context.config.claim_lease()).await?;
    let app =
        App::new(engine.clone(), supervisor.clone(), credentials, recipes, context.config.clone(), gateway);
    crate::audit::start(&app, duties);
    crate::gateway::start(&app);
    crate::mcp::http::start(&app).await?;
    crate::memory::start(&app);
    crate::notify::start(&app, couriers).await?;
    crate::retention::start(&app);
    crate::triggers::start(&app).await;
    let (router, needs_admin) = (rest::router(app.clone()), !engine.has_admin().await?);

    let mut servers = tokio::task::JoinSet::new();
    for (index, listener) in listeners.into_iter().enumerate() {
        let url = format!("http://{}", listener.local_addr()?);
        tracing::info!(%url, "listening");
        if needs_admin && index == 0 {
            output::note(&format!(
                "There is no admin yet. This link makes one, once: {url}/setup?token={}",
                app.open_setup()
            ));
        }
        let service = router.clone().into_make_service_with_connect_info::<SocketAddr>();
        let server = axum::serve(listener.tap_io(|connection| _ = connection.set_nodelay(true)), service);
        servers.spawn(
            server.with_graceful_shutdown(supervisor.draining().clone().cancelled_owned()).into_future(),
        );
    }

    stop.await;
    tracing::info!("draining: running steps may end, and nothing new starts");
    let drained = async {
        supervisor.drain().await;
        crate::gateway::finish(&app).await;
        _ = tokio::time::timeout(LAST_REQUESTS, servers.join_all()).await;
    };
    tokio::select! {
        _ = drained => tracing::info!("stopped"),
        () = tokio::time::sleep(context.config.drain_timeout()) => leave("the drain timed out"),
        () = stop_signal()? => leave("told to stop again"),
    }
    Ok(0)
}

/// Leaves as a crash would: the guardians end the steps, and the next owner follows their `on_crash`.
fn leave(why: &str) {
    tracing::warn!("{why}, so the steps still running are cut short");
    std::process::exit(0);
}

/// Lines for a person in a terminal, and otherwise one JSON object a line.
pub(super) fn start_logging(usual: tracing::Level) -> Result<(), String> {
    let level = setting::<tracing::Level>("ENGINE_LOG")?.unwrap_or(usual);
    let logs = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false);
    // The MCP library quotes what servers send, unmasked.
    let targets = Targets::new().with_default(level).with_target("rmcp", LevelFilter::OFF);
    let started = if std::io::stderr().is_terminal() {
        logs.finish().with(targets).try_init()
    } else {
        logs.json().flatten_event(true).finish().with(targets).try_init()
    };
    started.map_err(|error| error.to_string())
}

/// Listens from the call on, not only from the first poll.
#[cfg(unix)]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
