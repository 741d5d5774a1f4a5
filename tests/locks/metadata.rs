//! What `COMMAND` says about the commands, and how ACLs apply to them.

use crate::support::{Checks, start};
use dlock_harness::{Conn, Flavor, Reply, Server};

/// Each command with arguments that are valid for it, and the options that its docs must name.
const COMMANDS: [(&str, &str, &str); 8] = [
    ("dlock.acquire", "k a 600000", ACQUIRE_OPTIONS),
    ("dlock.downgrade", "k a", "TOKEN"),
    ("dlock.reenter", "k a", "LEASE TOKEN DEPTH"),
    ("dlock.renew", "k a 600000", "TOKEN AUTORENEW"),
    ("dlock.release", "k a", "TOKEN DEPTH"),
    ("dlock.check", "k a", "TOKEN"),
    ("dlock.cancel", "k a", ""),
    ("dlock.info", "k", "COUNT"),
];

const ACQUIRE_OPTIONS: &str =
    "SHARED LIMIT WEIGHT WAIT QUEUE KEEP MINHOLD MAXHOLD AUTORENEW HOLDING IDEMPOTENT";

/// Those that start with `numkeys key…`, with the arguments that follow the keys.
const COUNTED: [(&str, &str, &str); 3] = [
    ("dlock.macquire", "a 600000", ACQUIRE_OPTIONS),
    ("dlock.mrenew", "a 600000", "TOKEN AUTORENEW"),
    ("dlock.mrelease", "a", "TOKEN DEPTH"),
];

const READS: [&str; 2] = ["dlock.check", "dlock.info"];

fn has(list: &Reply, word: &str) -> bool {
    list.items().iter().any(|item| *item == word)
}

#[test]
fn the_module_is_called_dlock_and_stays_loaded() {
    let (_server, mut conn) = start();
    let modules = conn.call("MODULE LIST");
    assert!(modules.items().iter().any(|module| *module.field("name") == "dlock"));
    conn.expect("MODULE UNLOAD dlock => -ERR");
}

