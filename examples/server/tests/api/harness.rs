//! A server in this process, and clients of it.

use std::io::{BufRead, BufReader, Lines, Write, read_to_string};
use std::net::TcpStream;
use std::time::Duration;

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use syncfeed_server::{Config, issue_token, serve_until};
use syncfeed_tests::{Cluster, Session, wait_until};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use ureq::http::{HeaderMap, Request, Response};
use ureq::{Agent, Body, BodyReader};

pub const SECRET: &str = "a key that only these tests sign with";
pub const LISTENERS: &str = "pg_stat_activity WHERE application_name = 'syncfeed-server listener'";
pub const BLOCKED: &str = "pg_stat_activity WHERE wait_event_type = 'Lock'";
pub const LOG_STATEMENTS: &str = "ALTER ROLE syncfeed_app SET log_statement = 'all'";

/// Shorter than the longest `wait`, so a long poll that is never woken fails its test.
const PATIENCE: Duration = Duration::from_secs(45);
const STREAM_PATIENCE: Duration = Duration::from_secs(180);

pub struct Server {
    runtime: Runtime,
    stop: CancellationToken,
    serving: JoinHandle<()>,
    url: String,
    /// A superuser's connection, for what the rest of an application would do.
    pub db: Session,
    pub cluster: Cluster,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(|_| {})
    }

    pub fn start_with(configure: impl FnOnce(&mut Config)) -> Self {
        let cluster = Cluster::start();
        let mut db = cluster.connect();
        db.run(include_str!("../../schema.sql"));
        db.run(include_str!("../../seed.sql"));
        db.run(LOG_STATEMENTS);

        let database_url =
            format!("host={} user=syncfeed_app dbname=postgres", cluster.path().display());
        let mut config = Config::new(database_url, SECRET);
        configure(&mut config);
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let stop = CancellationToken::new();
        let serving = serve_until(listener, config, stop.clone().cancelled_owned());
        let serving = runtime.spawn(async { serving.await.unwrap() });
        // It answers once it has started.
        Client::at(&url).get("/health").ok();
        Self { runtime, stop, serving, url, db, cluster }
    }

    /// Shuts it down as its program would, which ends all of its tasks.
    pub fn stop(self) -> (Cluster, Session) {
        self.stop.cancel();
        self.runtime.block_on(self.serving).unwrap();
        (self.cluster, self.db)
    }

    /// Adds the channel `poetry`, of which Alice is the one member.
    pub fn with_channels(mut self) -> Self {
        self.db.run(include_str!("../../channels.sql"));
        self.db.run(include_str!("../../seed-channels.sql"));
        // They notify, and no test is to hear of it.
        self.events_so_far("nobody", &mut self.user("nobody").events());
        self
    }

    pub fn user(&self, user: &str) -> Client {
        self.bearer(&issue_token(SECRET, user).unwrap())
    }

    pub fn bearer(&self, token: &str) -> Client {
        self.anonymous().with_header("Authorization", &format!("Bearer {token}"))
    }

    pub fn anonymous(&self) -> Client {
        Client::at(&self.url)
    }

    /// Ends the LISTEN connection, and keeps the server from making another.
    pub fn stop_listening(&mut self) {
        self.db.run("ALTER ROLE syncfeed_app NOLOGIN");
        assert_eq!(
            self.db.one(&format!("SELECT pg_terminate_backend(pid, 60000) FROM {LISTENERS}")),
            "t"
        );
    }

    pub fn allow_listening(&mut self) {
        self.db.run("ALTER ROLE syncfeed_app LOGIN");
    }

    /// Sends a notification as the extension would, for the cases that are hard to provoke.
    pub fn notify(&mut self, channel: &str, payload: Value) {
        self.db
            .client
            .execute("SELECT pg_notify($1, $2)", &[&channel, &payload.to_string()])
            .unwrap();
    }

    /// The events of a stream that stem from all commits so far. Notifications arrive in commit
    /// order, so one of our own marks the end.
    pub fn events_so_far(&mut self, user: &str, stream: &mut EventStream) -> Vec<(String, Value)> {
        self.notify(
            "read_watermark_changed",
            json!({"table": "contacts", "user": user, "peer": "end", "rowId": 0}),
        );
        let events = std::iter::repeat_with(|| stream.next().expect("the stream ended"));
        events.take_while(|(_, data)| data["peer"] != "end").collect()
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    headers: Vec<(&'static str, String)>,
}

impl Client {
    pub fn at(url: &str) -> Self {
        Self { url: url.into(), headers: Vec::new() }
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Sends a request and reads no answer. Dropping the socket hangs up.
    pub fn start_posting(&self, path: &str, body: Value) -> TcpStream {
        let mut socket = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        let (body, mut head) =
            (body.to_string(), format!("POST {path} HTTP/1.1\r\nHost: test\r\n"));
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        let length = body.len();
        write!(
            socket,
            "{head}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
        )
        .unwrap();
        socket
    }

    fn open(&self, method: &str, path: &str, body: &[u8], patience: Duration) -> Response<Body> {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .timeout_global(Some(patience))
            .proxy(None);
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let request = request.header("Content-Type", "application/json").body(body).unwrap();
        config.build().new_agent().run(request).unwrap()
    }

    pub fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        let (head, body) = self.open(method, path, body.as_ref(), PATIENCE).into_parts();
        let text = match head.headers.get("content-encoding") {
            Some(_) => read_to_string(GzDecoder::new(body.into_reader())),
            None => read_to_string(body.into_reader()),
        };
        Reply { status: head.status.as_u16(), headers: head.headers, text: text.unwrap() }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, body.to_string())
    }

    /// A cursor with nothing after it.
    pub fn caught_up(&self) -> String {
        cursor_of(&self.get("/api/sync").ok())
    }

    /// A stream that is past its opening event, and so is subscribed.
    pub fn events(&self) -> EventStream {
        let response = self.open("GET", "/api/events", b"", STREAM_PATIENCE);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut stream = EventStream(BufReader::new(response.into_body().into_reader()).lines());
        assert_eq!(stream.next(), Some(feed_changed(None)));
        stream
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        self.json(200)
    }

    #[track_caller]
    pub fn no_content(&self) {
        assert_eq!((self.status, self.text.as_str()), (204, ""));
    }

    /// Asserts the status, the SQLSTATE and the form of an error, and returns its message.
    #[track_caller]
    pub fn fails(&self, status: u16, code: &str) -> String {
        let error = self.json(status);
        assert_eq!(error["code"], code, "{error}");
        assert!(error.get("hint").is_some(), "{error}");
        error["error"].as_str().unwrap().into()
    }
}

