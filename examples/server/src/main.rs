//! The command line.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Args, Parser};
use syncfeed_server::{Config, issue_token, serve_until};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// A reference HTTP server over pg_syncfeed.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Serve the API.
    Serve(Box<ServeOptions>),
    /// Print a token for a user, valid for a day.
    Token {
        user: String,
        /// The HS256 key to sign with, 32 bytes or more.
        #[arg(long, env = "SYNCFEED_JWT_SECRET", hide_env_values = true)]
        jwt_secret: String,
    },
}

#[derive(Args)]
struct ServeOptions {
    /// The database, as a URL or as key=value pairs.
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database_url: String,
    /// The key of HS256 tokens, 32 bytes or more.
    #[arg(
        long,
        env = "SYNCFEED_JWT_SECRET",
        hide_env_values = true,
        required_unless_present = "jwks_url"
    )]
    jwt_secret: Option<String>,
    /// Where the keys of RS256 and ES256 tokens are published.
    #[arg(long, env = "SYNCFEED_JWKS_URL")]
    jwks_url: Option<String>,
    /// The "iss" claim that tokens must have.
    #[arg(long)]
    issuer: Option<String>,
    /// The "aud" claim that tokens must have.
    #[arg(long)]
    audience: Option<String>,
    /// The address to listen on; port 0 takes any free port.
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// A feed to serve; repeat it for several.
    #[arg(long = "feed", value_name = "FEED", default_value = "default")]
    feeds: Vec<String>,
    /// Database connections for requests.
    #[arg(long, default_value = "10")]
    pool_size: NonZeroUsize,
    /// Seconds that a query may take, or 0 for no limit [default: the role's setting, or else 30].
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(..=86_400))]
    statement_timeout: Option<u64>,
    /// A web origin whose pages may call the API, such as https://app.example; repeat it for several.
    #[arg(long = "allow-origin", value_name = "ORIGIN")]
    allowed_origins: Vec<String>,
    /// Serve the demo page at /.
    #[arg(long)]
    demo_page: bool,
}

/// Anyone with one token can try keys against it offline, so a short key will be found.
fn checked(secret: String) -> anyhow::Result<String> {
    ensure!(secret.len() >= 32, "the JWT secret must have at least 32 bytes");
    Ok(secret)
}

/// Resolves at SIGTERM or Ctrl-C.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[tokio::main]
async fn run_server(options: ServeOptions) -> anyhow::Result<()> {
    // Deployment files often set a variable to nothing.
    let unless_blank = |given: Option<String>| given.filter(|text| !text.is_empty());
    let secret = unless_blank(options.jwt_secret).map(checked).transpose()?;
    let config = Config {
        jwks_url: unless_blank(options.jwks_url),
        issuer: options.issuer,
        audience: options.audience,
        allowed_origins: options.allowed_origins,
        demo_page: options.demo_page,
        feeds: options.feeds,
        pool_size: options.pool_size.get(),
        statement_timeout: options.statement_timeout.map(Duration::from_secs),
        ..Config::new(options.database_url, secret.unwrap_or_default())
    };
    let (address, stop) = (options.listen, stop_signal()?);
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    println!("listening on http://{}", listener.local_addr()?);
    serve_until(listener, config, stop).await
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(options) => run_server(*options)?,
        Command::Token { user, jwt_secret } => {
            println!("{}", issue_token(&checked(jwt_secret)?, &user)?)
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run(Command::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
