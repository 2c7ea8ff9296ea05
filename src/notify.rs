//! What listeners hear.

use std::io::{self, Write};

use pg::session;
use serde::{Serialize, Serializer as _};
use serde_json::ser::{Formatter, Serializer};

use self::Member::{Number, Text};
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

#[derive(Serialize)]
#[serde(untagged)]
enum Member<'a> {
    Text(Option<&'a str>),
    Number(i64),
}

/// Whether it fitted. What does not is left out, rather than fail the write.
fn send(channel: &str, members: &[(&str, Member)]) -> bool {
    let mut payload = io::Cursor::new([0; session::MAX_PAYLOAD_BYTES]);
    let members = members.iter().map(|(name, value)| (name, value));
    let fits = Serializer::with_formatter(&mut payload, Spaced).collect_map(members).is_ok();
    if fits {
        let written = &payload.get_ref()[..payload.position() as usize];
        session::notify(channel, &String::from_utf8_lossy(written));
    }
    fits
}

/// Hints that a user's feed has changed; with no user, that everyone's may have.
pub fn feed_changed(entry: &Entry, user: Option<&str>) {
    let tracking = &entry.config.tracking;
    let feed = || ("feed", Text(Some(&tracking.feed)));
    let tell = |user| send("sync_changed", &[feed(), ("user", Text(user))]);
    if tracking.notify && !tell(user) {
        tell(None);
    }
}

/// A listener that knows nothing of groups takes this for everyone's.
pub fn group_changed(entry: &Entry, group: &str) {
    let tracking = &entry.config.tracking;
    let members = [("feed", Some(&*tracking.feed)), ("user", None), ("group", Some(group))];
    if tracking.notify && !send("sync_changed", &members.map(|(name, text)| (name, Text(text)))) {
        feed_changed(entry, None);
    }
}

pub fn watermark_advanced(entry: &Entry, user: &str, peer: Option<&str>, row_id: i64) {
    let whose = [("table", Some(&*entry.label)), ("user", Some(user)), ("peer", peer)];
    let mut members = Vec::from(whose.map(|(name, text)| (name, Text(text))));
    members.push(("rowId", Number(row_id)));
    // The peer goes first, and then the user.
    while !send("read_watermark_changed", &members) && members.len() > 2 {
        members.remove(members.len() - 2);
    }
}
