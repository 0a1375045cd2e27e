//! gRPC's standard services, health and reflection, for stock clients such as `grpcurl`.

use std::time::Duration;

use gpuagent_proto::{FILE_DESCRIPTOR_SET, ingest_server, query_server};
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_reflection::server::Builder;

use crate::Metrics;

const HEALTH_INTERVAL: Duration = Duration::from_secs(1);
const VALID: &str = "the schemas were compiled in";

/// The services, and what keeps their health up to date for as long as it is polled.
pub fn services(metrics: Metrics, max_request_bytes: usize) -> (Routes, impl Future<Output = ()>) {
    let (reporter, health) = tonic_health::server::health_reporter();
    let schemas = || {
        Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    // Many clients know only the older version of reflection.
    let (new, old) = (schemas().build_v1().expect(VALID), schemas().build_v1alpha().expect(VALID));
    let routes = Routes::new(health.max_decoding_message_size(max_request_bytes))
        .add_service(new.max_decoding_message_size(max_request_bytes))
        .add_service(old.max_decoding_message_size(max_request_bytes));
    let reporting = async move {
        reporter.set_service_status(query_server::SERVICE_NAME, ServingStatus::Serving).await;
        let mut was_storing = None;
        loop {
            let is_storing = metrics.is_storing();
            if was_storing.replace(is_storing) != Some(is_storing) {
                let status =
                    if is_storing { ServingStatus::Serving } else { ServingStatus::NotServing };
                reporter.set_service_status(ingest_server::SERVICE_NAME, status).await;
            }
            tokio::time::sleep(HEALTH_INTERVAL).await;
        }
    };
    (routes, reporting)
}
