//! The step of a plan that reads shares of a scope.
//!
//! The shares are its input: rows in memory, one to a partition. Ballista knows how to deal those
//! out among tasks, which it would not for a leaf of our own.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_datafusion_err, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::TryStreamExt;
use gpucollector_export::tables::{Scan, Table};
use gpucollector_reports::Scope;
use gpucollector_reports::scope::{Parcels, on_executor, perform};
use gpucollector_store::Store;
use serde::{Deserialize, Serialize};

use crate::provider::{Give, from_thread};

#[derive(Serialize, Deserialize)]
pub enum Work {
    /// Gives these columns of a table.
    Rows { table: String, projection: Option<Vec<usize>> },
    /// Gives a row for each share, with the reply to a report's errand.
    Errand(Vec<u8>),
}

pub struct Order {
    pub work: Work,
    /// As in [`Parcels`].
    pub common: Vec<u8>,
}

pub struct ReadExec {
    pub(super) order: Arc<Order>,
    /// The scheduler has none.
    store: Option<Store>,
    shares: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

fn bytes_schema() -> SchemaRef {
    Schema::new(vec![Field::new("bytes", DataType::Binary, false)]).into()
}

fn row_of(bytes: &[u8]) -> Result<RecordBatch> {
    let column: ArrayRef = Arc::new(BinaryArray::from_vec(vec![bytes]));
    Ok(RecordBatch::try_new(bytes_schema(), vec![column])?)
}

pub(super) fn bytes_in(batch: &RecordBatch) -> impl Iterator<Item = &[u8]> {
    batch.column(0).as_binary::<i32>().iter().flatten()
}

fn scan(table: &str, projection: Option<&[usize]>) -> Result<Scan> {
    let table = Table::named(table).ok_or_else(|| exec_datafusion_err!("no table {table}"))?;
    Ok(table.scan(projection))
}

impl Work {
    fn schema(&self) -> Result<SchemaRef> {
        match self {
            Self::Rows { table, projection } => Ok(scan(table, projection.as_deref())?.schema()),
            Self::Errand(_) => Ok(bytes_schema()),
        }
    }
}

impl Order {
    fn carry_out(&self, store: &Store, share: &[u8], give: Give) -> Result<()> {
        let done = match &self.work {
            Work::Errand(errand) => give(row_of(&perform(store, errand, &self.common, share))?),
            Work::Rows { table, projection } => {
                let scan = scan(table, projection.as_deref())?;
                let scope = Scope::of_share(store, &self.common, share).map_err(Into::into);
                scope.and_then(|(scope, _)| scan.read(&scope, give))
            }
        };
        done.map_err(|error| exec_datafusion_err!("{}", on_executor(store, &error)))
    }
}

impl ReadExec {
    pub fn plan(
        work: Work,
        parcels: Parcels,
        store: Option<Store>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if parcels.shares.is_empty() {
            return Ok(Arc::new(EmptyExec::new(work.schema()?)));
        }
        let rows = parcels.shares.iter().map(|share| Ok(vec![row_of(share)?]));
        let shares = MemorySourceConfig::try_new_exec(
            &rows.collect::<Result<Vec<_>>>()?,
            bytes_schema(),
            None,
        )?;
        Self::over(&[shares], Arc::new(Order { work, common: parcels.common }), store)
    }

    pub(super) fn over(
        inputs: &[Arc<dyn ExecutionPlan>],
        order: Arc<Order>,
        store: Option<Store>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let shares = inputs.first().filter(|input| input.schema() == bytes_schema());
        let shares = shares.ok_or_else(|| internal_datafusion_err!("no shares to read"))?.clone();
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(order.work.schema()?),
            Partitioning::UnknownPartitioning(shares.output_partitioning().partition_count()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Ok(Arc::new(Self { order, store, shares, properties }))
    }
}

impl ExecutionPlan for ReadExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.shares]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Self::over(&children, self.order.clone(), self.store.clone())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let store = self.store.clone().ok_or_else(|| internal_datafusion_err!("no store"))?;
        let (order, schema) = (self.order.clone(), self.schema());
        let batches = self.shares.execute(partition, context)?.map_ok(move |shares| {
            let (order, store) = (order.clone(), store.clone());
            from_thread(schema.clone(), move |give| {
                bytes_in(&shares).try_for_each(|share| order.carry_out(&store, share, give))
            })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten())))
    }
}

impl DisplayAs for ReadExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

impl fmt::Debug for ReadExec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let what = match &self.order.work {
            Work::Rows { table, .. } => table,
            Work::Errand(_) => "for a report",
        };
        let shares = self.properties.partitioning.partition_count();
        write!(formatter, "ReadExec: {what}, shares={shares}")
    }
}
