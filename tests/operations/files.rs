//! Reads the docs and the files in `deploy`, so that no test has a copy of them.

use dlock_harness::project_root;
use std::fs;

pub fn read(path: &str) -> String {
    fs::read_to_string(project_root().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The lines of every code block in that language.
pub fn code_lines<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = page.split("```").skip(1).step_by(2);
    let bodies = blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    bodies.flat_map(str::lines).map(str::trim).filter(|line| !line.is_empty()).collect()
}

/// The only line that starts with `start`, leaving indentation aside.
#[track_caller]
pub fn line<'a>(text: &'a str, start: &str) -> &'a str {
    let found: Vec<_> = text.lines().map(str::trim).filter(|it| it.starts_with(start)).collect();
    assert_eq!(found.len(), 1, "lines that start with {start:?}: {found:?}");
    found[0]
}

/// Fails if the example has changed, because the test would then use the example's address.
#[track_caller]
pub fn swap(text: &str, example: &str, ours: &str) -> String {
    assert!(text.contains(example), "no {example:?} in {text:?}");
    text.replace(example, ours)
}
