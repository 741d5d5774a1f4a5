//! The text of `DLOCK.HELP`, made from what `COMMAND DOCS` shows.

use crate::ffi::{Arg, ArgKind, CommandSpec};

pub fn lines(commands: &[CommandSpec]) -> Vec<String> {
    let mut lines = vec!["Times are in milliseconds. The commands of DLOCK are:".into()];
    for command in commands {
        describe("", command, &mut lines);
    }
    lines
}

fn describe(parent: &str, command: &CommandSpec, lines: &mut Vec<String>) {
    let name = format!("{parent}{} ", command.name.to_string_lossy().to_uppercase());
    if command.subcommands.is_empty() {
        lines.push(format!("{name}{}", syntax(command.args, " ")).trim_end().into());
        lines.push(format!("    {}", command.summary.to_string_lossy()));
    }
    command.subcommands.iter().for_each(|subcommand| describe(&name, subcommand, lines));
}

fn syntax(args: &[Arg], separator: &str) -> String {
    let show = |arg: &Arg| {
        let value = match arg.kind {
            ArgKind::Flag => String::new(),
            ArgKind::Block(args) => syntax(args, " "),
            ArgKind::OneOf(args) => syntax(args, " | "),
            ArgKind::Key | ArgKind::Text | ArgKind::Integer => {
                format!("<{}>", arg.name.to_string_lossy())
            }
        };
        let token = arg.token.unwrap_or_default().to_string_lossy();
        let text = format!("{token} {value}{}", if arg.repeats { "..." } else { "" });
        if arg.optional { format!("[{}]", text.trim()) } else { text.trim().into() }
    };
    args.iter().map(show).collect::<Vec<_>>().join(separator)
}
