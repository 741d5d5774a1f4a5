//! Text in columns.

use crate::text::inert;
use std::io::Write;
use std::time::Duration;
use tabwriter::TabWriter;

/// Every row is as wide as the widest name. This has room for the clients' own owners.
const NAME_BYTES: usize = 120;
/// Long names often differ only at the end.
const END_BYTES: usize = 37;

pub struct Table {
    writer: TabWriter<Vec<u8>>,
    places: Places,
}

/// Which of the columns that say where a lock is are worth showing.
#[derive(Clone, Copy)]
pub struct Places {
    pub databases: bool,
    pub servers: bool,
}

impl Table {
    /// `headings` has spaces between them.
    pub fn new(headings: &str, places: Places) -> Self {
        let mut table = Self { writer: TabWriter::new(Vec::new()), places };
        table.row(headings.split(' ').map(String::from), "DB", "SERVER");
        table
    }

    /// The cells must be inert. An empty one shows as a dash, so that every row has every column.
    pub fn row(
        &mut self,
        cells: impl IntoIterator<Item = String>,
        database: impl ToString,
        server: &str,
    ) {
        let cells = cells.into_iter().chain(self.places.databases.then(|| database.to_string()));
        let cells = cells.chain(self.places.servers.then(|| server.into()));
        let cells: Vec<_> =
            cells.map(|cell| if cell.is_empty() { "-".into() } else { cell }).collect();
        writeln!(self.writer, "{}", cells.join("\t")).expect("writing to memory");
    }

    pub fn finish(self) -> Vec<u8> {
        self.writer.into_inner().expect("writing to memory")
    }
}

/// A key or an owner as a cell. A long one loses its middle.
pub fn name(bytes: &[u8]) -> String {
    const GAP: &str = "...";
    if bytes.len() <= NAME_BYTES {
        return inert(bytes);
    }
    let starts_character = |&at: &usize| bytes[at] & 0xC0 != 0x80;
    let boundary = |at: usize| (at - 3..=at).rfind(starts_character).unwrap_or(at);
    let start = &bytes[..boundary(NAME_BYTES - GAP.len() - END_BYTES)];
    inert(start) + GAP + &inert(&bytes[boundary(bytes.len() - END_BYTES)..])
}

/// Whole seconds, from one second on.
pub fn time(millis: u64) -> String {
    let shown = if millis < 1_000 { millis } else { millis / 1_000 * 1_000 };
    humantime::format_duration(Duration::from_millis(shown)).to_string().replace(' ', "")
}
