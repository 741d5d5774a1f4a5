//! Puts fresh figures in the performance page, whose prose stays as it is.

const END: &str = "<!-- end -->";

/// Replaces what stands between `<!-- name -->` and the next `<!-- end -->`.
pub fn replace_block(page: &str, name: &str, content: &str) -> Result<String, String> {
    let start = format!("<!-- {name} -->");
    let missing = || format!("the performance page has no block from `{start}` to `{END}`");
    let (before, rest) = page.split_once(&start).ok_or_else(missing)?;
    let (_, after) =
        rest.split_once(END).filter(|(old, _)| !old.contains("<!--")).ok_or_else(missing)?;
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
    fn a_missing_or_open_block_is_refused() {
        let page = "<!-- x -->\nprose\n<!-- y -->\n<!-- end -->";
        for name in ["x", "z"] {
            assert!(replace_block(page, name, "").unwrap_err().contains(&format!("<!-- {name}")));
        }
    }
}
