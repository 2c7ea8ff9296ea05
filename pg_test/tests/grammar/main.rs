//! Every form of ALTER TABLE, ALTER TYPE and ALTER DOMAIN in Postgres 18's grammar, and the other DDL
//! that reaches a published value. A device is never silently wrong, and is not reset without cause.
//!
//! The rows are in `forms/`, in the notation that `rows.rs` describes.

mod devices;
mod fixture;
mod rows;
mod trial;

use syncfeed_tests::Cluster;

use crate::fixture::Fixture;

const FORMS: [(&str, &str); 6] = [
    ("columns.txt", include_str!("forms/columns.txt")),
    ("retyping.txt", include_str!("forms/retyping.txt")),
    ("keys.txt", include_str!("forms/keys.txt")),
    ("tables.txt", include_str!("forms/tables.txt")),
    ("partitions.txt", include_str!("forms/partitions.txt")),
    ("types.txt", include_str!("forms/types.txt")),
];

/// Tries a file's rows in a database of their own, and describes those that fail.
fn failures_in(cluster: &Cluster, file: &str, text: &str) -> Vec<String> {
    let major = cluster.install.major();
    let mut rows = rows::parse(text);
    rows.retain(|row| row.first_major <= major);
    println!("{file}: {} rows", rows.len());
    let mut fixture = Fixture::create(cluster, file.trim_end_matches(".txt"));
    let failures = rows.iter().filter_map(|row| {
        let failure = trial::run(&mut fixture, row).err()?;
        Some(format!("{file}:{}: {failure}", row.line))
    });
    failures.collect()
}

#[test]
fn each_form_leaves_devices_right_and_resets_them_only_with_cause() {
    let cluster = &fixture::cluster();
    let failures = std::thread::scope(|scope| {
        let files = FORMS.map(|(file, text)| scope.spawn(move || failures_in(cluster, file, text)));
        files.map(|file| file.join().unwrap()).concat()
    });
    assert!(failures.is_empty(), "{} rows fail:\n{}", failures.len(), failures.join("\n"));
}
