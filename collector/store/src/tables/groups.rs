//! Cuts a table of spans into groups by time, and keeps each process's together within a group.
//!
//! A program repeats itself, which compresses well only while others do not interrupt it.

use gpuagent_proto::Span;

/// For each process, its spans in order.
pub type ByProcess = Vec<Vec<Span>>;
/// None of these is empty. All their spans start before any in the next group.
pub type Group<'a> = Vec<&'a [Span]>;

fn started_by(spans: &[Span], time_ns: i64) -> usize {
    spans.partition_point(|span| span.start_ns <= time_ns)
}

/// Each but the last has `rows` spans, and any that start at the same time as the last of those.
pub fn groups(mut rest: Vec<&[Span]>, rows: usize) -> impl Iterator<Item = Group<'_>> {
    std::iter::from_fn(move || {
        rest.retain(|spans| !spans.is_empty());
        let mut early = rest.iter().map(|spans| spans[0].start_ns).min()?;
        let mut late = rest.iter().map(|spans| spans[spans.len() - 1].start_ns).max()?;
        while early < late {
            let middle = early.midpoint(late).min(late - 1);
            match rest.iter().map(|spans| started_by(spans, middle)).sum::<usize>() < rows {
                true => early = middle + 1,
                false => late = middle,
            }
        }
        let taken = rest.iter_mut().filter_map(|it| it.split_off(..started_by(it, late)));
        Some(taken.filter(|spans| !spans.is_empty()).collect())
    })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn groups_divide_time_and_lose_nothing(starts in vec(vec(-30..30i64, 0..20), 0..5), rows in 1..20usize) {
            let of_process = |(shape, starts): (u32, Vec<i64>)| {
                let span = |start_ns| Span { shape, start_ns, ..Span::default() };
                starts.into_iter().sorted().map(span).collect()
            };
            let all: ByProcess = (0..).zip(starts).map(of_process).collect();
            let groups = groups(all.iter().map(Vec::as_slice).collect(), rows);
            let groups = groups.map(|group| group.concat()).collect_vec();
            for (group, next) in groups.iter().tuple_windows() {
                let last_ns = group.iter().map(|span| span.start_ns).max().unwrap();
                prop_assert!(next.iter().all(|span| span.start_ns > last_ns));
                let before_last = group.iter().filter(|span| span.start_ns < last_ns).count();
                prop_assert!(before_last < rows && rows <= group.len());
            }
            let regrouped = groups.concat().into_iter().sorted_by_key(|span| span.shape);
            prop_assert_eq!(regrouped.collect_vec(), all.concat());
        }
    }
}
