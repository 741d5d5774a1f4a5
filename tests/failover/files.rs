//! The module's files in `dir`: what they cost, and what happens when they cannot be trusted.

use crate::failover::doctor::findings;
use crate::failover::group::*;
use crate::failover::pace::Pace;
use crate::failover::promises::*;
use crate::support::{Checks, start};
use dlock_harness::{Server, wait_until};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

/// The name, size and time of the last write of each of the module's files.
fn listing(dir: &Path) -> Vec<(PathBuf, u64, SystemTime)> {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    let mut files: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("dlock-"))
        .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)))
        .map(|(path, data)| (path, data.len(), data.modified().unwrap()))
        .collect();
    files.sort();
    files
}

#[track_caller]
fn wait_for_warning(server: &Server, words: &str) {
    let is_it = |line: &str| line.contains(" # <dlock> ") && line.contains(words);
    wait_until(&format!("a warning with {words}"), || server.log().lines().any(is_it));
}

pub fn steady_use_writes_nothing_for(ms: u64) {
    let group = Group::of(Server::builder(), 1);
    let files = || [&group.primary, &group.replicas[0]].map(|server| listing(server.dir()));
    take(&group.primary, "renewed", 30_000);
    group.settle();
    let_run(&group.primary, 1_000);
    let (before, start) = (files(), Instant::now());
    assert!(!before[0].is_empty());
    while start.elapsed() < Duration::from_millis(ms) {
        take_and_release(&group.primary, "k", fastrand::u64(10_000..=30_000));
        group.primary.conn().expect("DLOCK.RENEW renewed a 30000");
        let_run(&group.primary, 10);
    }
    assert_eq!(files(), before);
}

#[test]
fn steady_use_of_ordinary_leases_writes_nothing() {
    steady_use_writes_nothing_for(3_000);
}

/// How often the server's threads have gone to sleep.
fn naps(server: &Server) -> u64 {
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
    let count = |status: String| {
        let line = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"));
        line.unwrap().trim().parse::<u64>().unwrap()
    };
    threads.map(|it| count(fs::read_to_string(it.unwrap().path().join("status")).unwrap())).sum()
}

#[test]
fn an_idle_server_stays_idle() {
    let (server, bare) = (Server::start(), Server::builder().without_module().start());
    take(&server, "k", DAY_MS);
    let_run(&server, 1_500);
    let (files, before) = (listing(server.dir()), [naps(&server), naps(&bare)]);
    let_run(&bare, 3_000);
    let (with, without) = (naps(&server) - before[0], naps(&bare) - before[1]);
    assert!(with <= without * 3 / 2, "it woke {with} times, and {without} without the module");
    assert_eq!(listing(server.dir()), files);
}

#[test]
fn the_files_do_not_grow_with_holds_that_have_gone() {
    let (mut server, mut conn) = start();
    let kept = take(&server, "kept", DAY_MS);
    let size = |server: &Server| listing(server.dir()).iter().map(|file| file.1).sum::<u64>();
    // About 6 MB in all, of which 100 kB are live at a time.
    for round in 0..30 {
        let keys: String = (0..100).map(|key| format!(" {round}-{key:01000}")).collect();
        conn.token(&format!("DLOCK.MACQUIRE 100 {keys} a {DAY_MS}"));
        conn.expect(&format!("DLOCK.MRELEASE 100 {keys} a"));
        assert!(size(&server) < 1_500_000, "{:?}", listing(server.dir()));
    }
    server.restart();
    assert_kept(&server, "kept", &kept);
}

/// Makes a folder hold 64 kB at most, for this thread and the servers that it starts.
fn mount_small_disk(dir: &Path) -> bool {
    // The mount goes with the thread, however the test ends.
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).is_ok()
        && run(Command::new("mount").args(["--make-rprivate", "/"]))
        && run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=64k", "tmpfs"]).arg(dir))
}

