//! The manual's text outside its examples: links lead somewhere, and errors have their names.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use syncfeed_tests::{Install, NOTHING, repository};

fn pages() -> Vec<PathBuf> {
    let in_docs =
        fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let at_top =
        ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(|name| repository().join(name));
    in_docs.filter(|path| path.extension().unwrap() == "md").chain(at_top).collect()
}

fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn each_link_leads_to_a_file_or_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = prose(&page);
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !anchors(&target).contains(&anchor.into())
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, NOTHING);
}

#[test]
fn each_sqlstate_stands_beside_its_name() {
    let list =
        fs::read_to_string(Install::current().scripts().with_file_name("errcodes.txt")).unwrap();
    let names: HashMap<&str, &str> = list
        .lines()
        .filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [code, "E", _, name] => Some((code, name)),
            _ => None,
        })
        .collect();
    assert_eq!(names["42501"], "insufficient_privilege");

    let mut bare = Vec::new();
    for page in pages() {
        let text = prose(&page).split_whitespace().collect::<Vec<_>>().join(" ");
        for (code, name) in &names {
            if text.replace(&format!("`{name}` ({code})"), "").contains(code) {
                bare.push(format!("{}: {code} is {name}", page.display()));
            }
        }
    }
    assert_eq!(bare, NOTHING);
}
