//! What `make install` and `make dist` lay out.

use crate::clients::support::*;
use dlock_harness::{Server, module_path, project_root};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// Has the script package the module and the command under test.
fn package(action: &str, places: &[&Path]) -> Process {
    let built = TempDir::new().unwrap();
    symlink(module_path(), built.path().join("libdlock.so")).unwrap();
    symlink(program(), built.path().join("dlock")).unwrap();
    let mut script = Command::new(project_root().join("packaging/package.sh"));
    let mut process = Process::start(script.arg(action).arg(built.path()).args(places));
    process.exits(0, "");
    process
}

/// Starts a server in `folder` with the configuration there, apart from its port, and takes a lock.
fn serves(folder: &Path, command: &Path) {
    let configuration = fs::read_to_string(folder.join("redis.conf")).unwrap();
    let lines: Vec<_> = configuration.lines().filter(|line| !line.starts_with("port ")).collect();
    let builder = Server::builder().without_module().config(&format!("dir {folder:?}"));
    let server = builder.config(&lines.join("\n")).start();
    Process::start(Command::new(command).args(["run", "--url", &server.url(), KEY, "--", "true"]))
        .exits(0, "");
    assert_eq!(count(&server, "grants"), 1);
    assert!(folder.join("LICENSE").is_file());
}

/// Checks the man page and the completions for bash, zsh and fish, given in that order.
fn documents(folder: &Path, files: [&str; 4]) {
    let marks = [".TH ", "complete -F", "#compdef dlock", "complete -c dlock"];
    for (file, mark) in files.into_iter().zip(marks) {
        assert!(fs::read_to_string(folder.join(file)).unwrap().contains(mark), "{file}");
    }
}

#[test]
fn a_staged_installation_works_once_it_is_in_place() {
    let dir = TempDir::new().unwrap();
    let (prefix, stage) = (dir.path().join("odd & \"prefix\""), dir.path().join("stage"));
    package("install", &[&prefix, &stage]);
    assert!(!prefix.exists());
    fs::rename(stage.join(prefix.strip_prefix("/").unwrap()), &prefix).unwrap();
    serves(&prefix.join("share/dlock"), &prefix.join("bin/dlock"));
    let files = [
        "man/man1/dlock.1",
        "bash-completion/completions/dlock",
        "zsh/site-functions/_dlock",
        "fish/vendor_completions.d/dlock.fish",
    ];
    documents(&prefix.join("share"), files);
}

#[test]
fn the_tarball_works_where_it_is_unpacked() {
    let dir = TempDir::new().unwrap();
    let tarball = package("tarball", &[dir.path()]).read("out");
    let unpack = "cd \"${0%/*}\" && sha256sum -c \"$0.sha256\" && tar -xzf \"$0\" &&
        cd \"${0%.tar.gz}\" && sha256sum -c SHA256SUMS";
    let checks =
        Process::start(Command::new("sh").args(["-c", unpack, tarball.trim()])).exits(0, "");
    assert_eq!(checks.matches(": OK").count(), 9);
    let folder = Path::new(tarball.trim().strip_suffix(".tar.gz").unwrap());
    serves(folder, &folder.join("dlock"));
    let files =
        ["dlock.1", "completions/dlock.bash", "completions/_dlock", "completions/dlock.fish"];
    documents(folder, files);
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_file_that_needs_a_newer_glibc_is_refused() {
    let check = |glibc| {
        let mut script = Command::new(project_root().join("packaging/check-portable.sh"));
        Process::start(script.args([glibc, program()]))
    };
    // As text, 2.9 would come after the version that the command needs, and 2.100 before it.
    check("2.9").exits(1, "newer than 2.9");
    check("2.100").exits(0, "");
}
