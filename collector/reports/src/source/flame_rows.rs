//! A flame graph as rows.

use super::Flame;
use crate::{Answer, Table};

row! {
    struct PathRow {
        /// Rows of `steps`, the outermost first.
        steps: Vec<u32>,
        gpu_ns: u64,
    }
}

row! {
    struct StepRow {
        layer: &'static str,
        name: String,
        file: Option<String>,
        line: Option<u32>,
    }
}

impl Flame {
    pub fn into_answer(self) -> Answer<'static> {
        let paths = self.paths.into_iter().map(|(steps, gpu_ns)| PathRow { steps, gpu_ns });
        let steps = self.steps.into_iter().map(|step| StepRow {
            layer: step.layer.label(),
            name: step.name,
            file: step.file,
            line: step.line,
        });
        Answer::new(Table::new(paths)).with("steps", Table::new(steps)).noting(self.notes)
    }
}
