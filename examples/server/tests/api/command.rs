//! The `syncfeed-server` program.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use syncfeed_tests::Cluster;

use crate::harness::{Client, SECRET};

fn program(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_syncfeed-server"));
    command.args(arguments).env("SYNCFEED_JWT_SECRET", SECRET).env_remove("DATABASE_URL");
    command
}

fn serve(database_url: &str) -> Command {
    program(&["serve", "--listen", "127.0.0.1:0", "--database-url", database_url])
}

#[track_caller]
fn complaint(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn it_listens_on_loopback_by_default() {
    assert!(Cluster::run(&mut program(&["serve", "--help"])).contains("[default: 127.0.0.1:8080]"));
}

#[test]
fn it_refuses_to_start_on_bad_settings() {
    let cluster = Cluster::start();
    let short_secret =
        complaint(serve(&cluster.url("postgres")).env("SYNCFEED_JWT_SECRET", "short"));
    assert!(short_secret.contains("at least 32 bytes"), "{short_secret}");
    assert!(complaint(&mut serve("nonsense")).contains("the database URL is not valid"));
    assert!(
        complaint(&mut serve(&cluster.url("absent")))
            .contains("database \"absent\" does not exist")
    );
}

#[test]
fn it_reaches_postgres_over_tls_only_with_a_trusted_certificate() {
    let cluster = Cluster::start();
    let request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 \
                   -keyout data/server.key -out data/server.crt";
    Cluster::run(cluster.command("/usr/bin/env").arg("openssl").args(request.split(' ')));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    cluster.connect().run(
        "CREATE TABLE notes (id int PRIMARY KEY, author text); CALL sync_track('notes', 'author')",
    );
    cluster.pg_ctl(&["stop"]);
    std::fs::write(cluster.data().join("pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust")
        .unwrap();
    cluster.boot(&["ssl = on", "listen_addresses = '127.0.0.1'", &format!("port = {port}")]);

    let mut command =
        serve(&format!("postgresql://postgres@127.0.0.1:{port}/postgres?sslmode=require"));
    assert!(complaint(&mut command).contains("certificate"));

    command.env("SSL_CERT_FILE", cluster.data().join("server.crt")).stdout(Stdio::piped());
    let mut server = Running(command.spawn().unwrap());
    let announcement =
        BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let token = Cluster::run(&mut program(&["token", "alice"]));
    let alice = Client {
        url: announcement.strip_prefix("listening on ").unwrap().into(),
        authorization: Some(format!("Bearer {}", token.trim())),
    };
    assert_eq!(alice.get("/api/sync").ok()["changes"][0]["table"], "notes");
}
