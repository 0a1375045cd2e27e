//! DuckDB and ClickHouse get our totals from the files, by the queries in `docs/parquet.md`.

use std::fs::File;
use std::process::Command;

use gpuagent_integration::{Binaries, Sandbox, Seaweed, finish};
use gpuagent_sim::conda;
use serde_json::Value;

use crate::upkeep::files;

const PAGE: &str = include_str!("../../../docs/parquet.md");
/// What the page's queries stand for, in their order.
const REPORTS: [&str; 3] = ["kernels", "transfers", "stalls"];
const COMMITS: usize = 9;

/// Enough commits that some are replaced, and another run to leave out. Returns the run's id.
fn record(host: &Sandbox) -> String {
    for number in 0..=COMMITS {
        // The last has too many launch configurations for rollups.
        let grids = 0..if number == COMMITS { 2100 } else { 0 };
        let sparse: String = grids.map(|grid| format!("kernel b grid={}\n", grid + 1)).collect();
        let script = format!(
            "{sparse} module 1 bytes=a\n kernel a duration={number}1us\n kernel b\n copy HtoD bytes={number}7\n \
             copy DtoH\n sample a reason=wait count={number}3\n sample b reason=barrier\n await-samples"
        );
        let run = if number == 0 { "other" } else { "job" };
        finish(host.run(&script).env("GPUAGENT_RUN", run)).success();
    }
    host.rows("runs")[0]["id"].as_str().unwrap().into()
}

fn queries(engine: &str, store: &str, run: &str) -> String {
    let (_, section) = PAGE.split_once(&format!("### {engine}")).unwrap();
    let block = section.split("```").nth(1).unwrap().strip_prefix("sql").unwrap();
    block.replace("STORE", store).replace("RUN", run)
}

fn expect_our_totals(host: &Sandbox, mut engine: Command, script: &str) {
    engine.stdin(File::open(host.write("script.sql", script)).unwrap());
    let output = finish(&mut engine).success().stdout;
    let answers = serde_json::Deserializer::from_str(&output).into_iter::<Vec<Value>>();
    let mut answers: Vec<_> = answers.map(Result::unwrap).collect();
    answers.retain(|rows| rows[0].get("Success").is_none());
    assert_eq!(answers.len(), REPORTS.len(), "{output}");
    // Either may print a wide number as text.
    let plain = |value: &Value| value.to_string().replace('"', "");
    for (report, theirs) in REPORTS.iter().zip(answers) {
        let keys: Vec<_> = theirs[0].as_object().unwrap().keys().collect();
        let [theirs, ours] = [&theirs, &host.rows(report)].map(|rows| {
            let row = |row: &Value| keys.iter().map(|key| plain(&row[key])).collect::<Vec<_>>();
            rows.iter().map(row).collect::<std::collections::BTreeSet<_>>()
        });
        assert_eq!((ours.len(), &theirs), (2, &ours), "{report}");
    }
}

fn ask_duckdb(host: &Sandbox, script: &str) {
    let packages = ["duckdb-cli", "duckdb-extension-httpfs"];
    let Some(program) = conda::program(&packages, "1.5.1", "duckdb") else { return };
    // conda-forge builds the extension itself, so DuckDB's makers have not signed it.
    let (mut duckdb, extensions) = (host.command(&program), program.with_file_name("../duckdb"));
    duckdb.args(["-json", "-bail", "-unsigned"]).env("HOME", host.path(""));
    let offline = format!(
        "SET autoinstall_known_extensions = false; SET extension_directory = '{}/extensions';",
        extensions.display()
    );
    expect_our_totals(host, duckdb, &(offline + script));
}

fn ask_clickhouse(host: &Sandbox, script: &str) {
    let mut python = host.command("python3");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peers/clickhouse_script.py"));
    python.env("PYTHONPATH", gpuagent_sim::python_packages(&["chdb-core==26.9.0"]).unwrap());
    expect_our_totals(host, python, script);
}

#[test]
fn in_a_folder() {
    let host = Sandbox::default();
    let (run, store) = (record(&host), host.data().display().to_string());
    assert!(files(&host, "manifest.json").len() > COMMITS + 1, "none is replaced");
    let manifests = files(&host, "manifest.json").into_iter().flat_map(std::fs::read_to_string);
    assert_eq!(manifests.filter(|text| text.contains(r#""lacks_totals":true"#)).count(), 1);
    ask_duckdb(&host, &queries("DuckDB", &store, &run));
    ask_clickhouse(&host, &queries("ClickHouse", &store, &run).replace("s3(", "file("));
}

#[test]
fn in_a_bucket() {
    let Some(service) = Seaweed::start() else { return };
    let host = service.host(&Binaries::for_tests());
    let run = record(&host);
    assert!(service.keys("manifest.json").len() > COMMITS + 1, "none is replaced");
    let over_http = Seaweed::URL.replace("s3:/", &format!("http://{}", service.address));
    ask_clickhouse(&host, &queries("ClickHouse", &over_http, &run));

    let secret = format!(
        "LOAD httpfs; CREATE SECRET (TYPE s3, KEY_ID '{}', SECRET '{}', ENDPOINT '{}', \
         REGION 'us-east-1', URL_STYLE 'path', USE_SSL false);",
        Seaweed::KEY_ID,
        Seaweed::SECRET,
        service.address
    );
    ask_duckdb(&host, &(secret + &queries("DuckDB", Seaweed::URL, &run)));
}
