//! Relative links and their anchors.

use super::pages::{self, Page};
use dlock_harness::project_root;
use std::path::Path;

/// The targets of `[text](target)` and of `[label]: target`.
fn targets(page: &Page) -> Vec<&str> {
    let inline = page.prose.split("](").skip(1).filter_map(|rest| rest.split([')', ' ']).next());
    let labelled = page.prose.lines().filter_map(|line| line.strip_prefix('[')?.split_once("]: "));
    inline.chain(labelled.map(|(_, target)| target)).filter(|it| !it.contains("://")).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Page) -> Vec<String> {
    let headings = page.prose.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&it| it.is_alphanumeric() || it == '-' || it == '_').collect()
    };
    headings.map(anchor).collect()
}

fn leads_somewhere(page: &Page, target: &str) -> bool {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let path = match file {
        "" => page.path.clone().into(),
        file => Path::new(&page.path).with_file_name(file),
    };
    let has_anchor = || anchors(&Page::read(path.to_str().unwrap())).iter().any(|it| it == anchor);
    project_root().join(&path).exists() && (anchor.is_empty() || has_anchor())
}

fn broken(page: &Page) -> Vec<String> {
    let targets = targets(page).into_iter().filter(|target| !leads_somewhere(page, target));
    targets.map(|target| format!("{}: {target}", page.path)).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let broken: Vec<_> = pages::all().iter().flat_map(broken).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let text = "[a](cli.md#dlock-run) [b](cli.md#none) [c](none.md)\n[d]: ../none.rs\n";
    let expected = ["cli.md#none", "none.md", "../none.rs"].map(|it| format!("docs/a.md: {it}"));
    assert_eq!(broken(&Page::parse("docs/a.md", text)), expected);
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = Page::read("README.md");
    for page in pages::all().iter().filter(|page| page.path != readme.path) {
        assert!(targets(&readme).contains(&&*page.path), "no link to {}", page.path);
    }
}