fn run(command: &mut Command) -> bool {
    command.status().is_ok_and(|status| status.success())
}

#[test]
fn a_full_disk_refuses_long_leases_and_frees_no_lock() {
    let dir = tempfile::tempdir().unwrap();
    let mut builder = Server::builder().config(&format!("dir {:?}", dir.path()));
    let is_mounted = mount_small_disk(dir.path());
    if !is_mounted {
        let limit = "trap '' XFSZ; exec prlimit --fsize=65536: \"$@\"";
        builder = builder.wrapper(&["sh", "-c", limit, "sh"]);
    }
    let mut server = builder.start();
    take(&server, "ordinary", 30_000);
    let (key, mut holds) = (|index: usize| format!("{index:01000}"), Vec::new());
    let refusal = loop {
        match ask(server.port(), &key(holds.len()), "a", DAY_MS) {
            Ok(promise) => holds.push(promise),
            Err(refusal) => break refusal.unwrap(),
        }
        assert!(holds.len() < 100, "the disk has no room for that");
    };
    assert_eq!(refusal.code(), Some("ERR"), "{refusal:?}");
    assert!(refusal.error().contains("dir"), "{refusal:?}");
    wait_for_warning(&server, if is_mounted { "No space left" } else { "File too large" });
    server.conn().wait_until_gone(&key(holds.len()));
    take(&server, "another", 30_000);
    holds.iter().enumerate().for_each(|(index, it)| assert_kept(&server, &key(index), it));

    assert!(match is_mounted {
        true => run(Command::new("mount").args(["-o", "remount,size=8m"]).arg(dir.path())),
        false => run(Command::new("prlimit")
            .args(["--fsize=unlimited:", "-p"])
            .arg(server.pid().to_string())),
    });
    let last = key(holds.len());
    holds.push(dlock_harness::wait_for("room", || ask(server.port(), &last, "a", DAY_MS).ok()));
    server.restart();
    holds.iter().enumerate().for_each(|(index, it)| assert_kept(&server, &key(index), it));
    drop(server);
    assert!(!is_mounted || run(Command::new("umount").arg(dir.path())));
}

