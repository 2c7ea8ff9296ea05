//! Bearer tokens: the only source of a user's id.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use jsonwebtoken::{
    Algorithm, DecodingKey, EncodingKey, Header, Validation, get_current_timestamp,
};
use serde_json::{Value, json};

use crate::error::ApiError;
use crate::jwks::PublishedKeys;
use crate::{App, Config};

/// How far an issuer's clock may be ahead, or its newest tokens would be refused. An expiry has no leeway.
const CLOCK_SKEW_SECONDS: u64 = 30;

/// A token for `user` that lasts a day.
pub fn issue_token(secret: &str, user: &str) -> anyhow::Result<String> {
    issue_token_until(secret, user, get_current_timestamp() + 24 * 60 * 60)
}

/// A token for `user` that lasts until `expiry`, in seconds since 1970.
pub fn issue_token_until(secret: &str, user: &str, expiry: u64) -> anyhow::Result<String> {
    let claims = json!({"sub": user, "exp": expiry});
    Ok(jsonwebtoken::encode(
        &Header::new(Algorithm::HS256),
        &claims,
        &EncodingKey::from_secret(secret.as_bytes()),
    )?)
}

/// The bearer of a verified token. A handler that takes one is closed to everybody else.
#[derive(Clone)]
pub struct User {
    pub id: String,
    /// All of the token's claims, for row-level security to read.
    pub claims: Value,
    expiry: u64,
}

impl User {
    pub fn time_left(&self) -> Duration {
        Duration::from_secs(self.expiry.saturating_sub(get_current_timestamp()))
    }
}

pub struct Verifier {
    secret: Option<DecodingKey>,
    published: Option<PublishedKeys>,
    validation: Validation,
}

fn invalid(reason: impl Display) -> ApiError {
    ApiError::unauthorized(format!("the token is not valid: {reason}"))
}

impl Verifier {
    pub async fn new(config: &Config) -> anyhow::Result<Self> {
        let has_secret = !config.jwt_secret.is_empty();
        ensure!(has_secret || config.jwks_url.is_some(), "tokens need a JWT secret or a JWKS URL");
        let secret = has_secret.then(|| DecodingKey::from_secret(config.jwt_secret.as_bytes()));
        let published = match &config.jwks_url {
            Some(url) => Some(PublishedKeys::fetch(url, config.jwks_max_age).await?),
            None => None,
        };

        let mut validation = Validation::default();
        validation.leeway = 0;
        if let Some(audience) = &config.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        if let Some(issuer) = &config.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        Ok(Self { secret, published, validation })
    }

    /// Each key serves one algorithm, so a token cannot have a public key taken for a secret.
    async fn key_for(&self, token: &str, header: &Header) -> Result<DecodingKey, ApiError> {
        let key = match (header.alg, &self.published) {
            (Algorithm::HS256, _) => self.secret.clone(),
            (Algorithm::RS256 | Algorithm::ES256, Some(published)) => {
                published.signer_of(token, header).await?
            }
            _ => None,
        };
        key.ok_or_else(|| invalid(format!("no {:?} key of this server has signed it", header.alg)))
    }

    async fn verify(&self, token: &str) -> Result<User, ApiError> {
        let header = jsonwebtoken::decode_header(token).map_err(invalid)?;
        let key = self.key_for(token, &header).await?;
        let mut validation = self.validation.clone();
        validation.algorithms = vec![header.alg];
        let claims =
            jsonwebtoken::decode::<Value>(token, &key, &validation).map_err(invalid)?.claims;
        let latest_start = (get_current_timestamp() + CLOCK_SKEW_SECONDS) as f64;
        if claims
            .get("nbf")
            .is_some_and(|start| start.as_f64().is_none_or(|start| start > latest_start))
        {
            return Err(invalid("its \"nbf\" is not a time in the past"));
        }
        match (claims["sub"].as_str(), claims["exp"].as_f64()) {
            (Some(id), Some(expiry)) if !id.is_empty() => {
                Ok(User { id: id.into(), expiry: expiry as u64, claims })
            }
            _ => Err(ApiError::unauthorized("the token has no user in \"sub\"")),
        }
    }
}

impl FromRequestParts<Arc<App>> for User {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let header = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        match header.and_then(|value| value.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                app.verifier.verify(token.trim()).await
            }
            _ => Err(ApiError::unauthorized("the request has no bearer token")),
        }
    }
}
