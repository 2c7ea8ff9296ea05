//! A client that follows the documented loop, and keeps its mirror in memory.

use std::collections::BTreeMap;

use postgres::types::Type;
use serde_json::{Value, json};

use crate::Session;

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub table: String,
    pub op: String,
    pub key: Value,
    pub data: Value,
}

#[derive(Debug, Clone)]
pub struct Device {
    pub user: String,
    pub feed: String,
    pub page_size: i32,
    /// The `tables` argument, as an array literal.
    pub only: Option<String>,
    /// With a request, it calls `sync_fetch`, and adds its cursor and page size.
    pub request: Option<Value>,
    pub cursor: Option<String>,
    pub has_more: bool,
    /// Rows by table and key.
    pub mirror: BTreeMap<String, BTreeMap<String, Value>>,
}

fn parsed(json: Option<&str>) -> Value {
    json.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

/// A column added with no default reaches no device, so an absent field counts as NULL.
fn comparable(row: &Value) -> String {
    let fields = row.as_object().unwrap().iter();
    let kept: BTreeMap<_, _> =
        fields.filter(|(name, value)| *name != "sync_version" && !value.is_null()).collect();
    serde_json::to_string(&kept).unwrap()
}

impl Device {
    pub fn new(user: &str) -> Self {
        Self {
            user: user.into(),
            feed: "default".into(),
            page_size: 1000,
            only: None,
            request: None,
            cursor: None,
            has_more: true,
            mirror: BTreeMap::new(),
        }
    }

    /// One that understands `retain`.
    pub fn retaining(user: &str) -> Self {
        Self { request: Some(json!({"ops": ["retain"]})), ..Self::new(user) }
    }

    /// Pulls and applies one page, checks its form, and returns its rows other than `progress`.
    pub fn try_page(&mut self, db: &mut Session) -> Result<Vec<Change>, postgres::Error> {
        let changes = match self.request.clone() {
            Some(request) => self.fetch(db, request)?,
            None => self.changes_since(db)?,
        };
        assert!(changes.len() <= self.page_size as usize);
        changes.iter().for_each(|change| self.apply(change));
        Ok(changes)
    }

    fn fetch(
        &mut self,
        db: &mut Session,
        mut request: Value,
    ) -> Result<Vec<Change>, postgres::Error> {
        (request["cursor"], request["page_size"]) = (json!(self.cursor), json!(self.page_size));
        let row = db.client.query_typed_one(
            "SELECT sync_fetch($1, $2::json, $3)::text",
            &[
                (&self.user, Type::TEXT),
                (&request.to_string(), Type::TEXT),
                (&self.feed, Type::TEXT),
            ],
        )?;
        let page = parsed(row.get(0));
        self.cursor = Some(page["cursor"].as_str().unwrap().to_owned());
        self.has_more = page["has_more"].as_bool().unwrap();
        let change = |change: &Value| {
            let [table, op] = ["table", "op"].map(|name| change[name].as_str().unwrap().to_owned());
            Change { table, op, key: change["key"].clone(), data: change["data"].clone() }
        };
        Ok(page["changes"].as_array().unwrap().iter().map(change).collect())
    }

    fn changes_since(&mut self, db: &mut Session) -> Result<Vec<Change>, postgres::Error> {
        let rows = db.client.query_typed(
            "SELECT table_name, op, key::text, data::text, next_cursor, has_more
             FROM sync_changes_since($1, $2, $3, $4::regclass[], $5)",
            &[
                (&self.user, Type::TEXT),
                (&self.cursor, Type::TEXT),
                (&self.page_size, Type::INT4),
                (&self.only, Type::TEXT),
                (&self.feed, Type::TEXT),
            ],
        )?;
        self.has_more = false;
        let mut changes = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            let cursor: Option<String> = row.get(4);
            self.has_more = row.get(5);
            assert_eq!(cursor.is_some(), index + 1 == rows.len(), "only the last row has a cursor");
            assert!(self.has_more || cursor.is_some(), "only the last row may end the loop");
            self.cursor = cursor.or(self.cursor.take());
            let op: String = row.get(1);
            if op == "progress" {
                assert_eq!(rows.len(), 1, "progress stands alone");
                continue;
            }
            let (key, data) = (parsed(row.get(2)), parsed(row.get(3)));
            changes.push(Change { table: row.get(0), op, key, data });
        }
        Ok(changes)
    }

    fn apply(&mut self, change: &Change) {
        let table = self.mirror.entry(change.table.clone()).or_default();
        match change.op.as_str() {
            "reset" => table.clear(),
            "upsert" => drop(table.insert(change.key.to_string(), change.data.clone())),
            "delete" => drop(table.remove(&change.key.to_string())),
            "retain" if self.request.is_some() => table.retain(|_, row| {
                let mut lists = change.data.as_object().unwrap().iter();
                lists.any(|(column, values)| values.as_array().unwrap().contains(&row[column]))
            }),
            other => panic!("unknown op {other}"),
        }
    }

    #[track_caller]
    pub fn page(&mut self, db: &mut Session) -> Vec<Change> {
        self.try_page(db).unwrap()
    }

    /// Pages until `has_more` is false.
    #[track_caller]
    pub fn sync(&mut self, db: &mut Session) -> Vec<Change> {
        let mut changes = self.page(db);
        while self.has_more {
            changes.extend(self.page(db));
        }
        changes
    }

    /// Syncs, and names each change by its op and its key's values: `reset books`, `upsert books 7`.
    /// A `retain` is named by its data.
    #[track_caller]
    pub fn sync_ops(&mut self, db: &mut Session) -> Vec<String> {
        let name = |change: &Change| {
            let values = change.key.as_object().into_iter().flat_map(|key| key.values());
            let words = values.map(|value| value.as_str().map_or(value.to_string(), str::to_owned));
            [change.op.clone(), change.table.clone()]
                .into_iter()
                .chain(words)
                .chain((change.op == "retain").then(|| change.data.to_string()))
                .collect::<Vec<_>>()
                .join(" ")
        };
        self.sync(db).iter().map(name).collect()
    }

    /// The mirror of a table and the rows of a query, in a form that can be compared.
    #[track_caller]
    pub fn mirror_and_truth(&self, db: &mut Session, table: &str, query: &str) -> [Vec<String>; 2] {
        let mirror =
            self.mirror.get(table).into_iter().flat_map(|rows| rows.values().map(comparable));
        let truth = db.rows(&format!("SELECT to_json(truth) FROM ({query}) truth"));
        let mut both: [Vec<String>; 2] =
            [mirror.collect(), truth.iter().map(|row| comparable(&parsed(Some(row)))).collect()];
        both.iter_mut().for_each(|rows| rows.sort());
        both
    }

    /// Asserts that the mirror of a table holds exactly the rows of a query.
    #[track_caller]
    pub fn assert_mirrors(&self, db: &mut Session, table: &str, query: &str) {
        let [mirror, truth] = self.mirror_and_truth(db, table, query);
        assert_eq!(mirror, truth, "the mirror (left) of {table} for {}", self.user);
    }
}
