//! Interleaved rounds, and what is said about them.

/// Measures every subject once in each round, so that a slow spell of the machine hits them alike.
/// The order rotates, as the first of a round may find colder caches.
pub fn interleave<S, R>(
    rounds: usize,
    subjects: &[S],
    mut measure: impl FnMut(&S) -> R,
) -> Vec<Vec<R>> {
    let mut results: Vec<Vec<R>> = subjects.iter().map(|_| Vec::new()).collect();
    for round in 0..rounds {
        for turn in 0..subjects.len() {
            let index = (round + turn) % subjects.len();
            results[index].push(measure(&subjects[index]));
        }
        eprint!(".");
    }
    results
}

/// At least one value, in the order of measurement.
pub struct Series(Vec<f64>);

impl Series {
    pub fn of<R>(rounds: &[R], value: impl Fn(&R) -> f64) -> Self {
        assert!(!rounds.is_empty(), "nothing was measured");
        Self(rounds.iter().map(value).collect())
    }

    pub fn single(value: f64) -> Self {
        Self(vec![value])
    }

    /// The ratio within each round.
    pub fn over(&self, base: &Self) -> Self {
        assert_eq!(self.0.len(), base.0.len(), "a ratio needs the same rounds on both sides");
        Self(self.0.iter().zip(&base.0).map(|(value, base)| value / base).collect())
    }

    /// By nearest rank, so the result is always a value that was measured.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100).saturating_sub(1)]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn min(&self) -> f64 {
        self.percentile(0)
    }

    pub fn max(&self) -> f64 {
        self.percentile(100)
    }

    pub fn finite_percent(&self) -> f64 {
        100.0 * self.0.iter().filter(|value| value.is_finite()).count() as f64 / self.0.len() as f64
    }

    /// The median, then the range if it shows at this precision.
    pub fn show(&self, decimals: usize) -> String {
        let [median, min, max] =
            [self.median(), self.min(), self.max()].map(|value| number(value, decimals));
        if min == max { median } else { format!("{median} ({min}–{max})") }
    }
}

/// With commas between the thousands.
pub fn number(value: f64, decimals: usize) -> String {
    let mut text = format!("{value:.decimals$}");
    let sign = usize::from(text.starts_with('-'));
    let mut end = text.find('.').unwrap_or(text.len());
    while end > sign + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(values: &[f64]) -> Series {
        Series::of(values, |value| *value)
    }

    #[test]
    fn the_median_ignores_order_and_an_outlier() {
        assert_eq!(series(&[900.0, 1.0, 3.0, 2.0, 4.0]).median(), 3.0);
        assert_eq!(series(&[7.0]).median(), 7.0);
    }

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let values: Vec<_> = (1..=200).rev().map(f64::from).collect();
        let found = [0, 1, 50, 99, 100].map(|percent| series(&values).percentile(percent));
        assert_eq!(found, [1.0, 2.0, 100.0, 198.0, 200.0]);
    }

    #[test]
    fn what_never_came_counts_as_the_worst() {
        let lateness = series(&[1.0, f64::INFINITY, 2.0, 3.0]);
        assert_eq!(lateness.percentile(99), f64::INFINITY);
        assert_eq!(lateness.finite_percent(), 75.0);
    }

    #[test]
    fn a_ratio_pairs_values_of_the_same_round() {
        // The ratio of the medians would be 3.
        let ratio = series(&[2.0, 30.0, 40.0]).over(&series(&[1.0, 10.0, 20.0]));
        assert_eq!(ratio.show(1), "2.0 (2.0–3.0)");
    }

    #[test]
    fn a_range_too_small_to_see_is_left_out() {
        assert_eq!(series(&[1.001, 1.002, 0.999]).show(2), "1.00");
    }

    #[test]
    fn thousands_are_grouped() {
        let shown = [999.0, 999.96, -123.0, -1234.0, 1234567.0].map(|value| number(value, 1));
        assert_eq!(shown, ["999.0", "1,000.0", "-123.0", "-1,234.0", "1,234,567.0"]);
        assert_eq!(number(1000.0, 0), "1,000");
    }

    #[test]
    fn rounds_rotate_and_results_stay_with_their_subject() {
        let mut order = String::new();
        let results = interleave(3, &['a', 'b', 'c'], |&subject| {
            order.push(subject);
            order.len()
        });
        assert_eq!(order, "abcbcacab");
        assert_eq!(results, [[1, 6, 8], [2, 4, 9], [3, 5, 7]]);
    }
}
