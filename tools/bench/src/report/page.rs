//! Puts fresh figures in the performance page, whose prose stays as it is.

const END: &str = "<!-- end -->";

/// Replaces what stands between `<!-- name -->` and the next `<!-- end -->`. The page chooses what
/// it shows, so one with no such block stays as it is.
pub fn replace_block(page: &str, name: &str, content: &str) -> Result<String, String> {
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
