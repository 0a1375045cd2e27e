//! Commands that can be pasted into a shell, whatever the run and the kernel are called.

use gpuagent_proto::{places, run_id};
use itertools::Itertools;
use regex::Regex;

use crate::{Name, Scope};

/// Of a name's words, only so many are tried before the whole name is used.
const WORDS_TRIED: usize = 24;

/// With the run, window and folder that `scope` has.
pub fn line(scope: &Scope, report: &str, kernel: Option<String>) -> String {
    let mut words = report.split(' ').map(String::from).collect_vec();
    let mut add = |flag: &str, value: String| words.extend([flag.into(), value]);
    if let Some(pattern) = kernel {
        add("--kernel", pattern);
    }
    if scope.window.from_ns > i64::MIN {
        add("--from", format!("@{}", scope.window.from_ns));
    }
    if scope.window.to_ns < i64::MAX {
        add("--to", format!("@{}", scope.window.to_ns));
    }
    if scope.store.location() != places::data_folder() {
        add("--data", scope.store.location().to_string_lossy().into());
    }
    let is_plain = |name: &str| !name.starts_with('-') && !name.contains(char::is_control);
    match &scope.cast.runs[..] {
        // Imports can share a name that they were not given.
        [run] if run.id == run_id(&run.name) && is_plain(&run.name) => {
            add("--run", run.name.clone())
        }
        [run] => add("--run", format!("{:016x}", run.id)),
        _ => words.push("--all".into()),
    }
    let quoted = shlex::Quoter::new().allow_nul(true).join(words.iter().map(String::as_str));
    format!("gpucollector {}", quoted.expect("only a NUL is refused"))
}

/// A short pattern that matches this kernel and none of the others.
pub fn pattern(kernel: &Name, all: &[&Name]) -> String {
    let is_unique = |pattern: &String| {
        Regex::new(pattern).is_ok_and(|pattern| {
            all.iter().all(|&name| name.matches(&pattern) == (name.raw == kernel.raw))
        })
    };
    let short = kernel.short();
    let mut words = short.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let base = words.next().unwrap_or_default();
    let pairs = words.filter(|word| !word.is_empty()).unique().take(WORDS_TRIED);
    let pairs = pairs.map(|word| format!(r"{base}.*\b{word}\b"));
    let mut candidates = [base.into(), format!(r"\b{base}\b")].into_iter().chain(pairs);
    candidates.find(|pattern| !base.is_empty() && is_unique(pattern)).unwrap_or_else(|| {
        let escape = |c: char| match c {
            ' '..='~' => regex::escape(c.encode_utf8(&mut [0; 4])),
            _ => format!(r"\x{{{:x}}}", u32::from(c)),
        };
        format!("^{}$", kernel.raw.chars().map(escape).join(""))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_as_short_as_tells_the_kernel_apart() {
        let names =
            ["void each<4, relu>(int)", "void each<4, add>(int)", "_Z4scanPf", "add", "-a\n("]
                .map(|raw| Name::new(raw.into()));
        let all = names.each_ref();
        assert_eq!(
            all.map(|name| pattern(name, &all)),
            [r"each.*\brelu\b", r"each.*\badd\b", "scan", "^add$", r"^\-a\x{a}\($"]
        );
    }
}
