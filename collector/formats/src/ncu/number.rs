//! Numbers as any locale writes them.

use super::unit::Unit;

/// What a cell means if the decimal mark is a point, and if it is a comma.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    by_point: Option<f64>,
    by_comma: Option<f64>,
    has_point: bool,
}

/// What the numbers that can only be read one way say of the file's decimal mark.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    point: bool,
    comma: bool,
}

impl Number {
    /// Absent for words, such as `nan`, `n/a` and `CachePreferNone`.
    pub fn parse(cell: &str) -> Option<Self> {
        // What follows in brackets is about the instances that the number sums up.
        let text = cell.split(['{', '(']).next()?.trim_end_matches([' ', '%']);
        // Most are, and need none of the copies below.
        if let Ok(whole) = text.parse::<u32>() {
            let value = Some(whole.into());
            return Some(Self { by_point: value, by_comma: value, has_point: false });
        }
        let text = text.replace([' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'], "");
        let text = text.replace('−', "-");
        let digits = text.trim_start_matches(['-', '+', '.', ',']);
        (digits.starts_with(|first: char| first.is_ascii_digit()) && !text.starts_with("0x")).then(
            || Self {
                by_point: read(&text, '.', ','),
                by_comma: read(&text, ',', '.'),
                has_point: text.contains('.'),
            },
        )
    }

    pub fn is_malformed(self) -> bool {
        self.by_point.or(self.by_comma).is_none()
    }
}

/// An id or a count, which a spreadsheet may have written as `1,234` or `7.0`.
pub fn whole(cell: &str) -> Option<u64> {
    cell.parse().ok().or_else(|| {
        let number = Number::parse(cell).filter(|_| !cell.contains('%'))?;
        let value = Marks::default().resolve(number, &Unit::parse("inst"))?;
        (value >= 0.0 && value.fract() == 0.0).then_some(value as u64)
    })
}

fn read(text: &str, mark: char, grouping: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<_> = whole.trim_start_matches(['-', '+']).split(grouping).collect();
    if let [first, middle @ .., last] = &groups[..] {
        // India groups in twos, but for the last three.
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && middle.iter().all(|group| (2..=3).contains(&group.len()))
            && last.len() == 3;
        is_grouped.then_some(())?;
    }
    let point = if text.contains(mark) { "." } else { "" };
    let plain = format!("{}{point}{fraction}", whole.replace(grouping, ""));
    plain.parse().ok().filter(|value: &f64| value.is_finite())
}

impl Marks {
    pub fn observe(&mut self, number: Number) {
        self.point |= number.by_point.is_some() && number.by_comma.is_none();
        self.comma |= number.by_comma.is_some() && number.by_point.is_none();
    }

    /// Absent where nothing tells whether `1,234` is a thousand or one.
    pub fn resolve(self, number: Number, unit: &Unit) -> Option<f64> {
        let (Some(by_point), Some(by_comma)) = (number.by_point, number.by_comma) else {
            return number.by_point.or(number.by_comma);
        };
        let (grouped, decimal) =
            if number.has_point { (by_comma, by_point) } else { (by_point, by_comma) };
        match (self.point, self.comma) {
            _ if by_point == by_comma => Some(by_point),
            (true, false) => Some(by_point),
            (false, true) => Some(by_comma),
            _ if unit.name == "%" => Some(decimal),
            _ => unit.is_whole().then_some(grouped),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first cell, in a file that also has the others.
    fn first_of(cells: &[&str], unit: &str) -> Option<f64> {
        let mut marks = Marks::default();
        cells.iter().filter_map(|cell| Number::parse(cell)).for_each(|it| marks.observe(it));
        marks.resolve(Number::parse(cells[0])?, &Unit::parse(unit))
    }

    #[test]
    fn a_number_that_has_one_reading_needs_no_help() {
        for cell in ["1,234,567.5", "1.234.567,5", "1 234 567,5", "12,34,567.5", "1,2345675E+06"] {
            assert_eq!(first_of(&[cell], "us"), Some(1_234_567.5), "{cell}");
        }
        assert_eq!(first_of(&["0,125 {55}"], "us"), Some(0.125));
        for cell in ["nan", "n/a", "no data", "", "-", "inf", "{1}", "0x10", "1.2.3", "1e999"] {
            assert_eq!(first_of(&[cell], "us"), None, "{cell}");
        }
    }

    #[test]
    fn the_rest_of_the_file_or_the_unit_settles_one_that_has_two() {
        assert_eq!(first_of(&["1,234", "61.84"], "us"), Some(1234.0));
        assert_eq!(first_of(&["1,234", "61,84"], "us"), Some(1.234));
        assert_eq!(first_of(&["1,234"], "byte"), Some(1234.0));
        assert_eq!(first_of(&["1,234"], "%"), Some(1.234));
        assert_eq!(first_of(&["1,234"], "us"), None);
        assert_eq!(first_of(&["1,234", "61,84", "61.84"], "us"), None);
    }
}
