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
import dlock.DistributedLock;
import dlock.Dlock;
import dlock.Hold;
import dlock.lettuce.LettuceLocks;
import dlock.shedlock.DlockLockProvider;
import dlock.spring.SpringLocks;
import io.lettuce.core.RedisClient;
import java.time.Duration;
import net.javacrumbs.shedlock.core.LockProvider;
import org.springframework.context.annotation.Bean;
import org.springframework.integration.support.locks.LockRegistry;
";

/// The reader's own code, which the snippets call.
const JAVA_APPLICATION: &str = "
static class Importer { void run() {} void stop() {} }
static Importer importer = new Importer();
static void writeReport(long token) { System.out.println(token); }
";

/// The statements go in `main`. The beans become methods, and `main` takes a lock with each.
fn java_class(page: &[Block]) -> String {
    let (beans, statements): (Vec<_>, Vec<_>) =
        page.iter().partition(|block| block.text.starts_with("@Bean"));
    let (beans, statements) = (concat(beans), concat(statements));
    let (imports, mut main): (Vec<_>, Vec<_>) =
        statements.lines().partition(|line| line.starts_with("import "));
    if beans.contains(" lockRegistry(") {
        main.push("var lock = new Page().lockRegistry(dlock).obtain(\"name\");");
        main.push("lock.lock(); lock.unlock();");
    }
    if beans.contains(" lockProvider(") {
        main.push("var job = new net.javacrumbs.shedlock.core.LockConfiguration(");
        main.push("java.time.Instant.now(), \"job\", Duration.ofMinutes(1), Duration.ZERO);");
        main.push("new Page().lockProvider(dlock).lock(job).orElseThrow().unlock();");
    }
    let (imports, main) = (imports.join("\n"), main.join("\n"));
    format!(
        "{JAVA_IMPORTS}{imports}\nclass Page {{{JAVA_APPLICATION}{beans}\n\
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