fn set_read_only(dir: &Path, is_read_only: bool) {
    let files = listing(dir).into_iter().map(|file| file.0);
    for path in files.chain([dir.to_owned()]) {
        let mode = if is_read_only { 0o555 } else { 0o755 };
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
}

/// A server that permissions bind, even if root starts it.
fn start_in(dir: &Path) -> Server {
    let builder = Pace::Quick.builder().config(&format!("dir {dir:?}"));
    match nix::unistd::geteuid().is_root() {
        true => builder.wrapper(&["setpriv", "--bounding-set=-dac_override"]).start(),
        false => builder.start(),
    }
}

#[test]
fn a_dir_that_cannot_be_written_means_a_grace_at_every_start_and_says_so() {
    let dir = tempfile::tempdir().unwrap();
    set_read_only(dir.path(), true);
    let (mut server, lease_ms) = (start_in(dir.path()), Pace::Quick.ordinary_ms());
    wait_for_warning(&server, "Permission denied");
    assert!(findings(&mut server.conn()).concat().contains("dir writable"));
    server.conn().expect("DLOCK.GRACE END => 1..9000");
    let refusal = server.conn().expect("DLOCK.ACQUIRE long a 600000 => -ERR");
    assert!(refusal.error().contains("dir"), "{refusal:?}");
    let first = take(&server, "k", lease_ms);
    server.restart();
    next_holder(&server, "k", about(lease_ms)).assert_follows(&first);
}

#[test]
fn a_dir_that_has_become_read_only_is_still_read_but_not_believed_to_be_current() {
    let dir = tempfile::tempdir().unwrap();
    let (mut server, lease_ms) = (start_in(dir.path()), Pace::Quick.ordinary_ms());
    let long = take(&server, "long", DAY_MS);
    server.stop();
    set_read_only(dir.path(), true);
    server.restart();
    server.conn().expect("DLOCK.GRACE END");
    let first = take(&server, "k", lease_ms);
    server.restart();
    next_holder(&server, "k", about(lease_ms)).assert_follows(&first);
    assert_kept(&server, "long", &long);
    set_read_only(dir.path(), false);
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_torn_last_record_costs_no_hold_that_was_promised() {
    let mut server = Server::start();
    let (path, first) = (file(&server, "holds"), take(&server, "first", DAY_MS));
    let length = fs::read(&path).unwrap().len();
    let second = take(&server, "second", DAY_MS);
    server.kill();
    edit(&path, |bytes| bytes.extend_from_within(length..(length + bytes.len()) / 2));
    server.restart();
    assert!(server.log().contains(path.file_name().unwrap().to_str().unwrap()));
    next_holder(&server, "other", about(1_000));
    let third = take(&server, "third", DAY_MS);
    server.restart();
    for (key, promise) in [("first", first), ("second", second), ("third", third)] {
        assert_kept(&server, key, &promise);
    }
}

type Damage = fn(&mut Vec<u8>);

const DAMAGE: [(&str, Damage); 5] = [
    ("emptied", Vec::clear),
    ("zeroed", |bytes| bytes.fill(0)),
    ("cut short", |bytes| bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap())),
    ("changed in the middle", |bytes| {
        let index = bytes.iter().rposition(|&byte| byte != 0).unwrap() / 2;
        bytes[index] ^= 1;
    }),
    ("from a newer release", |bytes| {
        let version = if bytes.starts_with(b"DLOCKJ") { 6 } else { 0 };
        bytes[version] += 1;
    }),
];

fn assert_damage_is_logged_and_frees_no_lock(kind: &str) {
    for (what, damage) in DAMAGE {
        let mut server = Server::start();
        take(&server, "ordinary", 30_000);
        let long = ["x", "y", "z"].map(|key| (key, take(&server, key, DAY_MS)));
        server.kill();
        edit(&file(&server, kind), damage);
        // The second start must not take the first one's repairs for a clean slate.
        for _ in 0..2 {
            server.restart();
            let covered = Instant::now() + Duration::from_millis(grace(&server).0 as u64 + 5_000);
            println!("the {kind} file is {what}");
            wait_for_warning(&server, &format!("dlock-{}.{kind}", server.port()));
            server.conn().expect("DLOCK.ACQUIRE ordinary b 1000 => -GRACE");
            for (key, promise) in long.iter().filter(|(_, it)| it.until > covered) {
                assert_kept(&server, key, promise);
            }
        }
        server.conn().expect("DLOCK.GRACE END");
        let new = take(&server, "new", DAY_MS);
        assert!(new.token > long[2].1.token);
        server.restart();
        assert_kept(&server, "new", &new);
        assert_grace_within(&server, 45_000);
    }
}

#[test]
fn a_state_file_that_cannot_be_read_frees_no_lock() {
    assert_damage_is_logged_and_frees_no_lock("state");
}

#[test]
fn a_file_of_long_holds_that_cannot_be_read_frees_no_lock() {
    assert_damage_is_logged_and_frees_no_lock("holds");
}

#[test]
fn the_grace_file_of_0_2_is_honoured_until_its_grace_is_ended() {
    let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    for (content, left) in
        [(format!("{now_ms} 600000 false\n"), 500_000..600_001), ("torn".into(), 30_000..45_001)]
    {
        let mut server = Server::builder().without_module().start();
        fs::write(server.dir().join(format!("dlock-grace-{}", server.port())), content).unwrap();
        add_config(&server, &format!("loadmodule {:?}", dlock_harness::module_path()));
        for _ in 0..2 {
            server.restart();
            assert!(left.contains(&grace(&server).0), "{:?}", grace(&server));
        }
        server.conn().expect("DLOCK.GRACE END");
        server.restart();
        take(&server, "k", 1_000);
    }
}
