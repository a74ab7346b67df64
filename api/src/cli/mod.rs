//! The command line: each command turns its arguments into a call on the engine, and prints the result.

mod account;
mod agents;
mod args;
mod audit;
mod author;
mod backup;
mod context;
mod doctor;
mod erase;
mod graph;
mod import;
mod inspect;
mod markdown;
mod mcp;
mod migrate;
mod nodes;
mod notifications;
mod output;
mod progress;
mod provisions;
#[cfg(feature = "browser")]
mod record;
mod remote;
mod repair;
mod report;
mod run;
mod schedules;
mod serve;
mod signal;
mod task;
mod task_view;
mod worker;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use serde_json::json;
use shadow_core::recipe::Problems;

use self::args::{Cli, Command};
use self::context::Context;

const FAILED: u8 = 1;
const REFUSED: u8 = 2;
const PARKED: u8 = 3;
/// What a shell reports for Ctrl-C.
const INTERRUPTED: u8 = 130;

/// As much as a main thread has on Unix, since templates and deep values recurse.
const STACK_BYTES: usize = 8 << 20;

/// A command's exit code, or why it did nothing.
type Exit = Result<u8, Failure>;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Recipe(#[from] Problems),
    #[error(transparent)]
    Engine(#[from] shadow_core::Error),
    #[error("cannot write the result: {0}")]
    Output(#[from] std::io::Error),
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Usage(message)
    }
}

impl Failure {
    fn print(&self) {
        match self {
            Self::Recipe(problems) => output::problems(problems),
            _ => output::error(&self.to_string()),
        }
    }
}

pub(crate) fn main() -> ExitCode {
    if !cfg!(windows) {
        return run_command();
    }
    // There, the main thread's stack is 1 MiB.
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run_command);
    thread.map_or_else(
        |_| run_command(),
        |it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
    )
}

fn run_command() -> ExitCode {
    let given = Cli::command().get_matches();
    let Cli { global, command } = Cli::from_arg_matches(&given).unwrap_or_else(|error| error.exit());
    // An MCP client reads stdout as protocol.
    let wants_json = global.json && !matches!(&command, Command::Mcp(args) if args.serves());
    // One thread starts sooner, which counts for every command but the servers.
    let mut runtime = match command {
        Command::Serve(_) | Command::Mcp(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    runtime.thread_stack_size(STACK_BYTES);
    let outcome = runtime.enable_all().build().map_err(Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            let server = remote::choose(&global, &given, &command)?;
            let context = Context::new(global, server, &command)?;
            let outcome = match &context.server {
                Some(server) => remote::dispatch(&context, server, command).await,
                None => dispatch(&context, command).await,
            };
            context.close().await;
            outcome
        });
        // A step that was given up may still be blocked on a file.
        runtime.shutdown_background();
        outcome
    });
    ExitCode::from(match outcome {
        Ok(code) => code,
        Err(Failure::Output(error)) if error.kind() == ErrorKind::BrokenPipe => 0,
        Err(failure) => {
            failure.print();
            match &failure {
                Failure::Recipe(problems) if wants_json => {
                    _ = output::json(&json!({"error": failure.to_string(), "problems": problems}))
                }
                Failure::Usage(_) | Failure::Engine(_) if wants_json => {
                    _ = output::json(&json!({"error": failure.to_string()}))
                }
                _ => {}
            }
            REFUSED
        }
    })
}

async fn dispatch(context: &Context, command: Command) -> Exit {
    match command {
        Command::Run(args) => run::run(context, args).await,
        Command::Resume(args) if args.change.is_given() => repair::amend(context, args).await,
        Command::Resume(args) => run::resume(context, args).await,
        Command::Resolve(args) => run::resolve(context, args).await,
        Command::Cancel(args) => run::cancel(context, args).await,
        Command::Fork(args) => repair::fork(context, args).await,
        Command::Task(command) => task::dispatch(context, command).await,
        Command::Runs { status, recipe, limit } => inspect::runs(context, status, recipe, limit).await,
        Command::Show { run } => inspect::show(context, &run).await,
        Command::Logs { run, step } => inspect::logs(context, &run, step.as_deref()).await,
        Command::Files { run, out } => inspect::files(context, &run, out.as_deref()).await,
        Command::Timeline { run } => inspect::timeline(context, &run).await,
        Command::Replay { run, until } => inspect::replay(context, &run, until).await,
        Command::Rebuild => inspect::rebuild(context).await,
        Command::New { example, list } => author::new(context, example.as_deref(), list),
        Command::Check { recipes } => author::check(context, &recipes),
        Command::Graph { recipe, format } => graph::print(context, &recipe, format),
        Command::Actions { name } => author::actions(context, name.as_deref()),
        Command::Serve(args) => {
            context.engine().await?.check_step_user()?;
            serve::serve(context, args).await
        }
        Command::Nodes => nodes::nodes(context).await,
        Command::Mcp(args) => mcp::mcp(context, args).await,
        Command::User(command) => account::user(context, command).await,
        Command::Token(command) => account::token(context, command).await,
        Command::Worker(args) => worker::work(context, args).await,
        Command::Import(command) => import::import(context, command).await,
        Command::Agents(args) => agents::agents(context, args).await,
        Command::Signal(args) => signal::send(context, args).await,
        Command::Schedules(args) => schedules::schedules(context, args).await,
        Command::Notifications(args) => notifications::notifications(context, args).await,
        Command::Audit(command) => audit::audit(context, command).await,
        Command::Backup(args) => backup::backup(context, args).await,
        Command::Migrate(args) => migrate::migrate(context, args).await,
        #[cfg(feature = "browser")]
        Command::Record(args) => record::record(context, args).await,
        Command::Schema => author::schema(),
        Command::Doctor => doctor::doctor(context).await,
        Command::Completions { shell } => completions(context, shell),
    }
}

fn completions(context: &Context, shell: clap_complete::Shell) -> Exit {
    // Into memory, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "engine", &mut script);
    let script = String::from_utf8_lossy(&script);
    if context.flags.json { output::json(&script) } else { output::print(&script) }?;
    Ok(0)
}