/// Yields each event's name and data.
pub struct EventStream(Lines<BufReader<BodyReader<'static>>>);

impl Iterator for EventStream {
    type Item = (String, Value);

    fn next(&mut self) -> Option<Self::Item> {
        let mut field =
            |prefix| self.0.find_map(|line| line.unwrap().strip_prefix(prefix).map(str::to_owned));
        Some((field("event: ")?, serde_json::from_str(&field("data: ")?).unwrap()))
    }
}

pub fn feed_changed(feed: Option<&str>) -> (String, Value) {
    ("feed-changed".into(), json!({"feed": feed}))
}

/// Waits until the server's first pull has come and gone, which leaves a long poll waiting.
pub fn wait_until_polled(cluster: &Cluster, db: &mut Session) {
    wait_until("the server has pulled", || {
        let log = cluster.log();
        log.contains("SELECT sync_pull($1") || log.contains("SELECT sync_fetch($1")
    });
    db.wait_for(
        "SELECT count(*) = 1 FROM pg_stat_activity WHERE usename = 'syncfeed_app' AND state = 'idle' AND query = 'COMMIT'",
    );
}

/// A push that sets the page of Alice's book `emma`.
pub fn turning_to(page: u32) -> Value {
    let data = json!({"page": page, "updated_at": "2024-02-01Z"});
    json!({"changes": [{"table": "books", "op": "update", "key": {"id": "emma"}, "data": data}]})
}

pub fn cursor_of(page: &Value) -> String {
    page["cursor"].as_str().unwrap().into()
}

/// A page's changes to `books`, sorted, as `upsert emma` or `reset`.
pub fn book_changes(page: &Value) -> Vec<String> {
    let changes =
        page["changes"].as_array().unwrap().iter().filter(|change| change["table"] == "books");
    let name = |change: &Value| {
        let words = [&change["op"], &change["key"]["id"]];
        words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    };
    let mut names: Vec<String> = changes.map(name).collect();
    names.sort();
    names
}
