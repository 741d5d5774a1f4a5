//! Text in columns.

use std::io::Write;
use std::time::Duration;
use tabwriter::TabWriter;

pub struct Table {
    writer: TabWriter<Vec<u8>>,
    names_servers: bool,
}

impl Table {
    /// `headings` has spaces between them.
    pub fn new(headings: &str, names_servers: bool) -> Self {
        let mut table = Self { writer: TabWriter::new(Vec::new()), names_servers };
        table.row(headings.split(' ').map(String::from), "SERVER");
        table
    }

    /// The cells must be inert. An empty one shows as a dash, so that every row has every column.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>, server: &str) {
        let cells = cells.into_iter().chain(self.names_servers.then(|| server.into()));
        let cells: Vec<_> =
            cells.map(|cell| if cell.is_empty() { "-".into() } else { cell }).collect();
        writeln!(self.writer, "{}", cells.join("\t")).expect("writing to memory");
    }

    pub fn finish(self) -> Vec<u8> {
        self.writer.into_inner().expect("writing to memory")
    }
}

/// Whole seconds, from one second on.
pub fn time(millis: u64) -> String {
    let shown = if millis < 1_000 { millis } else { millis / 1_000 * 1_000 };
    humantime::format_duration(Duration::from_millis(shown)).to_string().replace(' ', "")
}
