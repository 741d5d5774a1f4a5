//! The program behind `make bench`. docs/performance.md has the method.

mod callgrind;
mod delay;
mod etcd;
mod load;
mod locks;
mod report;
mod sections;
mod setup;
mod stats;
mod wire;

use clap::{Parser, ValueEnum};
use dlock_harness::project_root;
use report::{Table, Target, page};
use sections::{Plan, Section};
use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

/// Measures DLOCK beside other locks, on servers that it starts. REDIS_SERVER picks the binary.
/// Tables go to standard output as Markdown, and progress to standard error.
#[derive(Parser)]
struct Args {
    /// What to measure; everything by default
    #[arg(ignore_case = true)]
    sections: Vec<Section>,
    /// A smoke test: one round at a small size, whose figures mean little
    #[arg(long)]
    quick: bool,
    /// Where callgrind's profiles go [default: target/bench]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Rewrite the tables of docs/performance.md, which all come from one whole run
    #[arg(long, conflicts_with_all = ["quick", "sections"])]
    docs: bool,
}

fn run(args: Args) -> Result<(), Box<dyn Error>> {
    let out = args.out.unwrap_or_else(|| project_root().join("target/bench"));
    fs::create_dir_all(&out).map_err(|error| format!("{}: {error}", out.display()))?;
    let plan = Plan::new(args.quick, out);
    let mut sections = Section::value_variants().to_vec();
    sections.retain(|section| args.sections.is_empty() || args.sections.contains(section));

    let server = setup::name_of(&setup::quiet().start());
    println!("{server}. Medians of interleaved rounds. docs/performance.md has the method.");
    println!("{}", if args.quick { "This is a quick run: its figures mean little.\n" } else { "" });
    let (mut blocks, mut targets, mut comparisons) = (Vec::new(), Vec::new(), 0);
    for section in sections {
        eprint!("measuring {} ", section.name());
        let start = Instant::now();
        let findings = section.run(&plan);
        eprintln!(" {:.0?}", start.elapsed());
        let markdown = Vec::from_iter(findings.tables.iter().map(Table::markdown)).join("\n");
        println!("{markdown}");
        blocks.push((section.name(), markdown));
        targets.extend(findings.targets);
        if section.has_a_rival() {
            comparisons = targets.len();
        }
    }
    println!("{}", Target::verdicts(&targets).markdown());
    if args.docs {
        let (comparisons, loads) = targets.split_at(comparisons);
        let caption = format!("On {server}, unless a row names another server");
        blocks.push(("comparisons".into(), Target::figures(&caption, comparisons).markdown()));
        blocks.push(("loads".into(), Target::figures(&caption, loads).markdown()));
        page::rewrite(&project_root().join("docs/performance.md"), &blocks)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("dlock-bench: {error}");
            ExitCode::FAILURE
        }
    }
}
