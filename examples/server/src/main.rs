//! The command line.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Args, Parser};
use syncfeed_server::{Config, issue_token, serve};
use tokio::net::TcpListener;

/// A reference HTTP server over pg_syncfeed.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Serve the API.
    Serve(ServeOptions),
    /// Print a token for a user, valid for a day.
    Token {
        user: String,
        #[command(flatten)]
        secret: Secret,
    },
}

#[derive(Args)]
struct ServeOptions {
    /// The database, as a URL or as key=value pairs.
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database_url: String,
    #[command(flatten)]
    secret: Secret,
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
    /// Serve the two-device page at /.
    #[arg(long)]
    demo_page: bool,
}

#[derive(Args)]
struct Secret {
    /// The HS256 key of tokens, 32 bytes or more.
    #[arg(long, env = "SYNCFEED_JWT_SECRET", hide_env_values = true)]
    jwt_secret: String,
}

impl Secret {
    /// Anyone with one token can try keys against it offline, so a short key will be found.
    fn checked(self) -> anyhow::Result<String> {
        ensure!(self.jwt_secret.len() >= 32, "the JWT secret must have at least 32 bytes");
        Ok(self.jwt_secret)
    }
}

#[tokio::main]
async fn run_server(options: ServeOptions) -> anyhow::Result<()> {
    let config = Config {
        audience: options.audience,
        demo_page: options.demo_page,
        feeds: options.feeds,
        pool_size: options.pool_size.get(),
        ..Config::new(options.database_url, options.secret.checked()?)
    };
    let address = options.listen;
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    println!("listening on http://{}", listener.local_addr()?);
    serve(listener, config).await
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(options) => run_server(options)?,
        Command::Token { user, secret } => println!("{}", issue_token(&secret.checked()?, &user)?),
    }
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run(Command::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
