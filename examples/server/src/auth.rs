//! Bearer tokens: the only source of a user's id.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use jsonwebtoken::{
    Algorithm, DecodingKey, EncodingKey, Header, Validation, get_current_timestamp,
};
use serde_json::{Value, json};

use crate::App;
use crate::error::ApiError;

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
    key: DecodingKey,
    validation: Validation,
}

impl Verifier {
    pub fn new(secret: &str, audience: Option<&str>) -> Self {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.validate_nbf = true;
        validation.leeway = 0;
        if let Some(audience) = audience {
            validation.set_audience(&[audience]);
            validation.set_required_spec_claims(&["exp", "aud"]);
        }
        Self { key: DecodingKey::from_secret(secret.as_bytes()), validation }
    }

    fn verify(&self, token: &str) -> Result<User, ApiError> {
        let claims = jsonwebtoken::decode::<Value>(token, &self.key, &self.validation)
            .map_err(|error| ApiError::unauthorized(format!("the token is not valid: {error}")))?
            .claims;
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
                app.verifier.verify(token.trim())
            }
            _ => Err(ApiError::unauthorized("the request has no bearer token")),
        }
    }
}
