//! One step on the way from a program's outermost call to a stalled instruction.

use std::fmt;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use crate::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Layer {
    /// Not code, but a label on all that is under it.
    Mark,
    Range,
    Operator,
    Python,
    Native,
    /// Or a whole graph.
    Kernel,
    /// A line of a kernel.
    Source,
    Stall,
}

impl Layer {
    pub fn label(self) -> &'static str {
        match self {
            Self::Mark => "mark",
            Self::Range => "range",
            Self::Operator => "operator",
            Self::Python => "python",
            Self::Native => "native",
            Self::Kernel => "kernel",
            Self::Source => "source",
            Self::Stall => "stall",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Step {
    pub layer: Layer,
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// Reads recorded call stacks. They share most of their frames, so each is demangled once.
#[derive(Default)]
pub struct StackReader<'a>(HashMap<&'a str, Step>);

impl<'a> StackReader<'a> {
    /// The outermost first.
    pub fn steps(&mut self, stack: &'a Name) -> Vec<Step> {
        let read = |text| self.0.entry(text).or_insert_with(|| Step::of_frame(text)).clone();
        stack.raw.lines().map(read).collect()
    }
}

impl Step {
    pub fn named(layer: Layer, name: impl Into<String>) -> Self {
        Self { layer, name: name.into(), file: None, line: None }
    }

    pub(super) fn of_frame(text: &str) -> Self {
        static PYTHON: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(.*?) \((.*?)(?::([0-9]+))?\)$").expect("a valid pattern")
        });
        match PYTHON.captures(text) {
            Some(parts) => Self {
                file: Some(parts[2].into()),
                line: parts.get(3).and_then(|line| line.as_str().parse().ok()),
                ..Self::named(Layer::Python, &parts[1])
            },
            None => Self::named(Layer::Native, Name::new(text.into()).qualified()),
        }
    }

    /// The path within the folder of installed Python packages, if the file is there.
    pub(super) fn package_path(&self) -> Option<&str> {
        let file = self.file.as_deref()?;
        let within = |folder| Some(file.rsplit_once(folder)?.1);
        within("/site-packages/").or_else(|| within("/dist-packages/"))
    }

    /// As `train.py:12 in step`, with the most telling part first.
    pub fn location(&self) -> String {
        let file = self.package_path().or_else(|| self.file.as_deref()?.rsplit('/').next());
        match (file, self.line) {
            (Some(file), Some(line)) => format!("{file}:{line} in {}", self.name),
            _ => self.name.clone(),
        }
    }
}

/// As `step (/home/me/train.py:12)`, or the name alone.
impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.package_path().or(self.file.as_deref()), self.line) {
            (Some(file), Some(line)) => write!(out, "{} ({file}:{line})", self.name),
            (Some(file), None) => write!(out, "{} ({file})", self.name),
            (None, _) => out.write_str(&self.name),
        }
    }
}
