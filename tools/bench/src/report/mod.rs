//! What a run says: Markdown tables and verdicts.

pub mod page;

use crate::stats::Series;

/// What one section found.
#[derive(Default)]
pub struct Findings {
    pub tables: Vec<Table>,
    pub targets: Vec<Target>,
}

/// The first column names a row, and the others hold figures.
pub struct Table {
    caption: String,
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<'a>(caption: &str, header: impl IntoIterator<Item = &'a str>) -> Self {
        let header = header.into_iter().map(String::from).collect();
        Self { caption: caption.into(), header, rows: Vec::new() }
    }

    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        let mut row: Vec<_> = [name.into()].into_iter().chain(cells).collect();
        row.resize(self.header.len(), String::new());
        self.rows.push(row);
    }

    /// Padded, so that it reads in a terminal too.
    pub fn markdown(&self) -> String {
        let width = |column: usize| {
            let cells = self.rows.iter().chain([&self.header]).map(|row| &row[column]);
            cells.map(|cell| cell.chars().count()).fold(3, usize::max)
        };
        let widths: Vec<_> = (0..self.header.len()).map(width).collect();
        let mut rule: Vec<_> = widths.iter().map(|width| "-".repeat(width - 1) + ":").collect();
        rule[0] = "-".repeat(widths[0]);

        let mut text = format!("{}:\n\n", self.caption);
        for row in [&self.header, &rule].into_iter().chain(&self.rows) {
            text += &format!("| {:1$} |", row[0], widths[0]);
            for (cell, width) in row.iter().zip(&widths).skip(1) {
                text += &format!(" {cell:>width$} |");
            }
            text.push('\n');
        }
        text
    }
}

/// Judged by the median of the rounds, before any rounding.
pub struct Target {
    measure: String,
    limit: String,
    measured: String,
    holds: bool,
}

fn rounded(limit: f64) -> f64 {
    (limit * 1e3).round() / 1e3
}

impl Target {
    pub fn at_most(measure: &str, limit: f64, rounds: &Series, decimals: usize) -> Self {
        Self {
            measure: measure.into(),
            limit: format!("at most {}", rounded(limit)),
            measured: rounds.show(decimals),
            holds: rounds.median() <= limit,
        }
    }

    pub fn at_least(measure: &str, limit: f64, rounds: &Series, decimals: usize) -> Self {
        Self {
            limit: format!("at least {}", rounded(limit)),
            holds: rounds.median() >= limit,
            ..Self::at_most(measure, limit, rounds, decimals)
        }
    }

    pub fn verdicts(targets: &[Self]) -> Table {
        let mut table = Table::new("Targets", ["measure", "target", "measured", "holds"]);
        for Self { measure, limit, measured, holds } in targets {
            let verdict = if *holds { "yes" } else { "**no**" };
            table.row(measure, [limit, measured, verdict].map(String::from));
        }
        table
    }

    /// The figures alone, for the manual.
    pub fn figures(caption: &str, targets: &[Self]) -> Table {
        let mut table = Table::new(caption, ["measure", "result"]);
        targets.iter().for_each(|it| table.row(&it.measure, [it.measured.clone()]));
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_goes_by_the_unrounded_median() {
        let rounds = Series::of(&[1.0, 1.151, 9.0], |value| *value);
        let targets = vec![
            Target::at_most("a", 1.15, &rounds, 0),
            Target::at_most("b", 1.151, &rounds, 0),
            Target::at_least("c", 1.1, &rounds, 0),
            Target::at_least("d", 2.0, &rounds, 0),
        ];
        let expected = "Targets:

| measure |        target | measured |  holds |
| ------- | ------------: | -------: | -----: |
| a       |  at most 1.15 |  1 (1–9) | **no** |
| b       | at most 1.151 |  1 (1–9) |    yes |
| c       |  at least 1.1 |  1 (1–9) |    yes |
| d       |    at least 2 |  1 (1–9) | **no** |
";
        assert_eq!(Target::verdicts(&targets).markdown(), expected);
    }
}
