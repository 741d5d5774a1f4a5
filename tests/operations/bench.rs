//! The benchmark from end to end. No figure is judged here, as machines are noisy.

use dlock_harness::built_program;
use std::process::{Command, Output};

fn bench(args: &str) -> Output {
    let mut command = Command::new(built_program("dlock-bench"));
    command.args(["--out", env!("CARGO_TARGET_TMPDIR")]).args(args.split(' '));
    command.output().expect("running the benchmark")
}

#[test]
fn a_quick_run_judges_the_targets_of_its_sections() {
    // Every section but those that need valgrind, another server or a shipped client.
    let output = bench(
        "--quick session long Hot lateness stall growth keys crowds sessions \
         renewal tangle churn background",
    );
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8_lossy(&output.stdout);
    let verdicts = text.lines().filter(|row| row.ends_with("yes |") || row.ends_with("**no** |"));
    assert_eq!(verdicts.count(), 20, "{text}");
    assert!(!text.contains("NaN") && !text.contains("Instructions"), "{text}");
}

#[test]
fn bad_arguments_are_refused_before_anything_runs() {
    for (args, hint) in [("memroy", "memory"), ("--quick --docs", "cannot be used with")] {
        let output = bench(args);
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(String::from_utf8_lossy(&output.stderr).contains(hint), "{args}");
    }
}
