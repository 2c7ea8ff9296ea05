//! One mirrored table: its SQLite table, and its entries in `_syncfeed_tables` and `_syncfeed_columns`.

use anyhow::{Context, Result, ensure};
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::column::Column;
use super::keys::{self, Key};
use super::names::{self, quote};
use super::types::{Misfit, Types};
use crate::page::{Fields, Layout, Retained};

pub struct Table<'db> {
    db: &'db Connection,
    name: String,
    sqlite_name: String,
    columns: Vec<Column>,
    upsert_sql: String,
    delete_sql: String,
}

impl<'db> Table<'db> {
    fn new(db: &'db Connection, name: &str, sqlite_name: String, columns: Vec<Column>) -> Self {
        let upsert_sql = upsert_sql(&sqlite_name, &columns);
        let delete_sql = delete_sql(&sqlite_name, &columns);
        Self { db, name: name.into(), sqlite_name, columns, upsert_sql, delete_sql }
    }

    /// None if the table has had no reset.
    pub fn load(db: &'db Connection, name: &str) -> Result<Option<Self>> {
        let mut find =
            db.prepare_cached("SELECT sqlite_name FROM _syncfeed_tables WHERE table_name = ?")?;
        let Some(sqlite_name) = find.query_row([name], |row| row.get(0)).optional()? else {
            return Ok(None);
        };
        let columns = db
            .prepare_cached(
                "SELECT column_name, sqlite_name, postgres_type, key_position
                 FROM _syncfeed_columns WHERE table_name = ? ORDER BY position",
            )?
            .query_map([name], |row| {
                Ok(Column::new(row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))
            })?
            .collect::<Result<_, _>>()?;
        Ok(Some(Self::new(db, name, sqlite_name, columns)))
    }

    /// An empty table of this layout. If the layout is the old one, the reader's own indexes survive.
    pub fn reset(
        db: &'db Connection,
        name: &str,
        old: Option<Self>,
        layout: Layout,
        types: &Types,
    ) -> Result<Self> {
        let columns = columns_of(name, layout, types)?;
        keys::forget_table(db, name)?;
        let sqlite_name = match old {
            Some(old)
                if old.columns == columns && db.table_exists(None, old.sqlite_name.as_str())? =>
            {
                db.execute(&format!("DELETE FROM {}", quote(&old.sqlite_name)), [])?;
                return Ok(old);
            }
            Some(old) => {
                db.execute(&format!("DROP TABLE IF EXISTS {}", quote(&old.sqlite_name)), [])?;
                db.execute("DELETE FROM _syncfeed_columns WHERE table_name = ?", [name])?;
                old.sqlite_name
            }
            None => register(db, name)?,
        };
        db.execute(&create_sql(&sqlite_name, &columns), [])?;
        let table = Self::new(db, name, sqlite_name, columns);
        for (position, column) in table.columns.iter().enumerate() {
            table.record(position, column)?;
        }
        Ok(table)
    }

    pub fn upsert(&mut self, row: &Fields, types: &mut Types) -> Result<()> {
        let known = self.columns.iter().filter(|column| row.contains_key(&column.name)).count();
        if known < row.len() {
            self.add_new_columns(row, types)?;
        }
        let mut values = self.key_to_write(self.key_in(row)?)?;
        for column in beside_key(&self.columns) {
            values.push(column.value_in(&self.name, row)?);
        }
        self.db.prepare_cached(&self.upsert_sql)?.execute(params_from_iter(values))?;
        Ok(())
    }

    pub fn delete(&self, fields: &Fields) -> Result<()> {
        let key = match self.key_in(fields) {
            // No stored row has a key that does not fit.
            Err(error) if error.is::<Misfit>() => return Ok(()),
            key => key?,
        };
        if key.is_doubtful() {
            self.delete_row(&key.displaced)?;
            if !key.release(self.db, &self.name)? {
                return Ok(());
            }
        }
        self.delete_row(&key.usual)
    }

    /// Keeps the rows in which a listed column has a listed value. Returns how many others there were.
    pub fn retain(&self, lists: &Retained) -> Result<u64> {
        // The lists can be longer than a statement's parameters.
        self.db.execute("CREATE TEMP TABLE _syncfeed_retained (position, value)", [])?;
        let mut keep = self.db.prepare("INSERT INTO temp._syncfeed_retained VALUES (?, ?)")?;
        let mut is_listed = vec!["0".to_owned()];
        for (position, column) in (0u32..).zip(&self.columns) {
            let Some(values) = lists.get(&column.name) else { continue };
            for json in values.iter().map(|value| value.get()) {
                // No stored row has a value that does not fit. A key may be in its displaced form.
                let displaced = column.key_position.map(|_| Value::Blob(json.into()));
                for value in column.storage.convert(json).into_iter().chain(displaced) {
                    keep.execute((position, value))?;
                }
            }
            let values =
                format!("SELECT value FROM temp._syncfeed_retained WHERE position = {position}");
            is_listed.push(format!("{} IN ({values})", quote(&column.sqlite_name)));
        }
        let (table, is_listed) = (quote(&self.sqlite_name), is_listed.join(" OR "));
        let dropped = self
            .db
            .execute(&format!("DELETE FROM {table} WHERE NOT coalesce({is_listed}, 0)"), [])?;
        self.db.execute("DROP TABLE temp._syncfeed_retained", [])?;
        Ok(dropped.try_into()?)
    }

