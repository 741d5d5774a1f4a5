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
use dlock_harness::{Flavor, project_root};
use report::{Plot, Target, page};
use sections::{Plan, Section};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;
use std::{fs, io};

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
    /// Where the plots and callgrind's profile go [default: target/bench]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Rewrite the tables and plots that docs/performance.md has for this server
    #[arg(long, conflicts_with = "quick")]
    docs: bool,
}

/// Sends results to where they are wanted.
struct Output {
    /// Such as `Redis 7.0.15`.
    server: String,
    /// Such as `redis-7`.
    label: String,
    page: Option<PathBuf>,
}

impl Output {
    fn new(page: Option<PathBuf>) -> Self {
        let server = setup::plain().start();
        let (product, major) = match server.flavor() {
            Flavor::Redis(major, _) => ("Redis", major),
            Flavor::Valkey(major, _) => ("Valkey", major),
        };
        let name = product.to_lowercase();
        let version = server.conn().info("server", &format!("{name}_version")).unwrap_or_default();
        Self { server: format!("{product} {version}"), label: format!("{name}-{major}"), page }
    }

    fn publish(&self, block: &str, markdown: &str) -> Result<(), Box<dyn Error>> {
        println!("{markdown}");
        if let Some(path) = &self.page {
            let (old, name) = (fs::read_to_string(path)?, format!("{} {block}", self.label));
            write(path, &page::replace_block(&old, &name, markdown)?)?;
        }
        Ok(())
    }

    fn draw(&self, plot: &Plot, out: &Path) -> Result<(), Box<dyn Error>> {
        let (name, svg) = (format!("{}-{}.svg", plot.name, self.label), plot.svg(&self.server));
        write(&out.join(&name), &svg)?;
        if let Some(page) = &self.page
            && fs::read_to_string(page)?.contains(&format!("(plots/{name})"))
        {
            write(&page.with_file_name("plots").join(name), &svg)?;
        }
        Ok(())
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

fn write(path: &Path, content: &str) -> Result<(), String> {
    fs::write(path, content).map_err(at(path))
}

fn run(args: Args) -> Result<(), Box<dyn Error>> {
    let out = args.out.unwrap_or_else(|| project_root().join("target/bench"));
    fs::create_dir_all(&out).map_err(at(&out))?;
    let mut output = Output::new(args.docs.then(|| project_root().join("docs/performance.md")));
    let plan = Plan::new(args.quick, out.join(format!("callgrind-{}.out", output.label)));
    let mut sections = Section::value_variants().to_vec();
    sections.retain(|section| args.sections.is_empty() || args.sections.contains(section));

    println!(
        "Medians of interleaved rounds, with their range. docs/performance.md has the method."
    );
    println!("{}", if args.quick { "This is a quick run: its figures mean little.\n" } else { "" });
    let (mut comparisons, mut others) = (Vec::new(), Vec::new());
    for section in &sections {
        eprint!("measuring {} ", section.name());
        let start = Instant::now();
        let findings = section.run(&plan);
        eprintln!(" {:.0?}", start.elapsed());
        let tables: Vec<_> = findings.tables.iter().map(|it| it.markdown(&output.server)).collect();
        // A rival that could not be installed has no tables, and keeps its old ones.
        if !tables.is_empty() {
            output.publish(&section.name(), &tables.join("\n"))?;
        }
        findings.plots.iter().try_for_each(|plot| output.draw(plot, &out))?;
        if section.is_deployed() { &mut comparisons } else { &mut others }.extend(findings.targets);
    }
    if sections != Section::value_variants() {
        // The page's tables of targets must come from one whole run.
        output.page = None;
    }
    for (block, caption, targets) in [
        ("other targets", "Targets for the module alone", others),
        ("targets", "Targets for DLOCK as it is deployed", comparisons),
    ] {
        if !targets.is_empty() {
            output.publish(block, &Target::table(caption, targets).markdown(&output.server))?;
        }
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
