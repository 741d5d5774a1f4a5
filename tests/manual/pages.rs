//! Reads the pages, and splits each into prose and code blocks.

use dlock_harness::{Server, project_root};
use std::{fmt, fs};

pub struct Page {
    /// From the root of the repository.
    pub path: String,
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub page: String,
    line: usize,
    pub language: String,
    pub text: String,
}

pub fn all() -> Vec<Page> {
    let in_folder = |folder| {
        let entries = fs::read_dir(project_root().join(folder)).unwrap();
        entries.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
    };
    let docs = ["docs", "docs/contributing"].into_iter().flat_map(in_folder);
    let docs = docs.filter(|path| path.ends_with(".md"));
    let mut paths: Vec<_> = docs.chain(["README.md".into(), "CHANGELOG.md".into()]).collect();
    paths.sort();
    paths.iter().map(|path| Page::read(path)).collect()
}

impl Page {
    pub fn read(path: &str) -> Self {
        Self::parse(path, &fs::read_to_string(project_root().join(path)).expect(path))
    }

    pub fn parse(path: &str, text: &str) -> Self {
        let mut page = Self { path: path.into(), prose: String::new(), blocks: Vec::new() };
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            let content = line.trim_start();
            let Some(fence) = ["```", "~~~"].into_iter().find(|it| content.starts_with(it)) else {
                let starts_paragraph = page.prose.ends_with("\n\n");
                assert!(
                    !(starts_paragraph && (line.starts_with("    ") || line.starts_with('\t'))),
                    "{path}:{number}: put this indented code between fences"
                );
                page.prose.extend([line, "\n"]);
                continue;
            };
            let indent = &line[..line.len() - content.len()];
            let mut text = String::new();
            loop {
                match lines.next().unwrap_or_else(|| panic!("{path}:{number} is not closed")).0 {
                    line if line.trim() == fence => break,
                    line => text.extend([line.strip_prefix(indent).unwrap_or(line), "\n"]),
                }
            }
            let language = content[fence.len()..].into();
            page.blocks.push(Block { page: path.into(), line: number, language, text });
        }
        page
    }
}

impl Block {
    /// Its lines, with continued lines joined, and without empty lines and `#` comments.
    pub fn commands(&self) -> Vec<String> {
        let text = self.text.replace("\\\n", "");
        let lines = text.lines().map(str::trim);
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Into::into).collect()
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.page, self.line)
    }
}

/// Replaces the manual's address with the server's, and refuses code that has any other.
#[track_caller]
pub fn aimed_at(server: &Server, code: &str) -> String {
    const EXAMPLE: &str = "127.0.0.1:6379";
    let rest = code.replace(&format!("redis://{EXAMPLE}"), "").replace(EXAMPLE, "");
    assert!(
        !["6379", "localhost", "://"].iter().any(|address| rest.contains(address)),
        "a snippet that runs may name no address but {EXAMPLE}:\n{code}"
    );
    code.replace(EXAMPLE, &format!("127.0.0.1:{}", server.port()))
}

#[test]
fn a_block_in_a_list_is_found() {
    let page = Page::parse("page", "1. Run:\n\n   ```sh\n   a \\\n   b\n   # c\n   ```\nEnd\n");
    assert_eq!(page.prose, "1. Run:\n\nEnd\n");
    assert_eq!(page.blocks[0].to_string(), "page:3");
    assert_eq!(page.blocks[0].commands(), ["a b"]);
}

#[test]
#[should_panic = "between fences"]
fn an_indented_block_is_refused() {
    Page::parse("page", "Run:\n\n    dlock status\n");
}
