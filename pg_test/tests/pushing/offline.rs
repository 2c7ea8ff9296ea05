//! The writing half of docs/clients.md, followed step by step by devices on a network that drops, doubles
//! and delays both requests and answers.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

type Rows = BTreeMap<String, Value>;

/// Each edit has a mark of its own, and a trigger logs the marks that are written.
const SCHEMA: &str = "
    CREATE TABLE notes (id int PRIMARY KEY, board_id int, mark int, size int CHECK (size >= 0));
    CALL sync_track('notes', 'board_id', groups => 'my_boards'); CALL sync_allow_push('notes');
    CREATE TABLE log (mark int);
    CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (NEW.mark); RETURN NULL; END';
    CREATE TRIGGER log AFTER INSERT OR UPDATE ON notes FOR EACH ROW EXECUTE FUNCTION log()";

struct Client {
    name: String,
    mirror: Device,
    queue: Vec<Value>,
    sequence: i64,
    outbox: Option<Value>,
    /// Changes that were written, and that the mirror may not have yet.
    written: Vec<Value>,
    /// The outcome of each edit that has a mark, as the device was told it.
    told: BTreeMap<i64, String>,
}

impl Client {
    fn new(name: &str, user: &str) -> Self {
        let (queue, outbox, written, told) = Default::default();
        Self {
            name: name.into(),
            mirror: Device::retaining(user),
            queue,
            sequence: 0,
            outbox,
            written,
            told,
        }
    }

    fn screen(&self) -> Rows {
        let mut rows = self.mirror.mirror.get("notes").cloned().unwrap_or_default();
        let sent = self.outbox.iter().flat_map(|push| push["changes"].as_array().unwrap());
        for change in self.written.iter().chain(sent).chain(&self.queue) {
            let key = change["key"].to_string();
            match (change["op"].as_str().unwrap(), rows.get_mut(&key)) {
                ("delete", _) => drop(rows.remove(&key)),
                ("update" | "upsert", Some(Value::Object(row))) => {
                    row.extend(change["data"].as_object().unwrap().clone())
                }
                ("insert" | "upsert", None) => drop(rows.insert(key, change["data"].clone())),
                _ => {}
            }
        }
        rows
    }

    fn edit(&mut self, random: &mut Rng, mark: i64) {
        let id = random.i64(1..12);
        let data = json!({"mark": mark, "board_id": random.choice([1, 1, 1, 2, 3]), "size": random.i32(-1..9)});
        let shown = self.screen().remove(&json!({"id": id}).to_string());
        self.queue.push(match (shown, random.u8(..5)) {
            (_, 0) => upsert("notes", id, data),
            (None, _) => change("insert", "notes", id, data),
            (Some(_), 1) => delete("notes", id),
            (Some(row), 2) => {
                with(change("update", "notes", id, data), "expect", json!({"mark": row["mark"]}))
            }
            (Some(_), _) => change("update", "notes", id, data),
        });
    }

    fn request(&mut self, most: usize) -> Option<Value> {
        if self.outbox.is_none() && !self.queue.is_empty() {
            self.sequence += 1;
            let changes = Vec::from_iter(self.queue.drain(..most.min(self.queue.len())));
            self.outbox = Some(
                json!({"device": self.name, "sequence": self.sequence, "atomic": false, "changes": changes}),
            );
        }
        self.outbox.clone()
    }

    fn receive(&mut self, sequence: i64, outcomes: &[String]) {
        let Some(push) = self.outbox.take_if(|push| push["sequence"] == sequence) else { return };
        for (change, outcome) in push["changes"].as_array().unwrap().iter().zip(outcomes) {
            self.told.extend(change["data"]["mark"].as_i64().map(|mark| (mark, outcome.clone())));
            self.written.extend((outcome == "applied").then(|| change.clone()));
        }
    }

    /// Its call begins after every answer so far.
    fn pull(&mut self, db: &mut Session) {
        self.mirror.page(db);
        if !self.mirror.has_more {
            self.written.clear();
        }
    }
}

enum Message {
    Request(Value),
    Answer(i64, Vec<String>),
}

/// `None` for a copy that comes after the device's next push.
fn serve(db: &mut Session, user: &str, push: &Value) -> Option<Vec<String>> {
    match db.client.query(&select("outcome", user, push), &[]) {
        Ok(rows) => Some(rows.iter().map(|row| row.get(0)).collect()),
        Err(error) => {
            assert!(error.as_db_error().unwrap().message().ends_with("is too low"), "{error:?}");
            None
        }
    }
}

#[test]
fn all_devices_end_equal_to_the_server_and_no_edit_is_applied_twice() {
    let steps = std::env::var("SYNCFEED_STEPS").map_or(3000, |steps| steps.parse().unwrap());
    let (mut random, (_cluster, mut db)) = (seeded(15), closed_boards());
    db.run(SCHEMA);
    let mut clients = [("phone", "ann"), ("tablet", "ann"), ("phone", "ben")]
        .map(|(name, user)| Client::new(name, user));
    let mut network: Vec<(usize, Message)> = Vec::new();
    for step in 0..steps {
        let who = random.usize(..clients.len());
        match random.u8(..20) {
            0..=3 => clients[who].edit(&mut random, step),
            4..=8 => network.extend(
                clients[who].request(random.usize(1..6)).map(|push| (who, Message::Request(push))),
            ),
            9 | 10 => {
                clients[who].mirror.page_size = random.i32(1..20);
                clients[who].pull(&mut db);
            }
            11 => db.run(
                [
                    "DELETE FROM members WHERE board_id = 2",
                    "INSERT INTO members VALUES ('ann', 2) ON CONFLICT DO NOTHING",
                ][random.usize(..2)],
            ),
            _ if network.is_empty() => {}
            fate => {
                let place = random.usize(..network.len());
                let (to, message) = &network[place];
                let reply = match message {
                    _ if fate == 12 => None,
                    Message::Request(push) => {
                        serve(&mut db, &clients[*to].mirror.user, push).map(|outcomes| {
                            (*to, Message::Answer(push["sequence"].as_i64().unwrap(), outcomes))
                        })
                    }
                    Message::Answer(sequence, outcomes) => {
                        clients[*to].receive(*sequence, outcomes);
                        None
                    }
                };
                // One in eight stays, and is delivered again.
                if fate != 13 {
                    network.swap_remove(place);
                }
                network.extend(reply);
            }
        }
    }
    for client in &mut clients {
        while let Some(push) = client.request(100) {
            client.receive(client.sequence, &serve(&mut db, &client.mirror.user, &push).unwrap());
        }
    }

    let mut told = BTreeMap::new();
    for mut client in clients {
        client.mirror.page_size = 1000;
        client.pull(&mut db);
        let hers = format!(
            "SELECT * FROM notes WHERE board_id IN (SELECT my_boards('{}'))",
            client.mirror.user
        );
        client.mirror.assert_mirrors(&mut db, "notes", &hers);
        assert_eq!(client.screen(), client.mirror.mirror["notes"]);
        told.append(&mut client.told);
    }
    let applied =
        told.iter().filter(|(_, outcome)| *outcome == "applied").map(|(mark, _)| mark.to_string());
    assert_eq!(db.rows("SELECT mark FROM log ORDER BY 1"), Vec::from_iter(applied));
    for outcome in ["applied", "conflict", "gone", "rejected"] {
        assert!(told.values().any(|told| told == outcome), "no edit was {outcome}");
    }
}
