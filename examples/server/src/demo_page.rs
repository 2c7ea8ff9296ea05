//! The files of the demo page, compiled in. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::routing::get;

macro_rules! script {
    ($name:literal) => {
        (concat!("/", $name), "text/javascript", include_str!(concat!("../web/", $name)))
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html", include_str!("../web/index.html")),
    ("/style.css", "text/css", include_str!("../web/style.css")),
    script!("books.js"),
    script!("channels.js"),
    script!("dom.js"),
    script!("main.js"),
    script!("notices.js"),
    script!("status.js"),
    script!("syncfeed.js"),
    script!("threads.js"),
];

pub fn routes<State: Clone + Send + Sync + 'static>() -> Router<State> {
    FILES.iter().fold(Router::new(), |router, &(path, content_type, body)| {
        let headers = [
            (CONTENT_TYPE, content_type),
            (CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:"),
        ];
        router.route(path, get((headers, body)))
    })
}
