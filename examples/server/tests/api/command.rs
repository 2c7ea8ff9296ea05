//! The `syncfeed-server` program.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::thread;

use serde_json::json;
use syncfeed_tests::process::{KillOnDrop, failure};
use syncfeed_tests::{Certificate, Cluster, Device, database, wait_until};

use crate::harness::{BLOCKED, Client, LOG_STATEMENTS, SECRET, turning_to, wait_until_polled};

fn program(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_syncfeed-server"));
    command.args(arguments).env("SYNCFEED_JWT_SECRET", SECRET).env_remove("DATABASE_URL");
    command
}

fn serve(database_url: &str) -> Command {
    program(&["serve", "--listen", "127.0.0.1:0", "--database-url", database_url])
}

/// The running program, and a client of it with a token that it has issued.
fn start(command: &mut Command) -> (KillOnDrop, Client) {
    let mut server = KillOnDrop(command.stdout(Stdio::piped()).spawn().unwrap());
    let announcement =
        BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let token = Cluster::run(&mut program(&["token", "alice"]));
    let client = Client::at(announcement.strip_prefix("listening on ").unwrap());
    (server, client.with_header("Authorization", &format!("Bearer {}", token.trim())))
}

#[test]
fn it_listens_on_loopback_by_default() {
    assert!(Cluster::run(&mut program(&["serve", "--help"])).contains("[default: 127.0.0.1:8080]"));
}

#[test]
fn it_refuses_to_start_on_bad_settings() {
    let cluster = Cluster::start();
    let short_secret = failure(serve(&cluster.url("postgres")).env("SYNCFEED_JWT_SECRET", "short"));
    assert!(short_secret.contains("at least 32 bytes"), "{short_secret}");
    assert!(failure(&mut serve("nonsense")).contains("the database URL is not valid"));
    assert!(
        failure(&mut serve(&cluster.url("absent"))).contains("database \"absent\" does not exist")
    );
    for origin in ["*", "https://*.example", "app.example", "https://app.example/shop", "null"] {
        let message = failure(serve(&cluster.url("postgres")).args(["--allow-origin", origin]));
        assert!(message.contains(&format!("\"{origin}\" is not an origin")), "{message}");
    }
    let mut keys_only = serve(&cluster.url("postgres"));
    keys_only.env("SYNCFEED_JWT_SECRET", "").args(["--jwks-url", "nonsense"]);
    assert!(failure(&mut keys_only).contains("cannot fetch nonsense"));
}

#[test]
fn it_reaches_postgres_over_tls_only_with_a_trusted_certificate() {
    let cluster = Cluster::start();
    let certificate = Certificate::create(
        cluster.command("/usr/bin/openssl"),
        &cluster.data().join("server"),
        "IP:127.0.0.1",
    );
    cluster.connect().run(
        "CREATE TABLE notes (id int PRIMARY KEY, author text); CALL sync_track('notes', 'author')",
    );
    let port = cluster.listen(
        "hostssl all all 127.0.0.1/32 trust",
        &["ssl = on", "ssl_cert_file = 'server.pem'"],
    );

    let mut command =
        serve(&format!("postgresql://postgres@127.0.0.1:{port}/postgres?sslmode=require"));
    assert!(failure(&mut command).contains("certificate"));

    let (_server, alice) = start(command.env("SSL_CERT_FILE", certificate.pem));
    assert_eq!(alice.get("/api/sync").ok()["changes"][0]["table"], "notes");
}

#[test]
fn at_a_signal_it_ends_streams_and_polls_finishes_pushes_and_exits_with_0() {
    for signal in ["-TERM", "-INT"] {
        let (cluster, mut db) = database(&[
            include_str!("../../schema.sql"),
            include_str!("../../seed.sql"),
            LOG_STATEMENTS,
        ]);
        let url = cluster.url("postgres").replace("//postgres@", "//syncfeed_app@");
        let (mut server, alice) = start(&mut serve(&url));
        let mut device = Device::new("alice");
        device.sync(&mut db);
        let path = format!("/api/sync?wait=60&cursor={}", device.cursor.unwrap());
        let mut holder = cluster.connect();

        thread::scope(|scope| {
            let poll = scope.spawn(|| alice.get(&path).ok());
            wait_until_polled(&cluster, &mut db);
            let mut events = alice.events();
            holder.run("BEGIN; SELECT FROM books FOR UPDATE");
            let push = scope.spawn(|| alice.post("/api/sync", turning_to(121)).ok());
            db.wait_for(&format!("SELECT count(*) = 1 FROM {BLOCKED}"));

            Cluster::run(Command::new("kill").args([signal, &server.0.id().to_string()]));
            assert_eq!(events.next(), None);
            assert_eq!(poll.join().unwrap()["changes"], json!([]));
            let address = alice.url.trim_start_matches("http://");
            wait_until("it takes no connections", || TcpStream::connect(address).is_err());
            holder.run("COMMIT");
            assert_eq!(push.join().unwrap()["results"][0]["outcome"], "applied");
        });
        assert_eq!(server.0.wait().unwrap().code(), Some(0));
    }
}
