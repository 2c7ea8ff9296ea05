//! The examples in a page of the manual.

/// Each fenced block's label and text.
pub fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// The blocks with this label, of which there must be some.
#[track_caller]
pub fn labelled<'a>(page: &'a str, label: &str) -> Vec<&'a str> {
    let found: Vec<_> =
        blocks(page).into_iter().filter(|block| block.0 == label).map(|block| block.1).collect();
    assert!(!found.is_empty(), "the page has no {label} block");
    found
}
