//! libpq's `sslmode` and `sslrootcert`. The driver knows neither the verifying modes nor the file.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use native_tls::{Certificate, TlsConnector};
use percent_encoding::percent_decode_str;
use postgres::config::SslMode;
use postgres_native_tls::MakeTlsConnector;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    fn parse(name: &str) -> Result<Self> {
        Ok(match name {
            "disable" => Self::Disable,
            "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" => Self::VerifyFull,
            _ => bail!(
                "sslmode is {name:?}; it must be disable, prefer, require, verify-ca or verify-full"
            ),
        })
    }
}

pub struct TlsOptions {
    mode: Mode,
    /// The trusted certificates, in place of the system's.
    root_file: Option<String>,
}

impl TlsOptions {
    /// Returns the URL without the two options, and their values.
    pub fn take_from(url: &str) -> Result<(String, Self)> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut root_file, mut others) = (None, None, Vec::new());
        for parameter in query.split('&') {
            match parameter.split_once('=') {
                Some(("sslmode", name)) => mode = Some(Mode::parse(name)?),
                Some(("sslrootcert", path)) => {
                    root_file = Some(
                        percent_decode_str(path)
                            .decode_utf8()
                            .context("sslrootcert is not UTF-8")?
                            .into(),
                    )
                }
                _ => others.push(parameter),
            }
        }
        if root_file.take_if(|path| path == "system").is_some() {
            ensure!(
                *mode.get_or_insert(Mode::VerifyFull) == Mode::VerifyFull,
                "sslrootcert=system needs verify-full"
            );
        }
        // Anyone can get a certificate, for some name, from one of the system's authorities.
        ensure!(
            mode != Some(Mode::VerifyCa) || root_file.is_some(),
            "sslmode=verify-ca needs sslrootcert"
        );
        Ok((
            format!("{base}?{}", others.join("&")),
            Self { mode: mode.unwrap_or(Mode::Prefer), root_file },
        ))
    }

    pub fn ssl_mode(&self) -> SslMode {
        match self.mode {
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
        }
    }

    pub fn connector(&self) -> Result<MakeTlsConnector> {
        let mut builder = TlsConnector::builder();
        builder.danger_accept_invalid_certs(self.mode < Mode::VerifyCa && self.root_file.is_none());
        builder.danger_accept_invalid_hostnames(self.mode < Mode::VerifyFull);
        if let Some(path) = &self.root_file {
            builder.disable_built_in_roots(true);
            for root in read_certificates(path)
                .with_context(|| format!("cannot read the sslrootcert {path}"))?
            {
                builder.add_root_certificate(root);
            }
        }
        Ok(MakeTlsConnector::new(builder.build().context("cannot set up TLS")?))
    }
}

fn read_certificates(path: &str) -> Result<Vec<Certificate>> {
    let certificates = Certificate::stack_from_pem(&fs::read(path)?)?;
    ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    Ok(certificates)
}
