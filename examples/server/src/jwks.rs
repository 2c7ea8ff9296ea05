//! The public keys that an identity provider publishes as a JWKS, followed through their rotation.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::Context;
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Header, crypto};
use serde::Deserialize;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use crate::error::ApiError;

/// Anyone can send a token with an unknown key, and must not make us flood the provider.
const PAUSE_BETWEEN_FETCHES: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// How long past their age keys are used while they cannot be fetched. One may have been withdrawn.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60 * 60);

struct Key {
    id: Option<String>,
    algorithm: Algorithm,
    key: DecodingKey,
}

impl Key {
    /// None for a key of another kind or purpose, which a set may well have.
    fn read(json: serde_json::Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(json).ok()?;
        let algorithm = match (&jwk.algorithm, jwk.common.key_algorithm) {
            (AlgorithmParameters::RSA(_), None | Some(KeyAlgorithm::RS256)) => Algorithm::RS256,
            (AlgorithmParameters::EllipticCurve(point), None | Some(KeyAlgorithm::ES256))
                if point.curve == EllipticCurve::P256 =>
            {
                Algorithm::ES256
            }
            _ => return None,
        };
        let is_for_signing =
            matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|_| is_for_signing)?;
        Some(Self { id: jwk.common.key_id, algorithm, key })
    }
}

struct KeySet {
    keys: Vec<Key>,
    asked_at: Instant,
}

impl KeySet {
    async fn download(url: &str) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<serde_json::Value>,
        }
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .https_only(url.to_lowercase().starts_with("https:"))
            .timeout_global(Some(FETCH_TIMEOUT));
        let (request, asked_at) = (config.build().new_agent().get(url), Instant::now());
        let body =
            tokio::task::spawn_blocking(|| request.call()?.body_mut().read_to_vec()).await??;
        let document: Document = serde_json::from_slice(&body).context("the answer is no JWKS")?;
        Ok(Self { keys: document.keys.into_iter().filter_map(Key::read).collect(), asked_at })
    }

    /// A token need not name its key, and a provider may give a new key an old name. So the signature decides.
    fn signer_of(&self, token: &str, header: &Header) -> Option<DecodingKey> {
        let (message, signature) = token.rsplit_once('.')?;
        let has_signed = |Key { id, algorithm, key }: &&Key| {
            let may_have = *algorithm == header.alg && (header.kid.is_none() || *id == header.kid);
            may_have
                && crypto::verify(signature, message.as_bytes(), key, *algorithm).unwrap_or(false)
        };
        self.keys.iter().find(has_signed).map(|found| found.key.clone())
    }
}

#[derive(Clone)]
pub struct PublishedKeys {
    url: Arc<str>,
    max_age: Duration,
    current: Arc<RwLock<Arc<KeySet>>>,
    /// When the last fetch began. Whoever holds it may fetch.
    last_attempt: Arc<Mutex<Instant>>,
}

impl PublishedKeys {
    pub async fn fetch(url: &str, max_age: Duration) -> anyhow::Result<Self> {
        let set = KeySet::download(url).await.with_context(|| format!("cannot fetch {url}"))?;
        if set.keys.is_empty() {
            eprintln!("{url} has no RS256 or ES256 key yet");
        }
        let last_attempt = Arc::new(Mutex::new(set.asked_at));
        Ok(Self { url: url.into(), max_age, current: Arc::new(Arc::new(set).into()), last_attempt })
    }

    fn current(&self) -> Arc<KeySet> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub async fn signer_of(
        &self,
        token: &str,
        header: &Header,
    ) -> Result<Option<DecodingKey>, ApiError> {
        match self.usable().and_then(|set| set.signer_of(token, header)) {
            Some(key) => Ok(Some(key)),
            None => Ok(self.fetched_anew().await?.signer_of(token, header)),
        }
    }

    /// Old keys are renewed in the background, so that a slow provider slows no request.
    fn usable(&self) -> Option<Arc<KeySet>> {
        let set = self.current();
        let age = set.asked_at.elapsed();
        if age >= self.max_age
            && let Ok(last_attempt) = Arc::clone(&self.last_attempt).try_lock_owned()
        {
            tokio::spawn(self.clone().refresh(last_attempt));
        }
        (age < self.max_age + LONGEST_OUTAGE).then_some(set)
    }

    /// All who wait here share the next fetch.
    async fn fetched_anew(&self) -> Result<Arc<KeySet>, ApiError> {
        let wanted_at = Instant::now();
        let last_attempt = Arc::clone(&self.last_attempt).lock_owned().await;
        if *last_attempt < wanted_at {
            // A task of its own ends even if this client hangs up.
            let _ = tokio::spawn(self.clone().refresh(last_attempt)).await;
        }
        Some(self.current())
            .filter(|set| set.asked_at >= wanted_at)
            .ok_or_else(ApiError::keys_unavailable)
    }

    async fn refresh(self, mut last_attempt: OwnedMutexGuard<Instant>) {
        sleep_until(*last_attempt + PAUSE_BETWEEN_FETCHES).await;
        *last_attempt = Instant::now();
        match KeySet::download(&self.url).await {
            Ok(set) => {
                *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(set)
            }
            Err(error) => eprintln!("cannot fetch {}: {error:#}", self.url),
        }
    }
}
