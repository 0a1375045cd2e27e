//! How our step of a plan travels.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::{exec_datafusion_err, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, PhysicalExtensionCodec, PhysicalProtoConverterExtension,
};
use gpucollector_store::Store;
use prost::Message;

use super::read::{Order, ReadExec};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Message)]
struct Wire {
    #[prost(string, tag = "1")]
    release: String,
    /// As JSON.
    #[prost(bytes, tag = "2")]
    work: Vec<u8>,
    #[prost(bytes, tag = "3")]
    common: Vec<u8>,
}

#[derive(Debug)]
struct Codec {
    store: Option<Store>,
}

/// The plans that it decodes read from `store`.
pub fn codec(store: Option<Store>) -> Arc<dyn PhysicalExtensionCodec> {
    let ballista = Arc::new(BallistaPhysicalExtensionCodec::default());
    Arc::new(ComposedPhysicalExtensionCodec::new(vec![Arc::new(Codec { store }), ballista]))
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        step: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let read = step.downcast_ref::<ReadExec>();
        let Order { work, common } =
            &*read.ok_or_else(|| internal_datafusion_err!("not ours"))?.order;
        let work = serde_json::to_vec(work).expect("every key is a text");
        bytes
            .extend(Wire { release: RELEASE.into(), work, common: common.clone() }.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wire = Wire::decode(bytes).ok().filter(|wire| wire.release == RELEASE);
        let order = wire.and_then(|Wire { work, common, .. }| {
            Some(Order { work: serde_json::from_slice(&work).ok()?, common })
        });
        let other_release =
            || exec_datafusion_err!("{}", gpucollector_reports::Error::OtherRelease);
        ReadExec::over(inputs, Arc::new(order.ok_or_else(other_release)?), self.store.clone())
    }
}
