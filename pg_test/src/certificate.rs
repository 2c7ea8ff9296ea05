//! A self-signed certificate.

use std::path::{Path, PathBuf};

use crate::Cluster;

pub struct Certificate {
    pub pem: PathBuf,
    pub key: PathBuf,
}

impl Certificate {
    /// `openssl` is the command, run as whoever is to own the key. `host` is as in `DNS:localhost`.
    pub fn create(mut openssl: std::process::Command, stem: &Path, host: &str) -> Self {
        let (pem, key) = (stem.with_extension("pem"), stem.with_extension("key"));
        openssl.args(
            "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost"
                .split(' '),
        );
        Cluster::run(
            openssl
                .args(["-addext", &format!("subjectAltName={host}"), "-out"])
                .arg(&pem)
                .arg("-keyout")
                .arg(&key),
        );
        Self { pem, key }
    }
}
