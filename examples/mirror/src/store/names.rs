//! Postgres's names as SQLite can take them.

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `wanted`, or else the first free of `wanted_2`, `wanted_3`... SQLite ignores the case of ASCII
/// letters, even in quotes, so "Title" takes the name of "title".
pub fn unused(wanted: &str, taken: &[&str]) -> String {
    let mut name = wanted.to_owned();
    let mut number = 1;
    while taken.iter().any(|other| other.eq_ignore_ascii_case(&name)) {
        number += 1;
        name = format!("{wanted}_{number}");
    }
    name
}

/// SQLite keeps the prefix `sqlite_` for its own tables.
pub fn unreserved(table: &str) -> String {
    if table.to_ascii_lowercase().starts_with("sqlite_") {
        format!("_{table}")
    } else {
        table.to_owned()
    }
}