    fn delete_row(&self, key: &[Value]) -> Result<()> {
        self.db.prepare_cached(&self.delete_sql)?.execute(params_from_iter(key))?;
        Ok(())
    }

    fn key_in(&self, fields: &Fields) -> Result<Key> {
        let mut key = Key::default();
        for column in key_of(&self.columns) {
            let json = fields.get(&column.name).map_or("", |json| json.get());
            key.push(column.storage, column.value_in(&self.name, fields)?, json);
        }
        Ok(key)
    }

    fn key_to_write(&self, key: Key) -> Result<Vec<Value>> {
        if key.is_doubtful() {
            if !key.claim(self.db, &self.name)? {
                return Ok(key.displaced);
            }
            // The row may be here already, from a time when another had the usual form.
            self.delete_row(&key.displaced)?;
        }
        Ok(key.usual)
    }

    /// A column added with no default brings no reset, and so no type: it just turns up in a row.
    fn add_new_columns(&mut self, row: &Fields, types: &mut Types) -> Result<()> {
        // In the layout's order, which also decides who gets a name that two columns want.
        let described = types.layout(&self.name).map(|layout| layout.columns).unwrap_or_default();
        for column in described.into_iter().filter(|column| row.contains_key(&column.name)) {
            let postgres_type = types.trusted(&self.name, &column.name, column.postgres_type);
            self.add_if_new(&column.name, postgres_type)?;
        }
        for name in row.keys() {
            self.add_if_new(name, None)?;
        }
        self.upsert_sql = upsert_sql(&self.sqlite_name, &self.columns);
        Ok(())
    }

    fn add_if_new(&mut self, name: &str, postgres_type: Option<String>) -> Result<()> {
        if self.columns.iter().any(|column| column.name == name) {
            return Ok(());
        }
        let column = Column::after(&self.columns, name.into(), postgres_type, None);
        let (table, definition) = (quote(&self.sqlite_name), column.definition());
        self.db
            .execute(&format!("ALTER TABLE {table} ADD COLUMN {definition}"), [])
            .with_context(|| format!("cannot add the column {name:?}"))?;
        self.record(self.columns.len(), &column)?;
        self.columns.push(column);
        Ok(())
    }

    fn record(&self, position: usize, column: &Column) -> Result<()> {
        let Column { name, sqlite_name, postgres_type, key_position, .. } = column;
        self.db.execute(
            "INSERT INTO _syncfeed_columns VALUES (?, ?, ?, ?, ?, ?)",
            (&self.name, u32::try_from(position)?, name, sqlite_name, postgres_type, key_position),
        )?;
        Ok(())
    }
}

fn columns_of(table: &str, layout: Layout, types: &Types) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for column in layout.columns {
        let key_position = (0..)
            .zip(&layout.key)
            .find_map(|(position, name)| (*name == column.name).then_some(position));
        let postgres_type = types.trusted(table, &column.name, column.postgres_type);
        columns.push(Column::after(&columns, column.name, postgres_type, key_position));
    }
    ensure!(
        !layout.key.is_empty() && key_of(&columns).len() == layout.key.len(),
        "a reset's key {:?} is not among its columns",
        layout.key
    );
    Ok(columns)
}

/// Picks and records the SQLite name of a new table. It avoids whatever the reader has put in the file.
fn register(db: &Connection, name: &str) -> Result<String> {
    let mut list = db
        .prepare("SELECT name FROM sqlite_schema UNION SELECT sqlite_name FROM _syncfeed_tables")?;
    let taken: Vec<String> = list.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let sqlite_name = names::unused(
        &names::unreserved(name),
        &taken.iter().map(String::as_str).chain([keys::RECORDS]).collect::<Vec<_>>(),
    );
    db.execute("INSERT INTO _syncfeed_tables VALUES (?, ?)", [name, &sqlite_name])?;
    Ok(sqlite_name)
}

fn key_of(columns: &[Column]) -> Vec<&Column> {
    let mut key: Vec<&Column> =
        columns.iter().filter(|column| column.key_position.is_some()).collect();
    key.sort_by_key(|column| column.key_position);
    key
}

fn beside_key(columns: &[Column]) -> impl Iterator<Item = &Column> {
    columns.iter().filter(|column| column.key_position.is_none())
}

fn name_list<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().map(|column| quote(&column.sqlite_name)).collect::<Vec<_>>().join(", ")
}

fn placeholders(count: usize) -> String {
    vec!["?"; count].join(", ")
}

fn create_sql(table: &str, columns: &[Column]) -> String {
    let definitions = columns.iter().map(Column::definition).collect::<Vec<_>>().join(", ");
    format!(
        "CREATE TABLE {} ({definitions}, PRIMARY KEY ({}))",
        quote(table),
        name_list(key_of(columns))
    )
}

/// It takes the key's values first.
fn upsert_sql(table: &str, columns: &[Column]) -> String {
    format!(
        "REPLACE INTO {} ({}) VALUES ({})",
        quote(table),
        name_list(key_of(columns).into_iter().chain(beside_key(columns))),
        placeholders(columns.len())
    )
}

fn delete_sql(table: &str, columns: &[Column]) -> String {
    let key = key_of(columns);
    let values = placeholders(key.len());
    format!("DELETE FROM {} WHERE ({}) = ({values})", quote(table), name_list(key))
}
