//! The man page and the completions.

use crate::clients::support::*;
use std::process::Command;

/// Nothing connects to it.
const URL: &str = "redis://user:hunter2@127.0.0.1:1";

fn generated(what: &str) -> String {
    let text = Process::run(URL, &format!("generate {what}")).exits(0, "");
    assert!(!text.contains("hunter2"));
    text
}

#[test]
fn one_man_page_has_every_subcommand_and_its_flags() {
    let page = generated("man").replace("\\-", "-");
    assert_eq!(page.matches(".TH ").count(), 1);
    for (name, flag) in [
        ("RUN", "--min-hold"),
        ("STATUS", "--waiting"),
        ("WATCH", "--json"),
        ("LOG", "--kind"),
        ("DOCTOR", "--json"),
    ] {
        let section = page.split(".SH ").find(|text| text.starts_with(&format!("\"DLOCK {name}")));
        assert!(section.unwrap().contains(flag), "{name}");
    }
}

#[test]
fn completions_know_the_flags() {
    assert!(generated("zsh").starts_with("#compdef dlock"));
    assert!(generated("fish").contains("-l min-hold"));
    let press_tab = "COMP_WORDS=(dlock run --min); COMP_CWORD=2; _dlock dlock --min run";
    let script = format!("{}\n{press_tab}; echo $COMPREPLY", generated("bash"));
    let offered = Process::start(Command::new("bash").args(["-c", &script])).exits(0, "");
    assert_eq!(offered, "--min-hold\n");
}
