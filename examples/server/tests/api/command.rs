//! The `syncfeed-server` program.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use syncfeed_tests::process::{KillOnDrop, failure};
use syncfeed_tests::{Certificate, Cluster};

use crate::harness::{Client, SECRET};

fn program(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_syncfeed-server"));
    command.args(arguments).env("SYNCFEED_JWT_SECRET", SECRET).env_remove("DATABASE_URL");
    command
}

fn serve(database_url: &str) -> Command {
    program(&["serve", "--listen", "127.0.0.1:0", "--database-url", database_url])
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

    command.env("SSL_CERT_FILE", certificate.pem).stdout(Stdio::piped());
    let mut server = KillOnDrop(command.spawn().unwrap());
    let announcement =
        BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let token = Cluster::run(&mut program(&["token", "alice"]));
    let alice = Client {
        url: announcement.strip_prefix("listening on ").unwrap().into(),
        authorization: Some(format!("Bearer {}", token.trim())),
    };
    assert_eq!(alice.get("/api/sync").ok()["changes"][0]["table"], "notes");
}
