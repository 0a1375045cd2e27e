//! Hands plans to a scheduler.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use ballista_core::optimizer::ballista_default_optimizer_rules;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;
use gpucollector_reports::scope::{Crew, Parcels};
use tonic::body::Body;
use tonic::codegen::http::Request;
use tower::ServiceExt;

use super::codec::codec;
use super::fit::fit_for_ballista;
use super::read::bytes_in;
use super::{Endpoint, MAX_MESSAGE_BYTES, ReadExec, Work};
use crate::Error;

const GREETING_PATIENCE: Duration = Duration::from_secs(10);
/// The scheduler redoes the tasks of an executor that dies, but not once the job has ended: then
/// the results that it held are gone, and the job is handed in again.
const ATTEMPTS: usize = 3;

#[derive(Clone)]
pub struct Cluster {
    url: String,
}

fn config() -> SessionConfig {
    SessionConfig::new_with_ballista()
        .with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES as usize)
}

/// Keeps to the plans that Ballista can divide into stages.
pub fn planning_for_ballista(builder: SessionStateBuilder) -> SessionStateBuilder {
    builder.with_config(config()).with_optimizer_rules(ballista_default_optimizer_rules())
}

/// Not if it reads no part, nor for `EXPLAIN ANALYZE`, which measures steps in its own process.
pub fn is_for_executors(plan: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    Ok(!plan.is::<AnalyzeExec>() && plan.exists(|step| Ok(step.is::<ReadExec>()))?)
}

impl Cluster {
    /// Fails unless it has an executor, as a job would wait for one for ever.
    pub fn reach(scheduler: &Endpoint) -> Result<Self, Error> {
        let url = scheduler.url();
        let ask = async {
            let channel =
                tonic::transport::Endpoint::new(url.clone()).ok()?.connect().await.ok()?;
            channel.oneshot(Request::get("/readyz").body(Body::empty()).ok()?).await.ok()
        };
        let answer = crate::runtime()?
            .block_on(async { tokio::time::timeout(GREETING_PATIENCE, ask).await });
        let place = format!("{}:{}", scheduler.bracketed_host(), scheduler.port);
        match answer.ok().flatten().map(|answer| answer.status().as_u16()) {
            Some(200) => Ok(Self { url }),
            Some(503) => Err(Error::NoExecutors(place)),
            _ => Err(Error::NoScheduler(place)),
        }
    }

    /// `take` may be called again, with the whole result afresh.
    pub(crate) async fn execute<T, F: Future<Output = Result<T>>>(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        take: impl Fn(SendableRecordBatchStream) -> F,
    ) -> Result<T> {
        let (plan, config, codec) = (fit_for_ballista(plan)?, config(), codec(None));
        let mut attempts = 1;
        loop {
            let session = format!("{:032x}", fastrand::u128(..));
            let (url, own) = (self.url.clone(), config.ballista_config());
            let job = execute_physical_plan::<PhysicalPlanNode>(
                url,
                &own,
                plan.clone(),
                &*codec,
                session,
                config.clone(),
            );
            match take(job.await?).await {
                Err(error) if attempts < ATTEMPTS && !crate::is_out_of_memory(&error) => {
                    attempts += 1
                }
                taken => return taken,
            }
        }
    }

    async fn replies(&self, errand: Vec<u8>, parcels: Parcels) -> Result<Vec<Vec<u8>>> {
        let plan = ReadExec::plan(Work::Errand(errand), parcels, None)?;
        if !is_for_executors(&plan)? {
            return Ok(Vec::new());
        }
        let batches: Vec<_> = self.execute(plan, TryStreamExt::try_collect).await?;
        Ok(batches.iter().flat_map(bytes_in).map(Vec::from).collect())
    }
}

impl Crew for Cluster {
    fn run(&self, errand: Vec<u8>, parcels: Parcels) -> gpucollector_reports::Result<Vec<Vec<u8>>> {
        let run = || crate::runtime()?.block_on(self.replies(errand, parcels));
        run().map_err(|error| gpucollector_reports::Error::Crew {
            cause: format!("the cluster failed: {}", crate::in_a_line(&error)),
            may_pass: false,
        })
    }
}
