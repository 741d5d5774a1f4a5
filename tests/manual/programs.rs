//! The Python, Node and Java snippets. Those of one page make one program, since the later ones
//! use the client that the first has made.

use super::pages::{Block, aimed_at};
use super::plan::{Kind, blocks};
use super::process::{limited, output, python};
use dlock_harness::{Server, make, project_root};
use std::fs;
use std::process::Command;

/// Runs the program of each page on a new server. Each block must take a lock and release it.
fn run_pages(kind: Kind, join: fn(&[Block]) -> String, runner: fn(&Server, &str) -> Command) {
    for page in blocks(kind).chunk_by(|one, next| one.page == next.page) {
        let (name, server) = (&page[0].page, Server::start());
        // A client with no address would use the machine's own server.
        assert!(page[0].text.contains("redis://127.0.0.1:6379"), "{} has no URL", page[0]);
        let printed = output(name, &mut runner(&server, &aimed_at(&server, &join(page))));
        let count = |field| server.conn().info_int("dlock", field) as usize;
        assert!(count("dlock_grants") >= page.len(), "{name} took too few locks");
        assert_eq!(count("dlock_releases"), count("dlock_grants"), "{name}");
        let is_token = |line: &str| line.len() == 16 && line.parse::<u64>().is_ok();
        assert!(printed.lines().any(is_token), "{name} printed no token:\n{printed}");
    }
}

fn concat<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> String {
    blocks.into_iter().map(|block| &*block.text).collect()
}

const USE_DJANGO_SETTINGS: &str = "
from django.conf import settings
settings.configure(CACHES=CACHES)
from django.core.cache import cache
with cache.lock('django'):
    pass
";

#[test]
fn python_snippets_run() {
    let join = |page: &[Block]| {
        let code = concat(page);
        if code.contains("CACHES =") { code + USE_DJANGO_SETTINGS } else { code }
    };
    run_pages(Kind::Python, join, |_, code| {
        let mut python = python();
        python.args(["-c", code]);
        python
    });
}

#[test]
fn node_snippets_run() {
    make("test-examples");
    let join = |page: &[Block]| {
        let (start, end) = page[0].text.split_once("await close();").expect("a call of close");
        format!("{start}{}await close();{end}", concat(&page[1..]))
    };
    run_pages(Kind::Node, join, |_, code| {
        let mut node = limited("node");
        let examples = project_root().join("examples");
        node.args(["--input-type=module", "--eval", code]).current_dir(examples);
        node
    });
}

/// What a reader's IDE would import.
const JAVA_IMPORTS: &str = "
import dlock.Dlock;
import dlock.Hold;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.RedisClient;
import java.time.Duration;
";

/// The reader's own code, which the snippets call.
const JAVA_APPLICATION: &str = "
static class Importer { void run() {} void stop() {} }
static Importer importer = new Importer();
static void writeReport(long token) { System.out.println(token); }
";

/// The statements go in `main`.
fn java_class(page: &[Block]) -> String {
    let statements = concat(page);
    let (imports, main): (Vec<_>, Vec<_>) =
        statements.lines().partition(|line| line.starts_with("import "));
    let (imports, main) = (imports.join("\n"), main.join("\n"));
    format!(
        "{JAVA_IMPORTS}{imports}\nclass Page {{{JAVA_APPLICATION}\n\
         public static void main(String[] arguments) throws Exception {{\n{main}\n}}}}"
    )
}

#[test]
fn java_snippets_run() {
    make("client-java");
    run_pages(Kind::Java, java_class, |server, code| {
        let source = server.dir().join("Page.java");
        fs::write(&source, code).unwrap();
        let [classes, lib] =
            ["classes", "lib"].map(|it| project_root().join(format!("clients/java/target/{it}")));
        let mut java = limited("java");
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]);
        java.arg(format!("{}:{}/*", classes.display(), lib.display())).arg(source);
        java
    });
}
