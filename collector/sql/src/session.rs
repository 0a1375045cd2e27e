//! A DataFusion session that knows our tables, and can reach nothing else.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SessionConfig, SessionContext};
use gpucollector_export::tables::TABLES;
use gpucollector_reports::Scope;

use crate::provider::Provider;
use crate::{Engine, Error, Limits, Rows};

pub async fn run(
    scope: Arc<Scope>,
    engine: &Engine,
    text: &str,
    limits: Limits,
) -> Result<Rows, Error> {
    let explain = |error| Error::of(&error, limits);
    let state = state(&scope, engine, limits).map_err(explain)?;
    let plan = state.create_logical_plan(text).await.map_err(explain)?;
    let read_only =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    read_only.verify_plan(&plan).or(Err(Error::NotReadOnly))?;
    execute(&state, engine, &plan, limits.rows).await.map_err(explain)
}

async fn execute(
    state: &SessionState,
    engine: &Engine,
    plan: &LogicalPlan,
    rows: usize,
) -> Result<Rows> {
    let steps = state.create_physical_plan(plan).await?;
    let collect = |stream| Rows::collect(state, plan.schema(), stream, rows);
    match engine {
        #[cfg(feature = "cluster")]
        Engine::Cluster(cluster) if crate::cluster::is_for_executors(&steps)? => {
            cluster.execute(steps, collect).await
        }
        _ => collect(execute_stream(steps, state.task_ctx())?).await,
    }
}

pub fn without_files(builder: RuntimeEnvBuilder) -> Result<Arc<RuntimeEnv>> {
    let runtime = builder.build_arc()?;
    runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
    Ok(runtime)
}

fn state(scope: &Arc<Scope>, engine: &Engine, limits: Limits) -> Result<SessionState> {
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(limits.memory_bytes, 1.0)
        .with_disk_manager_builder(
            DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled),
        );
    let builder = SessionStateBuilder::new_with_default_features();
    let builder = match engine {
        // A table is one stream in time order. One partition keeps that order, and makes the memory
        // that a query needs the same on every machine.
        Engine::Local => builder.with_config(
            SessionConfig::new()
                .with_information_schema(true)
                .with_target_partitions(1)
                .with_sort_spill_reservation_bytes(0),
        ),
        #[cfg(feature = "cluster")]
        Engine::Cluster(_) => crate::cluster::planning_for_ballista(builder),
    };
    let context =
        SessionContext::new_with_state(builder.with_runtime_env(without_files(runtime)?).build());
    for table in &TABLES {
        let provider = Provider { scope: scope.clone(), engine: engine.clone(), table };
        context.register_table(table.name, Arc::new(provider))?;
    }
    Ok(context.state())
}
