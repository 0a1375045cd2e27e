//! Our tables as DataFusion sees them: streams of only the columns and parts that a query uses.

use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use gpucollector_export::tables::{Scan, Table};
use gpucollector_reports::Scope;
use gpucollector_reports::scope::Division;

use crate::{Engine, pushdown};

/// Enough for reading to go on while the query works.
const BATCHES_AHEAD: usize = 2;

pub struct Provider {
    pub scope: Arc<Scope>,
    pub engine: Engine,
    pub table: &'static Table,
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.table.scan(None).schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = self.table.scan(projection.map(Vec::as_slice));
        let (schema, division) = (scan.schema(), scan.division());
        let mut scope = self.scope.clone();
        if division != Division::Undivided {
            let narrowing = pushdown::narrowing(session, &scope, self.table, filters);
            scope = scope.narrowed(narrowing, division).into();
        }
        match self.engine {
            Engine::Local => {
                let reader = Arc::new(Reader { scope, schema: schema.clone(), scan });
                Ok(Arc::new(StreamingTableExec::try_new(
                    schema,
                    vec![reader],
                    None,
                    [],
                    false,
                    limit,
                )?))
            }
            #[cfg(feature = "cluster")]
            Engine::Cluster(_) => {
                use crate::cluster::{ReadExec, Work};
                let work =
                    Work::Rows { table: self.table.name.into(), projection: projection.cloned() };
                ReadExec::plan(work, scope.parcels(division), Some(scope.store.clone()))
            }
        }
    }
}

pub type Give<'a> = &'a mut dyn FnMut(RecordBatch) -> gpucollector_export::Result<()>;

/// The batches that `read` gives, from a thread of its own.
pub fn from_thread(
    schema: SchemaRef,
    read: impl FnOnce(Give) -> Result<()> + Send + 'static,
) -> SendableRecordBatchStream {
    let mut stream = RecordBatchReceiverStream::builder(schema, BATCHES_AHEAD);
    let sender = stream.tx();
    // A query that has all it needs hangs up, and so never sees this error.
    let hung_up = |_| io::Error::from(io::ErrorKind::BrokenPipe).into();
    stream.spawn_blocking(move || {
        read(&mut |batch| sender.blocking_send(Ok(batch)).map_err(hung_up))
    });
    stream.build()
}

struct Reader {
    scope: Arc<Scope>,
    schema: SchemaRef,
    scan: Scan,
}

impl PartitionStream for Reader {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (scope, scan) = (self.scope.clone(), self.scan.clone());
        from_thread(self.schema.clone(), move |give| {
            scan.read(&scope, give).map_err(|error| DataFusionError::External(error.into()))
        })
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.table.name)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.schema.fmt(formatter)
    }
}
