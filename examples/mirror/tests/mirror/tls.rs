//! Real TLS connections, to Postgres and to a server.

use std::process::Command;

use syncfeed_tests::process::failure;
use syncfeed_tests::{Certificate, Cluster};
use tempfile::TempDir;

use crate::support::{Mirror, Scripted, library, page};

/// Opens a port where the role `reader`, password `hush`, gets in by this kind of pg_hba.conf line.
fn listen(cluster: &Cluster, kind: &str, settings: &[&str]) -> u16 {
    cluster
        .connect()
        .run("CREATE ROLE reader LOGIN PASSWORD 'hush'; GRANT SELECT ON books TO reader");
    cluster.listen(&format!("{kind} all reader 127.0.0.1/32 scram-sha-256\n"), settings)
}

#[test]
fn each_sslmode_checks_what_it_does_in_libpq() {
    let (cluster, _db) = library(2);
    let [ours, other] = ["ours", "other"].map(|name| {
        Certificate::create(
            cluster.command("/usr/bin/openssl"),
            &cluster.path().join(name),
            "DNS:localhost",
        )
    });
    let (trusted, stranger) = (ours.pem.display(), other.pem.display());
    let settings =
        format!("ssl = on\nssl_cert_file = '{trusted}'\nssl_key_file = '{}'", ours.key.display());
    let port = listen(&cluster, "hostssl", &[&settings]);
    let mirror = |host: &str, options: &str| {
        Mirror::from_url(&format!(
            "postgresql://reader:hush@{host}:{port}/postgres?hostaddr=127.0.0.1&{options}"
        ))
    };

    // The certificate names localhost, but not 127.0.0.1.
    for (host, options) in [
        ("127.0.0.1", String::new()),
        ("127.0.0.1", "sslmode=require&channel_binding=require".into()),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={trusted}")),
        ("localhost", format!("sslmode=verify-full&sslrootcert={trusted}")),
    ] {
        assert_eq!(mirror(host, &options).sync(), "2 upserted, 0 deleted, 1 reset", "{options}");
    }
    for (host, options, words) in [
        ("localhost", "sslmode=disable".into(), "no encryption"),
        ("localhost", "sslmode=verify-full".into(), "certificate verify failed"),
        ("localhost", "sslrootcert=system".into(), "certificate verify failed"),
        (
            "localhost",
            format!("sslmode=require&sslrootcert={stranger}"),
            "certificate verify failed",
        ),
        (
            "localhost",
            format!("sslmode=verify-ca&sslrootcert={stranger}"),
            "certificate verify failed",
        ),
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={trusted}"), "mismatch"),
    ] {
        let message = failure(&mut mirror(host, &options).command(&[]));
        assert!(message.starts_with("error: ") && message.contains(words), "{options}: {message}");
    }
    Cluster::run(
        mirror("localhost", "sslrootcert=system").command(&[]).env("SSL_CERT_FILE", &ours.pem),
    );
}

#[test]
fn a_database_without_tls_is_used_only_when_tls_is_not_required() {
    let (cluster, _db) = library(2);
    let port = listen(&cluster, "host", &[]);
    let mut mirror = Mirror::from_url(&format!("postgresql://reader@127.0.0.1:{port}/postgres"));
    let message = failure(mirror.command(&[]).env("PGPASSWORD", "wrong"));
    assert!(message.starts_with("error: the database answered 28P01"), "{message}");
    assert!(Cluster::run(mirror.command(&[]).env("PGPASSWORD", "hush")).contains("2 upserted"));

    mirror.source += "?sslmode=require";
    mirror.refuses(&[], "server does not support TLS");
}

#[test]
fn a_server_gets_the_token_only_if_its_certificate_is_trusted() {
    let folder = TempDir::new().unwrap();
    let certificate = Certificate::create(
        Command::new("openssl"),
        &folder.path().join("server"),
        "DNS:localhost",
    );
    let server = Scripted::https(&certificate, vec![page("", "one", false)]);
    let mirror = Mirror::from_url(&server.url);
    mirror.refuses(&["--retries", "0"], "certificate verify failed");
    assert!(server.asked("feed").is_empty());

    Cluster::run(mirror.command(&[]).env("SSL_CERT_FILE", &certificate.pem));
    assert_eq!(mirror.rows("SELECT cursor FROM _syncfeed_state"), ["one"]);
}
