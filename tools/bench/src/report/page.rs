//! Puts fresh figures in the performance page, whose prose stays as it is.

use std::error::Error;
use std::fs;
use std::path::Path;

const END: &str = "<!-- end -->";

/// Each block has a name and its content. An empty one is a rival that could not be installed.
pub fn rewrite(path: &Path, blocks: &[(String, String)]) -> Result<(), Box<dyn Error>> {
    let mut page = fs::read_to_string(path)?;
    for (name, content) in blocks {
        if content.is_empty() {
            return Err(format!("the page stays as it is, because `{name}` was left out").into());
        }
        page = replace_block(&page, name, content)?;
    }
    Ok(fs::write(path, page)?)
}

/// Replaces what stands between `<!-- name -->` and the next `<!-- end -->`. The page chooses what
/// it shows, so one with no such block stays as it is.
fn replace_block(page: &str, name: &str, content: &str) -> Result<String, String> {
    let start = format!("<!-- {name} -->");
    let Some((before, rest)) = page.split_once(&start) else { return Ok(page.into()) };
    let (_, after) = rest
        .split_once(END)
        .filter(|(old, _)| !old.contains("<!--"))
        .ok_or_else(|| format!("the performance page has no `{END}` for `{start}`"))?;
    Ok(format!("{before}{start}\n{content}\n{END}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_block_changes() {
        let page = "a\n<!-- x -->\n1\n<!-- end -->\nb\n<!-- y -->\n2\n<!-- end -->\nc";
        assert_eq!(replace_block(page, "x", "3"), Ok(page.replace('1', "3")));
        assert_eq!(replace_block(page, "y", "3"), Ok(page.replace('2', "3")));
    }

    #[test]
    fn an_open_block_is_refused_and_a_missing_one_left_out() {
        let page = "<!-- x -->\nprose\n<!-- y -->\n<!-- end -->";
        assert!(replace_block(page, "x", "").unwrap_err().contains("<!-- x"));
        assert_eq!(replace_block(page, "z", "3"), Ok(page.into()));
    }
}
