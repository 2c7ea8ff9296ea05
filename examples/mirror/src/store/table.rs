//! One mirrored table: its SQLite table, and its entries in `_syncfeed_tables` and `_syncfeed_columns`.

use anyhow::{Context, Result, bail, ensure};
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::names::{self, quote};
use super::value::Storage;
use crate::page::{Fields, Layout};

#[derive(PartialEq)]
struct Column {
    name: String,
    sqlite_name: String,
    postgres_type: Option<String>,
    key_position: Option<u32>,
    storage: Storage,
}

impl Column {
    fn new(
        name: String,
        sqlite_name: String,
        postgres_type: Option<String>,
        key_position: Option<u32>,
    ) -> Self {
        let storage = postgres_type.as_deref().map_or(Storage::ByValue, Storage::of);
        Self { name, sqlite_name, postgres_type, key_position, storage }
    }

    /// A column to go after `others`, under a name that none of them has.
    fn after(
        others: &[Self],
        name: String,
        postgres_type: Option<String>,
        key_position: Option<u32>,
    ) -> Self {
        let taken: Vec<&str> = others.iter().map(|column| column.sqlite_name.as_str()).collect();
        let sqlite_name = names::unused(&name, &taken);
        Self::new(name, sqlite_name, postgres_type, key_position)
    }

    fn definition(&self) -> String {
        format!("{} {}", quote(&self.sqlite_name), self.storage.declared_type())
    }

    fn value_in(&self, fields: &Fields) -> Result<Value> {
        match fields.get(&self.name).map_or(Value::Null, |json| self.storage.convert(json)) {
            // SQLite would make up an integer key, or allow any number of NULL ones.
            Value::Null if self.key_position.is_some() => {
                bail!("a change lacks the key column {:?}", self.name)
            }
            value => Ok(value),
        }
    }
}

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
    ) -> Result<Self> {
        let columns = columns_of(layout)?;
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

    pub fn upsert(&mut self, row: &Fields) -> Result<()> {
        let known = self.columns.iter().filter(|column| row.contains_key(&column.name)).count();
        if known < row.len() {
            self.add_new_columns(row)?;
        }
        let values =
            self.columns.iter().map(|column| column.value_in(row)).collect::<Result<Vec<_>>>()?;
        self.db.prepare_cached(&self.upsert_sql)?.execute(params_from_iter(values))?;
        Ok(())
    }

    pub fn delete(&self, key: &Fields) -> Result<()> {
        let values = key_of(&self.columns)
            .iter()
            .map(|column| column.value_in(key))
            .collect::<Result<Vec<_>>>()?;
        self.db.prepare_cached(&self.delete_sql)?.execute(params_from_iter(values))?;
        Ok(())
    }

    /// A column added with no default brings no reset, and so no type: it just turns up in a row.
    fn add_new_columns(&mut self, row: &Fields) -> Result<()> {
        for name in row.keys() {
            if self.columns.iter().all(|column| column.name != *name) {
                let column = Column::after(&self.columns, name.clone(), None, None);
                self.db
                    .execute(
                        &format!(
                            "ALTER TABLE {} ADD COLUMN {}",
                            quote(&self.sqlite_name),
                            column.definition()
                        ),
                        [],
                    )
                    .with_context(|| format!("cannot add the column {name:?}"))?;
                self.record(self.columns.len(), &column)?;
                self.columns.push(column);
            }
        }
        self.upsert_sql = upsert_sql(&self.sqlite_name, &self.columns);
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

fn columns_of(layout: Layout) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for column in layout.columns {
        let key_position = (0..)
            .zip(&layout.key)
            .find_map(|(position, name)| (*name == column.name).then_some(position));
        columns.push(Column::after(
            &columns,
            column.name,
            Some(column.postgres_type),
            key_position,
        ));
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
        &taken.iter().map(String::as_str).collect::<Vec<_>>(),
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

fn upsert_sql(table: &str, columns: &[Column]) -> String {
    format!(
        "REPLACE INTO {} ({}) VALUES ({})",
        quote(table),
        name_list(columns),
        placeholders(columns.len())
    )
}

fn delete_sql(table: &str, columns: &[Column]) -> String {
    let key = key_of(columns);
    let values = placeholders(key.len());
    format!("DELETE FROM {} WHERE ({}) = ({values})", quote(table), name_list(key))
}
