//! What listeners hear.

use std::io::{self, Write};

use pg::session;
use serde::Serializer as _;
use serde_json::ser::{Formatter, Serializer};
use serde_json::{Value as Json, json};

use crate::model::Entry;

/// Listeners may match on a payload's text, which is spaced as jsonb's is.
struct Spaced;

impl Formatter for Spaced {
    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}

/// Whether it fitted. What does not is left out, rather than fail the write.
fn send(channel: &str, members: &[(&str, Json)]) -> bool {
    let (mut payload, members) = (Vec::new(), members.iter().map(|(name, value)| (name, value)));
    let written = Serializer::with_formatter(&mut payload, Spaced).collect_map(members);
    let fits = written.is_ok() && payload.len() <= session::MAX_PAYLOAD_BYTES;
    if fits {
        session::notify(channel, &String::from_utf8_lossy(&payload));
    }
    fits
}

/// Hints that a user's feed has changed; with no user, that everyone's may have.
pub fn feed_changed(entry: &Entry, user: Option<&str>) {
    let tracking = &entry.config.tracking;
    let tell = |user| send("sync_changed", &[("feed", json!(tracking.feed)), ("user", user)]);
    if tracking.notify && !tell(json!(user)) {
        tell(Json::Null);
    }
}

pub fn watermark_advanced(entry: &Entry, user: &str, peer: Option<&str>, row_id: i64) {
    let whose = [("table", json!(entry.label)), ("user", json!(user)), ("peer", json!(peer))];
    let mut members = Vec::from_iter(whose.into_iter().chain([("rowId", json!(row_id))]));
    // The peer goes first, and then the user.
    while !send("read_watermark_changed", &members) && members.len() > 2 {
        members.remove(members.len() - 2);
    }
}
