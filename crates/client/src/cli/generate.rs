//! `dlock generate`: the man page and the completions, made from the flags.

use super::args::{Action, Generated};
use super::exit::Exit;
use super::output::print;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use std::io::{self, Write};

pub fn generate(what: Generated) -> Result<(), Exit> {
    let (mut command, mut text) = (Action::command(), Vec::new());
    let mut complete = |shell| clap_complete::generate(shell, &mut command, "dlock", &mut text);
    match what {
        Generated::Bash => complete(Shell::Bash),
        Generated::Zsh => complete(Shell::Zsh),
        Generated::Fish => complete(Shell::Fish),
        Generated::Man => manual(command, &mut text).expect("writing to memory"),
    }
    print(text)
}

/// One page, with a section for each subcommand. Left to itself, clap_mangen makes a page for each.
fn manual(command: Command, page: &mut Vec<u8>) -> io::Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let top = Man::new(command.clone()).title("DLOCK");
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    top.render_options_section(page)?;
    for subcommand in command.get_subcommands() {
        let (man, mut parts) = (Man::new(subcommand.clone()), Vec::new());
        man.render_description_section(&mut parts)?;
        man.render_synopsis_section(&mut parts)?;
        man.render_options_section(&mut parts)?;
        man.render_extra_section(&mut parts)?;
        writeln!(page, ".SH \"DLOCK {}\"", subcommand.get_name().to_uppercase())?;
        for line in String::from_utf8_lossy(&parts).lines() {
            writeln!(page, "{}", if line.starts_with(".SH ") { ".PP" } else { line })?;
        }
    }
    top.render_version_section(page)
}
