//! Runs the SQL in the manual. The tutorial, the recipes and the pages of the clients and the server have
//! their own tests.

mod prose;
mod pruning_job;

use std::fs;

use syncfeed_tests::markdown::{blocks, labelled};
use syncfeed_tests::{Cluster, database, repository};

const END_OF_BLOCK: &str = "end of block";

fn read(page: &str) -> String {
    fs::read_to_string(repository().join(page)).unwrap()
}

/// The lines without psql's padding and rules, whose width follows what the manual leaves out.
fn lines(output: &str) -> Vec<String> {
    let lines = output.lines().filter(|line| !line.chars().all(|c| "-+ ".contains(c)));
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn matches(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else { return shown == printed };
    printed.strip_prefix(start).is_some_and(|tail| {
        (0..=tail.len()).filter_map(|skipped| tail.get(skipped..)).any(|tail| matches(rest, tail))
    })
}

/// Runs a page's `sql` blocks in one psql. Each must print the `text` block after it, or else nothing.
fn assert_prints_what_is_shown(page: &str) {
    let (cluster, text) = (Cluster::start(), read(page));
    let blocks = blocks(&text);
    let examples: Vec<(&str, &str)> = (0..blocks.len())
        .filter_map(|index| match blocks[index..] {
            [("sql", sql), ("text", shown), ..] => Some((sql, shown)),
            [("sql", sql), ..] => Some((sql, "")),
            _ => None,
        })
        .collect();
    if examples[0].0.starts_with("CREATE EXTENSION") {
        cluster.connect().run("DROP EXTENSION pg_syncfeed");
    }
    let script = examples.iter().map(|(sql, _)| format!("{sql}\\echo {END_OF_BLOCK}\n"));
    let output = cluster.psql(&["-q"], &script.collect::<String>());
    let outputs: Vec<&str> = output.split(END_OF_BLOCK).collect();
    assert_eq!(outputs.len(), examples.len() + 1, "{output}");
    for ((sql, shown), output) in examples.into_iter().zip(outputs) {
        let (shown, printed) = (lines(shown), lines(output));
        let agree = shown.iter().zip(&printed).all(|(shown, printed)| matches(shown, printed));
        assert!(agree && shown.len() == printed.len(), "in {page},\n{sql}prints\n{output}");
    }
}

macro_rules! pages {
    ($($name:ident: $page:literal,)*) => {
        const PAGES: &[&str] = &[$($page),*];
        $(#[test]
        fn $name() {
            assert_prints_what_is_shown($page);
        })*
    };
}

pages! {
    readme: "README.md",
    access: "docs/access.md",
    adoption: "docs/adoption.md",
    clients: "docs/clients.md",
    conflicts: "docs/conflicts.md",
    filters: "docs/filters.md",
    install: "docs/install.md",
    operating: "docs/operating.md",
    parents: "docs/parents.md",
    pushes: "docs/pushes.md",
    read_state: "docs/read-state.md",
    reference: "docs/reference.md",
    sharing: "docs/sharing.md",
}

/// A terminal pastes a block as one line, all of whose rest a backslash command would take as its arguments.
#[test]
fn each_backslash_command_ends_its_block_or_is_closed() {
    for page in PAGES {
        for block in labelled(&read(page), "sql") {
            let mut before_last = block.lines().rev().skip(1);
            let open = before_last.find(|line| line.contains('\\') && !line.ends_with(r" \\"));
            assert_eq!(open, None, "in {page}");
        }
    }
}

#[test]
fn each_public_object_has_a_comment_an_example_and_its_arguments_in_the_reference() {
    let (_cluster, mut db) = database(&[]);
    let pages: Vec<String> = PAGES.iter().map(|page| read(page)).collect();
    let examples: String = pages.iter().flat_map(|page| labelled(page, "sql")).collect();
    let reference = read("docs/reference.md");
    let objects = db.rows(
        "SELECT proname, obj_description(oid, 'pg_proc') IS NOT NULL, array_to_string(proargnames, '|')
         FROM pg_proc WHERE pronamespace = 'public'::regnamespace
         UNION ALL
         SELECT relname, obj_description(oid, 'pg_class') IS NOT NULL, string_agg(attname, '|')
         FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE relnamespace = 'public'::regnamespace GROUP BY oid",
    );
    assert!(!objects.is_empty());
    for object in objects {
        let parts: Vec<&str> = object.split('|').collect();
        let name = parts[0];
        assert_eq!(parts[1], "t", "{name} has no comment");
        let mut words = examples.split(|c: char| !c.is_alphanumeric() && c != '_');
        assert!(words.any(|word| word == name), "{name} has no example");
        for word in parts[2..].iter().chain([&name]) {
            assert!(reference.contains(word), "the reference lacks {word}, of {name}");
        }
    }
}
