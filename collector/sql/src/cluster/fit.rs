//! Steers plans round what Ballista 55 gets wrong without saying so.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, not_impl_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};

type Step = Arc<dyn ExecutionPlan>;

pub fn fit_for_ballista(plan: Step) -> Result<Step> {
    plan.transform_up(|step| {
        Ok(if step.is::<PlaceholderRowExec>() || step.is::<EmptyExec>() {
            Transformed::yes(in_memory(&step)?)
        } else if step.downcast_ref().is_some_and(looks_back_at_its_left) {
            Transformed::yes(in_one_task(step)?)
        } else if step.children().is_empty() && !step.is::<DataSourceExec>() {
            return not_impl_err!(
                "--cluster cannot mix our tables with recursion, range() or information_schema"
            );
        } else {
            Transformed::no(step)
        })
    })
    .data()
}

/// In a union, the scheduler makes this change for some tasks only. Their metrics then differ from
/// the others', upon which it drops their rows.
fn in_memory(leaf: &Step) -> Result<Step> {
    let (schema, rows) = (leaf.schema(), usize::from(leaf.is::<PlaceholderRowExec>()));
    let columns = schema.fields().iter().map(|field| new_null_array(field.data_type(), rows));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(schema.clone(), columns.collect(), &options)?;
    let partitions = vec![vec![batch]; leaf.output_partitioning().partition_count()];
    Ok(MemorySourceConfig::try_new_exec(&partitions, schema, None)?)
}

/// Whether it ends by giving the left rows that did, or did not, match. Each task would do that
/// for its own share of the right rows.
fn looks_back_at_its_left(join: &NestedLoopJoinExec) -> bool {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    matches!(join.join_type(), Left | LeftSemi | LeftAnti | LeftMark | Full)
}

fn in_one_task(join: Step) -> Result<Step> {
    let (left, right) = (join.children()[0].clone(), join.children()[1].clone());
    // The limit cuts nothing. It needs one partition, so the scheduler's optimiser keeps the merge.
    let right = GlobalLimitExec::new(Arc::new(CoalescePartitionsExec::new(right)), 0, None);
    replace_children_if_necessary(join, vec![left, Arc::new(right)])
}
