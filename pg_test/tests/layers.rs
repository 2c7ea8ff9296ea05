//! The library's modules use each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syncfeed_tests::repository;

/// From the bottom up. A module may use those of earlier lines.
const LAYERS: &[&[&str]] = &[
    &["error", "settings.rs"],
    &["json", "model"],
    &["notify.rs"],
    &["history"],
    &["caller"],
    &["parents", "rules"],
    &["admin", "capture", "feed", "push", "reads"],
    &["install.rs", "tests.rs"],
    &["lib.rs"],
];
/// Cargo keeps these from using the rest.
const CRATES: [&str; 2] = ["pg", "cursor"];

type Graph = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] });
    files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")).collect()
}

fn code_of(file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn first_word(text: &str) -> &str {
    text.trim_start()
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .next()
        .unwrap()
}

/// `a` for `PREFIXa::b`, and both for `PREFIX{a, b}`.
fn names_after<'c>(prefix: &str, code: &'c str) -> Vec<&'c str> {
    let names = |rest: &'c str| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').map(first_word).collect(),
        None => vec![first_word(rest)],
    };
    code.split(prefix).skip(1).flat_map(names).filter(|name| !name.is_empty()).collect()
}

/// The file that has a name of this folder's module: a submodule, what that exports, or its own.
fn definition(folder: &Path, name: &str) -> PathBuf {
    let existing =
        |names: [String; 2]| names.map(|it| folder.join(it)).into_iter().find(|it| it.exists());
    let module = |name: &str| existing([format!("{name}.rs"), format!("{name}/mod.rs")]);
    let head = existing(["mod.rs".into(), "lib.rs".into()]).unwrap();
    let code = code_of(&head).replace("self::", "");
    let mut exports = code.split("pub use ").skip(1).map(|rest| rest.split_once(';').unwrap().0);
    let export = exports.find(|export| names_after("::", export).contains(&name));
    module(name).or_else(|| module(first_word(export?))).unwrap_or(head)
}

/// For each file under `src`, those that it declares or uses.
fn graph() -> Graph {
    let src = repository().join("src");
    let uses = |file: &Path| {
        let (code, folder) = (code_of(file), file.parent().unwrap());
        let root = if folder.join("lib.rs").exists() { folder } else { &src };
        let declared =
            code.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
        let declared = declared.filter(|rest| rest.ends_with(';')).map(first_word);
        let nearby = declared.chain(names_after("super::", &code)).map(|it| definition(folder, it));
        // A macro's `$crate` is its caller's concern.
        let code = code.replace("$crate::", "");
        let far = names_after("crate::", &code).into_iter().map(|name| definition(root, name));
        nearby.chain(far).map(|used| used.strip_prefix(&src).unwrap().to_owned()).collect()
    };
    let files = files_in(&src).into_iter();
    files.map(|file| (file.strip_prefix(&src).unwrap().to_owned(), uses(&file))).collect()
}

fn module_of(file: &Path) -> &str {
    file.iter().next().unwrap().to_str().unwrap()
}

#[test]
fn a_module_uses_only_lower_layers() {
    let layer = |module| {
        let found = LAYERS.iter().position(|layer| layer.contains(&module));
        found.unwrap_or_else(|| panic!("{module} is in no layer"))
    };
    let (graph, mut crossings) = (graph(), 0);
    for (file, used) in graph.iter().filter(|(file, _)| !CRATES.contains(&module_of(file))) {
        for other in used.iter().filter(|other| module_of(other) != module_of(file)) {
            assert!(layer(module_of(other)) < layer(module_of(file)), "{file:?} uses {other:?}");
            crossings += 1;
        }
    }
    assert!(crossings > 0);
}

#[test]
fn no_files_form_a_circle() {
    let mut left = graph();
    // The cursor's types and their encoding are one format, and name each other.
    left.retain(|file, _| module_of(file) != "cursor");
    assert!(left.values().any(|used| !used.is_empty()));
    // A file that uses none of those left, or that none of them uses, is in no circle.
    loop {
        let is_used = |file| left.values().any(|used| used.contains(file));
        let is_loose = |file| !is_used(file) || left[file].iter().all(|it| !left.contains_key(it));
        let Some(loose) = left.keys().find(|&file| is_loose(file)).cloned() else { break };
        left.remove(&loose);
    }
    assert!(left.is_empty(), "a circle among {:?}", left.keys());
}
