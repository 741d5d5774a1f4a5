//! Decides which test takes each code block. A block that none takes must be in `NOT_RUN`.

use super::pages::{self, Block, Page};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Commands after `> `, each with its reply.
    Transcript,
    /// Commands for a server, with no replies.
    Commands,
    Config,
    Shell,
    /// `dlock watch`, which does not end by itself.
    Watch,
    /// What a `dlock` subcommand prints.
    Output,
    /// These take minutes, so only their targets are checked.
    Make,
    Python,
    Node,
    Java,
    /// Compiled as a doctest, by `dlock-client`.
    Rust,
    Lua,
    Sql,
    NotRun,
}

/// The page, a piece of the block, and the reason.
const NOT_RUN: &[(&str, &str, &str)] = &[
    ("commands", "owner|*", "it is syntax"),
    ("contributing/design", "server/worker", "it is a diagram"),
    ("examples", "examples/run", "tests/examples runs these programs"),
    ("go", "go mod edit", "it needs a registry; make -C clients/go test-install does the same"),
    ("go", "package main", "make -C clients/go test-install runs it"),
    ("install", "apt install", "it changes the system; make test-dist installs the .deb"),
    ("install", "tar -xzf", "it needs make dist; make test-dist runs the tarballs"),
    ("install", "sudo make", "it changes the system; tests/operations installs in a folder"),
    ("install", "ExecPaths", "it needs systemd"),
    ("install", "docker build", "it needs Docker"),
    ("install", "docker compose", "it needs Docker"),
    ("java", "<dependency>", "it needs Maven; make -C clients/java test-install uses the jar"),
    ("monitoring", "prometheus-redis-exporter", "tests/operations runs it"),
    ("monitoring", "rate(dlock_grants", "tests/operations sends them to Prometheus"),
    ("node", "npm install", "it needs a registry; make -C clients/node test-install does the same"),
    ("operations", "dlock break", "it needs a held lock, and tests/operations runs the runbook"),
    ("python", "pip install", "it needs a registry; make -C clients/python test-install does it"),
    ("raw-commands", "KeyFirstCommand", "it needs a cluster, and examples/tests/traps.js has one"),
    ("rust", "cargo add", "it changes the reader's own project"),
    ("spring", "<dependency>", "it needs Maven; make -C clients/java test-install uses the jar"),
    ("spring", "@WithLock", "it needs Spring Boot, and examples/spring does the same"),
];

fn is_listed(block: &Block, (page, piece, _reason): &(&str, &str, &str)) -> bool {
    block.page == format!("docs/{page}.md") && block.text.contains(piece)
}

fn kind(block: &Block) -> Option<Kind> {
    if NOT_RUN.iter().any(|entry| is_listed(block, entry)) {
        return Some(Kind::NotRun);
    }
    let lines = block.commands();
    let first = lines.first()?;
    let all_start = |starts: &[&str]| {
        lines.iter().all(|line| starts.iter().any(|start| line.starts_with(start)))
    };
    let is_setting = |line: &String| {
        line.starts_with("dlock.") || line.starts_with("loadmodule ") || line.starts_with("append")
    };
    Some(match &*block.language {
        "python" => Kind::Python,
        "js" => Kind::Node,
        "java" => Kind::Java,
        "rust,no_run" if block.page == "docs/rust.md" => Kind::Rust,
        "lua" => Kind::Lua,
        "sql" => Kind::Sql,
        "sh" if all_start(&["make "]) => Kind::Make,
        "sh" if all_start(&["dlock watch"]) => Kind::Watch,
        "sh" if all_start(&["dlock ", "redis-cli "]) => Kind::Shell,
        "" | "text" if first == "$ redis-cli" || first.starts_with("> ") => Kind::Transcript,
        "" | "text" if all_start(&["DLOCK.", "ACL SETUSER "]) => Kind::Commands,
        "" | "text" if lines.iter().any(is_setting) => Kind::Config,
        "text" if first.starts_with("KEY ") || first.contains("Z  acquired") => Kind::Output,
        _ => return None,
    })
}

/// The blocks of a kind, in the order of the manual. There is at least one.
pub fn blocks(wanted: Kind) -> Vec<Block> {
    let all = pages::all().into_iter().flat_map(|page| page.blocks);
    let found: Vec<_> = all.filter(|block| kind(block) == Some(wanted)).collect();
    assert!(!found.is_empty(), "the manual has no block of the kind {wanted:?}");
    found
}

#[test]
fn every_block_is_run_or_listed() {
    let mut counts = BTreeMap::new();
    let mut unknown = Vec::new();
    for block in pages::all().iter().flat_map(|page| &page.blocks) {
        match kind(block) {
            Some(kind) => *counts.entry(kind).or_insert(0) += 1,
            None => unknown.push(block.to_string()),
        }
    }
    println!("{counts:?}");
    assert!(unknown.is_empty(), "run these blocks, or list them in NOT_RUN: {unknown:?}");
}

#[test]
fn each_entry_of_the_list_names_one_block() {
    let listed = blocks(Kind::NotRun);
    let matches = |entry| listed.iter().filter(|block| is_listed(block, entry)).count();
    let wrong: Vec<_> = NOT_RUN.iter().filter(|entry| matches(entry) != 1).collect();
    assert!(wrong.is_empty(), "correct or remove these entries of NOT_RUN: {wrong:?}");
}

#[test]
fn a_block_that_no_test_would_take_has_no_kind() {
    for block in ["ruby\nputs 1", "sh\ndlock status\nls", "\nsome words", "rust,no_run\nfn f() {}"]
    {
        let page = Page::parse("docs/guide.md", &format!("```{block}\n```\n"));
        assert_eq!(kind(&page.blocks[0]), None, "{block}");
    }
}