#[test]
fn command_docs_give_a_summary_complexity_and_every_option() {
    let (_server, mut conn) = start();
    for (name, _, options) in COMMANDS.into_iter().chain(COUNTED) {
        let docs = conn.call(&format!("COMMAND DOCS {name}"));
        let docs = docs.field(name);
        assert!(docs.field("summary").text().len() > 10, "{name}");
        assert!(docs.field("complexity").text().contains("O("), "{name}");
        let arguments = docs.field("arguments");
        let first_key = usize::from(COUNTED.iter().any(|command| command.0 == name));
        assert_eq!(*arguments.items()[first_key].field("type"), "key");
        let shown = format!("{arguments:?}");
        for option in options.split_whitespace() {
            assert!(shown.contains(&format!(r#""token", "{option}""#)), "{name}: {option}");
        }
    }
}

#[test]
fn command_info_gives_arity_flags_and_the_one_key() {
    let (_server, mut conn) = start();
    for (name, args, options) in COMMANDS {
        let info = conn.call(&format!("COMMAND INFO {name}"));
        let [_, arity, flags, first, last, step, _, _, key_specs, ..] = info.items()[0].items()
        else {
            panic!("{info:?}")
        };
        let words = args.split(' ').count() as i64 + 1;
        assert_eq!(*arity, if options.is_empty() { words } else { -words }, "{name}");
        assert_eq!([first.int(), last.int(), step.int()], [1, 1, 1], "{name}");
        let reads = READS.contains(&name);
        assert_eq!(has(flags, "readonly"), reads, "{name}");
        assert_eq!(has(flags, "write"), !reads, "{name}");
        assert_eq!(has(flags, "denyoom"), name == "dlock.acquire", "{name}");
        assert!(has(key_specs.items()[0].field("flags"), if reads { "RO" } else { "RW" }));
        let keys = conn.call(&format!("COMMAND GETKEYS {name} {args}"));
        assert_eq!(keys, Reply::Array(vec![Reply::Bytes(b"k".into())]), "{name}");
    }
    assert_eq!(conn.call("COMMAND GETKEYS dlock.acquire k a 9 QUEUE 9 ch").items().len(), 1);
}

fn user(server: &Server, rules: &str) -> Conn {
    let mut conn = server.conn();
    conn.ok(&format!("ACL SETUSER worker reset on nopass {rules}"));
    conn.ok("AUTH worker any");
    conn
}

#[track_caller]
fn assert_allows(server: &Server, rules: &str, expected: &[&str]) {
    let mut conn = user(server, rules);
    let allowed = COMMANDS
        .iter()
        .filter(|(name, args, _)| conn.call(&format!("{name} {args}")).code() != Some("NOPERM"));
    assert_eq!(allowed.map(|command| command.0).collect::<Vec<_>>(), expected, "{rules}");
}

#[test]
fn acls_apply_by_command_key_and_category() {
    let server = Server::start();
    let all = COMMANDS.map(|command| command.0);
    assert_allows(&server, "~k +@all", &all);
    assert_allows(&server, "~other +@all", &[]);
    assert_allows(&server, "%R~k +@all", &READS);
    assert_allows(&server, "~k +dlock.renew", &["dlock.renew"]);
    if server.flavor() >= Flavor::Redis(7, 2) {
        assert_allows(&server, "~k +@read", &READS);
        assert_allows(&server, "~k +@all -@write", &READS);
        assert_allows(&server, "~k +@read +@write", &all);
    }
    if server.flavor() >= Flavor::Redis(7, 4) {
        assert_allows(&server, "~k +@dlock", &all);
        assert_allows(&server, "~k +@all -@dlock", &[]);
    }
}

#[test]
fn grace_has_two_documented_subcommands_and_no_key() {
    let (_server, mut conn) = start();
    for (name, is_admin) in [("dlock.grace|get", false), ("dlock.grace|end", true)] {
        let docs = conn.call("COMMAND DOCS dlock.grace");
        assert!(docs.field("dlock.grace").field("summary").text().len() > 10);
        let docs = docs.field("dlock.grace").field("subcommands").field(name);
        assert!(docs.field("summary").text().len() > 10, "{name}");
        assert!(docs.field("complexity").text().contains("O("), "{name}");
        let info = conn.call(&format!("COMMAND INFO {name}"));
        let [_, arity, flags, first_key, ..] = info.items()[0].items() else { panic!("{info:?}") };
        assert_eq!((arity.int(), first_key.int(), has(flags, "admin")), (2, 0, is_admin), "{name}");
    }
}

#[test]
fn only_an_admin_may_end_a_grace() {
    let server = Server::start();
    let allowed = |rules: &str| {
        let mut conn = user(&server, rules);
        ["GET", "END"].map(|word| conn.call(&format!("DLOCK.GRACE {word}")).code().is_none())
    };
    assert_eq!(allowed("+@all"), [true, true]);
    assert_eq!(allowed("+dlock.grace|get"), [true, false]);
    assert_eq!(allowed("+dlock.acquire"), [false, false]);
    if server.flavor() >= Flavor::Redis(7, 2) {
        assert_eq!(allowed("+@all -@admin"), [true, false]);
        assert!(allowed("+@admin")[1] && !allowed("+@read +@write")[1]);
    }
    if server.flavor() >= Flavor::Redis(7, 4) {
        assert_eq!(allowed("+@dlock"), [true, false]);
    }
}

#[test]
fn queue_needs_access_to_its_channel() {
    let (server, mut conn) = start();
    user(&server, "~k ~queue +@all &mine:*").expect(
        "DLOCK.ACQUIRE k a 600000 QUEUE 600000 theirs => -NOPERM
         DLOCK.ACQUIRE queue queue 600000 SHARED LIMIT 5 => token
         DLOCK.ACQUIRE k a 600000 => token
         DLOCK.ACQUIRE k b 600000 QUEUE 600000 theirs => -NOPERM
         DLOCK.ACQUIRE k b 600000 SHARED queue 600000 theirs IDEMPOTENT => -NOPERM
         DLOCK.ACQUIRE k b 600000 QUEUE 600000 mine:1 => null
         DLOCK.CANCEL k b => 1",
    );
    conn.expect_lock("k", &["a"], &[]);
}

#[test]
fn counted_commands_name_all_their_keys_and_nothing_else() {
    let (_server, mut conn) = start();
    for (name, args, _) in COUNTED {
        let info = conn.call(&format!("COMMAND INFO {name}"));
        let [_, arity, flags, _, _, _, _, _, key_specs, ..] = info.items()[0].items() else {
            panic!("{info:?}")
        };
        assert_eq!(*arity, -3 - args.split(' ').count() as i64, "{name}");
        assert!(has(flags, "write") && has(flags, "movablekeys"), "{name}");
        assert_eq!(has(flags, "denyoom"), name == "dlock.macquire", "{name}");
        let [spec] = key_specs.items() else { panic!("{key_specs:?}") };
        assert!(has(spec.field("flags"), "RW"));
        assert_eq!(*spec.field("find_keys").field("type"), "keynum");
        conn.expect(&format!(
            "COMMAND GETKEYS {name} 1 x {args} => [x]
             COMMAND GETKEYS {name} 3 x y z {args} => [x,y,z]
             COMMAND GETKEYS {name} 9 x {args} => -ERR
             COMMAND GETKEYS {name} -1 x {args} => -ERR
             COMMAND GETKEYS {name} many x {args} => -ERR
             COMMAND GETKEYS {name} => -ERR"
        ));
    }
}

#[test]
fn a_user_needs_every_key_and_the_channel() {
    let (server, mut conn) = start();
    let mut worker = user(&server, "~x ~y %R~read +@all &mine");
    for (name, args, _) in COUNTED {
        for keys in ["3 z x y", "3 x z y", "3 x y z", "2 x read"] {
            worker.expect(&format!("{name} {keys} {args} => -NOPERM"));
            let script = format!("{name} {keys} {args}");
            assert!(worker.script(&[&script])[0].code().is_some(), "{script}");
        }
    }
    worker.expect("DLOCK.MACQUIRE 2 x y a 600000 QUEUE 600000 theirs => -NOPERM");
    conn.expect("DBSIZE => 0");
    worker.expect(
        "DLOCK.MACQUIRE 2 x y a 600000 QUEUE 600000 mine => token
         DLOCK.MRENEW 2 x y a 700000 => 700000
         DLOCK.MRELEASE 2 x y a => [0,0]",
    );
}

#[test]
fn only_an_admin_sees_other_users_keys() {
    let server = Server::start();
    let commands = ["CONTENDED", "LOG GET", "LOG LEN", "LOG RESET", "DOCTOR", "HELP"];
    let allowed = |rules: &str| {
        let mut conn = user(&server, rules);
        commands.map(|command| conn.call(&format!("DLOCK.{command}")).code().is_none())
    };
    let only_help = commands.map(|command| command == "HELP");
    assert_eq!(allowed("+@all"), [true; 6]);
    assert_eq!(allowed("+dlock.help +dlock.info"), only_help);
    if server.flavor() >= Flavor::Redis(7, 2) {
        assert_eq!(allowed("+@all -@admin"), only_help);
    }
    if server.flavor() >= Flavor::Redis(7, 4) {
        assert_eq!(allowed("~* +@dlock"), only_help);
    }
}

#[test]
fn help_has_each_public_command_with_its_options() {
    let (_server, mut conn) = start();
    let help: Vec<_> = conn.call("dlock.help").items().iter().map(Reply::text).collect();
    for (name, _, options) in COMMANDS.into_iter().chain(COUNTED) {
        let line = help.iter().find(|line| line.starts_with(&format!("{} ", name.to_uppercase())));
        assert!(options.split_whitespace().all(|it| line.unwrap().contains(it)), "{line:?}");
    }
    for line in [
        "DLOCK.MRELEASE <numkeys> <key>... <owner> [TOKEN <token>] [DEPTH <depth>]",
        "DLOCK.LOG GET [<count>]",
        "DLOCK.DOCTOR",
    ] {
        assert!(help.contains(&line.into()), "{line} in {help:#?}");
    }
    assert!(!help.concat().contains("APPLY"));
}
