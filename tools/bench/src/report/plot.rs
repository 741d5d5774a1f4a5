//! Labelled bars from zero, as SVG.

use crate::stats::number;

const WIDTH: usize = 640;
const LINE: usize = 24;
const MARGIN: usize = 16;
const BAR_START: f64 = 200.0;
const LONGEST_BAR: f64 = 360.0;

enum Row {
    Group(String),
    Bar(&'static str, f64),
}

pub struct Plot {
    pub name: &'static str,
    title: &'static str,
    decimals: usize,
    rows: Vec<Row>,
}

impl Plot {
    pub fn new(name: &'static str, title: &'static str, decimals: usize) -> Self {
        Self { name, title, decimals, rows: Vec::new() }
    }

    pub fn group(&mut self, heading: String) {
        self.rows.push(Row::Group(heading));
    }

    /// A name that starts with DLOCK gets the strong colour.
    pub fn bar(&mut self, name: &'static str, value: f64) {
        self.rows.push(Row::Bar(name, value));
    }

    /// It has a background of its own, so it reads the same on light and dark pages.
    pub fn svg(&self, server: &str) -> String {
        let largest = self.rows.iter().fold(f64::MIN_POSITIVE, |largest, row| match row {
            Row::Bar(_, value) => largest.max(*value),
            Row::Group(_) => largest,
        });
        let (title, height) = (self.title, (self.rows.len() + 3) * LINE);
        let mut svg = format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>{title}, on {server}</title>
<rect width="100%" height="100%" rx="8" fill="#f6f8fa"/>
<text x="{MARGIN}" y="26" font-size="15" font-weight="bold">{title}</text>
<text x="{MARGIN}" y="45" fill="#59636e">{server}</text>
"##
        );
        for (index, row) in self.rows.iter().enumerate() {
            let y = (index + 3) * LINE;
            svg += &match row {
                Row::Group(heading) => {
                    format!(r#"<text x="{MARGIN}" y="{y}" font-weight="bold">{heading}</text>"#)
                }
                Row::Bar(name, value) => self.bar_svg(name, *value, value / largest, y),
            };
            svg.push('\n');
        }
        svg + "</svg>\n"
    }

    fn bar_svg(&self, name: &str, value: f64, share: f64, y: usize) -> String {
        let length = (share * LONGEST_BAR).max(1.0);
        let colour = if name.starts_with("DLOCK") { "#0969da" } else { "#8c959f" };
        let value = number(value, self.decimals);
        let (name_end, top, value_start) = (BAR_START - 8.0, y - 13, BAR_START + length + 6.0);
        format!(
            r#"<text x="{name_end}" y="{y}" text-anchor="end">{name}</text>
<rect x="{BAR_START}" y="{top}" width="{length:.1}" height="17" fill="{colour}"/>
<text x="{value_start:.1}" y="{y}">{value}</text>"#
        )
    }
}
