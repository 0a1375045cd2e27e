//! Reading in shares, as a cluster does, gives what reading at once does. `scripts/fleet-check`
//! has Ballista do it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpuagent_integration::{Sandbox, finish};
use gpucollector_export::tables::TABLES;
use gpucollector_render::Request;
use gpucollector_reports::scope::{Crew, Parcels, perform};
use gpucollector_reports::{Filter, Scope};
use gpucollector_store::Store;
use serde_json::{Value, json};

use crate::assert_contains;

const SAMPLED: &str = "
    module 1 bytes=cubin
    kernel _Z5saxpyifPfS_ start=+1ms duration=80001
    kernel other start=+2ms duration=5
    sample _Z5saxpyifPfS_ offset=0x90 reason=long_scoreboard count=70 not_issued=55
    sample other reason=wait count=2
    await-samples
";

struct Here {
    store: Store,
    shares_read: AtomicUsize,
}

impl Crew for Here {
    fn run(&self, errand: Vec<u8>, parcels: Parcels) -> gpucollector_reports::Result<Vec<Vec<u8>>> {
        self.shares_read.fetch_add(parcels.shares.len(), Ordering::Relaxed);
        let shares = parcels.shares.iter().rev();
        Ok(shares.map(|share| perform(&self.store, &errand, &parcels.common, share)).collect())
    }
}

fn crew(sandbox: &Sandbox) -> Arc<Here> {
    Arc::new(Here { store: Store::open(&sandbox.data()).unwrap(), shares_read: 0.into() })
}

fn filter(mut fields: Value) -> Filter {
    fields["label"] = json!([]);
    serde_json::from_value(json!({"selector": fields, "all": true, "from": fields["from"]}))
        .unwrap()
}

fn report(
    sandbox: &Sandbox,
    report: &Value,
    filter: &Filter,
    crew: Option<Arc<dyn Crew>>,
) -> Result<String, String> {
    let request = json!({"report": report, "filter": filter, "format": "Json", "width": 80});
    let (request, mut out) = (serde_json::from_value::<Request>(request).unwrap(), Vec::new());
    assert!(request.report.suits_a_crew());
    let written = request.write_with(&Store::open(&sandbox.data()).unwrap(), crew, &mut out);
    written.map(|_| String::from_utf8(out).unwrap()).map_err(|error| error.to_string())
}

#[test]
fn reports_and_tables_are_the_same_from_shares() {
    let Some(recordings) = gpuagent_sim::recordings() else { return };
    let sandbox = Sandbox::default();
    sandbox.import(
        [0, 1].map(|rank| recordings.join(format!("kineto/hta_multirank_rank{rank}.json.gz"))),
    );
    sandbox.record(SAMPLED);
    // This one stays in the log.
    let server = sandbox.serve();
    finish(&mut sandbox.app(SAMPLED)).success();
    sandbox.wait_for_total("stalls --all", "samples", 2 * 72);
    drop(server);

    let crew = crew(&sandbox);
    for filter in
        [json!({}), json!({"kernel": "gemm|saxpy", "from": {"IntoRun": 300_000_000}})].map(filter)
    {
        for kind in [
            json!("Summary"),
            json!("Overlap"),
            json!({"Kernels": {"by": "Config", "detail": false}}),
            json!({"Stalls": {"by": "Pc"}}),
            json!({"Stalls": {"by": "Kernel", "reason": "long_scoreboard"}}),
        ] {
            let whole = report(&sandbox, &kind, &filter, None).unwrap();
            assert!(whole.len() > 400, "{whole}");
            assert_eq!(report(&sandbox, &kind, &filter, Some(crew.clone())), Ok(whole));
            assert!(crew.shares_read.swap(0, Ordering::Relaxed) > 1, "{kind}");
        }
    }

    let scope =
        Scope::new(&crew.store, &filter(json!({"from": {"IntoRun": 900_000_000}}))).unwrap();
    let scans = TABLES.iter().flat_map(|table| [table.scan(None), table.scan(Some(&[0, 1, 2, 3]))]);
    let mut all_rows = 0;
    for scan in scans {
        let rows_of = |scope: &Scope| {
            let mut rows = Vec::new();
            let mut take = |batch: arrow_array::RecordBatch| {
                rows.extend(
                    (0..batch.num_rows()).map(|row| format!("{:?}", batch.slice(row, 1).columns())),
                );
                Ok(())
            };
            scan.read(scope, &mut take).map(|()| rows).unwrap()
        };
        let Parcels { common, shares } = scope.parcels(scan.division());
        let shares =
            shares.iter().map(|share| Scope::of_share(&crew.store, &common, share).unwrap().0);
        let mut rows = [rows_of(&scope), shares.flat_map(|share| rows_of(&share)).collect()];
        rows.iter_mut().for_each(|rows| rows.sort());
        assert!(rows[0] == rows[1], "{}", scan.schema());
        all_rows += rows[0].len();
    }
    assert!(all_rows > 1000, "{all_rows}");
}

#[test]
fn a_crew_with_another_store_says_which() {
    let (sandbox, other) = (Sandbox::default(), Sandbox::default());
    sandbox.record(SAMPLED);
    let error = report(&sandbox, &json!("Summary"), &filter(json!({})), Some(crew(&other)));
    assert_contains!(
        error.unwrap_err(),
        &format!("an executor that reads {}", other.data().display())
    );
}
