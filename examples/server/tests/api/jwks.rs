//! Tokens whose keys an identity provider publishes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use openssl::bn::BigNumContext;
use openssl::ec::{EcGroup, EcKey, PointConversionForm};
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use serde_json::{Value, json};
use syncfeed_server::{Config, issue_token};
use syncfeed_tests::wait_until;
use tokio::runtime::Runtime;

use crate::harness::Server;

struct Key {
    header: Header,
    private: EncodingKey,
    public: Value,
}

impl Key {
    fn new(id: &str, algorithm: Algorithm, private: EncodingKey, mut public: Value) -> Self {
        public["kid"] = id.into();
        Self { header: Header { kid: Some(id.into()), ..Header::new(algorithm) }, private, public }
    }

    fn rsa(id: &str) -> Self {
        let pair = Rsa::generate(2048).unwrap();
        let [n, e] = [pair.n(), pair.e()].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_vec()));
        let private = EncodingKey::from_rsa_der(&pair.private_key_to_der().unwrap());
        Self::new(
            id,
            Algorithm::RS256,
            private,
            json!({"kty": "RSA", "use": "sig", "n": n, "e": e}),
        )
    }

    fn elliptic(id: &str) -> Self {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        let (pair, mut context) = (EcKey::generate(&curve).unwrap(), BigNumContext::new().unwrap());
        let point = pair
            .public_key()
            .to_bytes(&curve, PointConversionForm::UNCOMPRESSED, &mut context)
            .unwrap();
        let [x, y] = [&point[1..33], &point[33..]].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
        let pkcs8 = PKey::from_ec_key(pair).unwrap().private_key_to_pkcs8().unwrap();
        let public = json!({"kty": "EC", "crv": "P-256", "alg": "ES256", "x": x, "y": y});
        Self::new(id, Algorithm::ES256, EncodingKey::from_ec_der(&pkcs8), public)
    }

    fn token(&self) -> String {
        let claims = json!({"sub": "alice", "exp": get_current_timestamp() + 3600});
        jsonwebtoken::encode(&self.header, &claims, &self.private).unwrap()
    }

    fn status_at(&self, server: &Server) -> u16 {
        server.bearer(&self.token()).get("/api/sync").status
    }
}

#[derive(Default)]
struct Published {
    /// With none, the provider is down.
    keys: Vec<Value>,
    fetches: usize,
}

struct Provider {
    _runtime: Runtime,
    url: String,
    published: Arc<Mutex<Published>>,
}

impl Provider {
    fn start(keys: &[&Key]) -> Self {
        let (runtime, published) = (Runtime::new().unwrap(), Arc::<Mutex<Published>>::default());
        let shared = Arc::clone(&published);
        let answer = async move || {
            let mut published = shared.lock().unwrap();
            published.fetches += 1;
            let status =
                if published.keys.is_empty() { StatusCode::BAD_GATEWAY } else { StatusCode::OK };
            (status, axum::Json(json!({"keys": published.keys})))
        };
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/jwks.json", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let provider = Self { _runtime: runtime, url, published };
        provider.publish(keys);
        provider
    }

    fn publish(&self, keys: &[&Key]) {
        self.published.lock().unwrap().keys = keys.iter().map(|key| key.public.clone()).collect();
    }

    fn fetches(&self) -> usize {
        self.published.lock().unwrap().fetches
    }

    fn server(&self, configure: impl FnOnce(&mut Config)) -> Server {
        Server::start_with(|config| {
            config.jwks_url = Some(self.url.clone());
            configure(config);
        })
    }
}

#[test]
fn published_keys_work_beside_the_secret_with_one_fetch() {
    let (rsa, elliptic) = (Key::rsa("a"), Key::elliptic("b"));
    let provider = Provider::start(&[&rsa, &elliptic]);
    provider.published.lock().unwrap().keys.insert(0, json!({"kty": "of a later standard"}));
    let server = provider.server(|_| {});
    assert_eq!([rsa.status_at(&server), elliptic.status_at(&server)], [200, 200]);
    server.user("alice").get("/api/sync").ok();
    assert_eq!(provider.fetches(), 1);
}

#[test]
fn no_other_key_or_algorithm_is_taken() {
    let (mut rsa, mut for_encryption) = (Key::rsa("a"), Key::rsa("b"));
    for_encryption.public["use"] = "enc".into();
    let shared = json!({"kty": "oct", "k": BASE64_URL_SAFE_NO_PAD.encode("public")});
    let symmetric = Key::new("c", Algorithm::HS256, EncodingKey::from_secret(b"public"), shared);
    let provider = Provider::start(&[&rsa, &for_encryption, &symmetric]);
    let server = provider.server(|config| config.jwt_secret.clear());
    assert_eq!(rsa.status_at(&server), 200);
    rsa.header.alg = Algorithm::RS512;
    for key in [rsa, for_encryption, symmetric, Key::rsa("a"), Key::elliptic("a")] {
        assert_eq!(key.status_at(&server), 401, "{:?}", key.header);
    }
    server.bearer(&issue_token("", "alice").unwrap()).get("/api/sync").fails(401, "28000");
}

#[test]
fn a_new_key_works_at_once_and_a_withdrawn_one_stops() {
    let (old, new) = (Key::elliptic("old"), Key::elliptic("new"));
    let provider = Provider::start(&[&old]);
    let patient = provider.server(|_| {});
    let eager = provider.server(|config| config.jwks_max_age = Duration::ZERO);
    provider.publish(&[&old, &new]);
    assert_eq!([new.status_at(&patient), old.status_at(&patient)], [200, 200]);
    provider.publish(&[&new]);
    wait_until("the old key is refused", || old.status_at(&eager) == 401);
}

#[test]
fn while_the_provider_is_down_known_keys_work_and_others_are_503() {
    let (known, unknown) = (Key::elliptic("known"), Key::elliptic("unknown"));
    let provider = Provider::start(&[&known]);
    let server = provider.server(|config| config.jwks_max_age = Duration::ZERO);
    provider.publish(&[]);
    assert_eq!([unknown.status_at(&server), known.status_at(&server)], [503, 200]);
}

#[test]
fn many_tokens_with_unknown_keys_share_their_fetches() {
    let provider = Provider::start(&[&Key::elliptic("known")]);
    let server = provider.server(|_| {});
    let clients: Vec<_> =
        (0..30).map(|id| server.bearer(&Key::elliptic(&id.to_string()).token())).collect();
    std::thread::scope(|scope| {
        for client in &clients {
            scope.spawn(|| client.get("/api/sync").fails(401, "28000"));
        }
    });
    assert!(provider.fetches() < 10, "{}", provider.fetches());
}

#[test]
fn a_new_key_works_under_an_old_name_or_none() {
    let (old, mut new) = (Key::elliptic("only"), Key::elliptic("only"));
    let provider = Provider::start(&[&old]);
    let server = provider.server(|_| {});
    provider.publish(&[&old, &new]);
    assert_eq!(new.status_at(&server), 200);
    new.header.kid = None;
    assert_eq!(new.status_at(&server), 200);
}
