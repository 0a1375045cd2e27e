//! Compiles the schema with `protox`, so that no `protoc` is needed.

use std::path::Path;
use std::{env, fs};

use protox::prost::Message;

const SERDE: &str = "#[derive(serde::Serialize, serde::Deserialize)]";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=gpuagent");
    let files = ["gpuagent/v1/batch.proto", "gpuagent/v1/service.proto"];
    let schema = protox::compile(files, ["."])?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("schema.bin"), schema.encode_to_vec())?;
    let mut builder =
        tonic_prost_build::configure().build_transport(false).bytes(".").btree_map(".");
    // Manifests and the command line's requests hold these as JSON.
    for message in ["Process", "Device", "Sampling", "Command"] {
        builder = builder.message_attribute(message, format!("{SERDE} #[serde(default)]"));
    }
    // The parts that are sent to a cluster's executors hold these.
    for message in ["Shape", "Launch", "Transfer", "Collective"] {
        builder = builder.message_attribute(message, SERDE);
    }
    builder
        .enum_attribute("Cause", format!("{SERDE} #[serde(rename_all = \"snake_case\")]"))
        .compile_fds(schema)?;
    Ok(())
}
