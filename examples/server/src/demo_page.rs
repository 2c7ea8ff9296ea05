//! The files of the two-device page, compiled in. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::routing::get;

const FILES: [(&str, &str, &str); 7] = [
    ("/", "text/html", include_str!("../web/index.html")),
    ("/style.css", "text/css", include_str!("../web/style.css")),
    ("/api.js", "text/javascript", include_str!("../web/api.js")),
    ("/device.js", "text/javascript", include_str!("../web/device.js")),
    ("/edits.js", "text/javascript", include_str!("../web/edits.js")),
    ("/main.js", "text/javascript", include_str!("../web/main.js")),
    ("/view.js", "text/javascript", include_str!("../web/view.js")),
];

pub fn routes<State: Clone + Send + Sync + 'static>() -> Router<State> {
    FILES.into_iter().fold(Router::new(), |router, (path, content_type, body)| {
        let headers = [
            (CONTENT_TYPE, content_type),
            (CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:"),
        ];
        router.route(path, get((headers, body)))
    })
}
