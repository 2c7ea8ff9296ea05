//! An HTTP server that gives fixed answers, for what the reference server never says.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use native_tls::{Identity, TlsAcceptor};
use serde_json::json;
use syncfeed_tests::Certificate;

use super::SECRET;

pub fn token(user: &str) -> String {
    syncfeed_server::issue_token(SECRET, user).unwrap()
}

/// A status and a body. The status 0 hangs up instead.
type Answer = (u16, String);

pub fn page(changes: &str, cursor: &str, has_more: bool) -> Answer {
    (200, format!(r#"{{"changes": [{changes}], "cursor": "{cursor}", "has_more": {has_more}}}"#))
}

/// The reset of a table `t` whose key is `id`, from its columns' names and types.
pub fn reset(columns: &[(&str, &str)]) -> String {
    let columns: Vec<_> =
        columns.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect();
    json!({"table": "t", "op": "reset", "data": {"key": ["id"], "columns": columns}}).to_string()
}

pub fn upsert(data: &str) -> String {
    format!(r#"{{"table": "t", "op": "upsert", "data": {data}}}"#)
}

pub fn delete(key: &str) -> String {
    format!(r#"{{"table": "t", "op": "delete", "key": {key}}}"#)
}

pub struct Scripted {
    pub url: String,
    requests: Receiver<String>,
}

impl Scripted {
    pub fn http(answers: Vec<Answer>) -> Self {
        Self::start("http", None, answers)
    }

    pub fn https(certificate: &Certificate, answers: Vec<Answer>) -> Self {
        let [pem, key] = [&certificate.pem, &certificate.key].map(|path| fs::read(path).unwrap());
        Self::start(
            "https",
            Some(TlsAcceptor::new(Identity::from_pkcs8(&pem, &key).unwrap()).unwrap()),
            answers,
        )
    }

    fn start(scheme: &str, tls: Option<TlsAcceptor>, answers: Vec<Answer>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{scheme}://localhost:{}", listener.local_addr().unwrap().port());
        let (log, requests) = mpsc::channel();
        thread::spawn(move || {
            let mut plain = listener.incoming().flatten();
            for answer in answers {
                match &tls {
                    Some(tls) => serve(
                        plain.find_map(|stream| tls.accept(stream).ok()).unwrap(),
                        answer,
                        &log,
                    ),
                    None => serve(plain.next().unwrap(), answer, &log),
                }
            }
        });
        Self { url, requests }
    }

    /// The value of a query parameter in each request since the last call.
    pub fn asked(&self, parameter: &str) -> Vec<String> {
        let prefix = format!("{parameter}=");
        let value = |line: String| {
            line.split(['?', '&', ' ']).find_map(|part| Some(part.strip_prefix(&prefix)?.into()))
        };
        self.requests.try_iter().filter_map(value).collect()
    }
}

fn serve(mut stream: impl Read + Write, (status, body): Answer, log: &Sender<String>) {
    let mut head: Vec<String> = BufReader::new(&mut stream)
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    log.send(head.remove(0)).unwrap();
    if status != 0 {
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 {status} \r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
        )
        .unwrap();
    }
}
