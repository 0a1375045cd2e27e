//! `sql`: it agrees with the reports, changes nothing, and keeps to its limits.

use gpuagent_integration::{Finished, Sandbox, finish, wait_until};
use gpuagent_proto::{Batch, Process, Reading};
use gpucollector_store::Store;
use serde_json::{Value, json};

use crate::{assert_contains, assert_has};

const MANUAL: &str = include_str!("../../../docs/sql.md");
const TABLES: &str = include_str!("../../../docs/tables.md");

const SAMPLED: &str = "
    module 1 bytes=cubin
    kernel _Z5saxpyifPfS_ start=+1ms duration=80001 grid=4,3,2 registers=40
    kernel other start=+2ms duration=5
    copy HtoD start=+3ms duration=60us bytes=5000000000 from=pageable to=device
    sample _Z5saxpyifPfS_ offset=0x90 reason=long_scoreboard count=70 not_issued=55
    sample other reason=wait count=2
    await-samples
";

fn sql(sandbox: &Sandbox, options: &str, query: &str) -> Finished {
    finish(sandbox.collector("sql").args(options.split_whitespace()).arg(query))
}

#[track_caller]
fn answer(sandbox: &Sandbox, options: &str, query: &str) -> Value {
    serde_json::from_str(&sql(sandbox, &format!("--format json {options}"), query).success().stdout)
        .unwrap()
}

#[track_caller]
fn rows(sandbox: &Sandbox, options: &str, query: &str) -> Vec<Value> {
    serde_json::from_value(answer(sandbox, options, query)["rows"].take()).unwrap()
}

#[test]
fn totals_equal_the_reports_on_real_recordings() {
    let Some(recordings) = gpuagent_sim::recordings() else { return };
    let query = "SELECT
        (SELECT count(*) FROM kernels) AS kernel_count,
        (SELECT sum(duration_ns) FROM kernels) AS kernel_ns,
        (SELECT count(*) FROM gpu_work WHERE kind = 'memset') AS memset_count,
        (SELECT coalesce(sum(bytes), 0) FROM copies) AS copy_bytes,
        (SELECT count(*) FROM api_calls) AS calls";
    for file in ["kineto/hta_multirank_rank0.json.gz", "nsys/v2025.3_t4_cupy_nvtx.sqlite.gz"] {
        let sandbox = Sandbox::default();
        sandbox.import([recordings.join(file)]);
        let timeline = sandbox.rows("timeline");
        let inside_work = timeline[timeline.len() / 2]["start_ns"].as_i64().unwrap() + 1;
        for filters in [String::new(), format!("--from @{inside_work}")] {
            let totals = &rows(&sandbox, &filters, query)[0];
            for key in ["kernel_count", "kernel_ns", "memset_count", "copy_bytes"] {
                let expected = sandbox.total(&format!("summary {filters}"), key);
                assert_eq!(totals[key], expected, "{key} of {file} {filters}");
            }
            assert_eq!(totals["calls"], sandbox.total(&format!("api {filters}"), "count"));
        }
    }
}

#[test]
fn work_carries_its_launch_and_operator() {
    let Some(recordings) = gpuagent_sim::recordings() else { return };
    let sandbox = Sandbox::default();
    sandbox.import([recordings.join("kineto/tracelens_h100_bert.json.gz")]);
    let joined = "SELECT count(*) AS count FROM gpu_work w JOIN api_calls a
        USING (process_id, correlation) WHERE w.call_name = a.name AND w.call_start_ns = a.start_ns";
    assert_eq!(rows(&sandbox, "", joined)[0]["count"], sandbox.rows("timeline").len());

    let operators = sandbox.rows("ops");
    let addmm = operators.iter().find(|row| row["name"] == "aten::addmm").unwrap();
    let query = "SELECT sum(duration_ns) AS ns FROM gpu_work WHERE operator_name = 'aten::addmm'";
    assert_eq!(rows(&sandbox, "", query)[0]["ns"], addmm["self_ns"]);
}

#[test]
fn a_live_collectors_data_is_exact_and_filtered() {
    let sandbox = Sandbox::default();
    let _server = sandbox.serve();
    finish(&mut sandbox.app(SAMPLED)).success();
    wait_until("the run is in", || sandbox.rows("runs").iter().any(|run| run["complete"] == true));
    let options = format!("--collector {} --kernel saxpy", sandbox.socket().display());

    let kernels = answer(&sandbox, &options, "SELECT * FROM kernels");
    assert_eq!(kernels["rows"].as_array().unwrap().len(), 1);
    let start_ns = &sandbox.rows("timeline")[0]["start_ns"];
    assert_has!(kernels["rows"][0], {
        "name": "saxpy(int, float, float*, float*)", "start_ns": start_ns, "duration_ns": 80_001,
        "grid_y": 3, "registers": 40, "call_name": null, "simulated": true
    });
    assert_contains!(kernels["notes"].to_string().to_lowercase(), "simulated");
    let samples = "SELECT reason, pc_offset, samples, not_issued_samples AS idle FROM samples";
    assert_eq!(
        rows(&sandbox, &options, samples),
        [json!({"reason": "long_scoreboard", "pc_offset": 0x90, "samples": 70, "idle": 55})]
    );
    let copies = sql(&sandbox, "--format csv", "SELECT direction, source, bytes FROM copies");
    assert_eq!(copies.stdout, "direction,source,bytes\nHtoD,pageable,5000000000\n");
}

/// With a part's files gone, only a query that has no need of them finds the store whole.
#[test]
fn conditions_skip_parts_and_change_no_result() {
    let Some(recordings) = gpuagent_sim::recordings() else { return };
    let sandbox = Sandbox::default();
    let file = |rank| recordings.join(format!("kineto/hta_multirank_rank{rank}.json.gz"));
    sandbox.import([0, 1].map(file));
    let timeline = sandbox.rows("timeline");
    let [middle, last] =
        [timeline.len() / 2, timeline.len() - 1].map(|at| &timeline[at]["start_ns"]);
    let count = |condition: &str| {
        format!("SELECT count(*) AS n, count(call_name) AS calls FROM kernels WHERE {condition}")
    };
    for condition in [
        format!("start_ns >= {middle}"),
        format!("{middle} >= start_ns AND rank IN (1, 5)"),
        format!("end_ns < {middle} AND device = 0"),
        format!("start_ns BETWEEN {middle} AND {last} AND process LIKE '%1'"),
        "name LIKE '%el_mentwise%<%'".into(),
        "rank = 0 OR duration_ns > 100000".into(),
    ] {
        let narrowed = rows(&sandbox, "", &count(&condition));
        assert_ne!(narrowed[0]["n"], 0, "{condition}");
        let opaque = format!("CASE WHEN {condition} THEN stream ELSE -1 END >= 0");
        assert_eq!(narrowed, rows(&sandbox, "", &count(&opaque)), "{condition}");
    }

    let files = walkdir::WalkDir::new(sandbox.data()).into_iter().map(Result::unwrap);
    let second = files.filter(|file| file.file_name().to_string_lossy().starts_with("1."));
    second.for_each(|file| std::fs::remove_file(file.path()).unwrap());
    let query = |condition: &str| format!("SELECT count(*) FROM kernels WHERE {condition}");
    for unneeded in ["rank = 0", "device = 0", "start_ns < 5"] {
        sql(&sandbox, "", &query(unneeded)).success();
    }
    assert_contains!(sql(&sandbox, "", &query("rank = 1")).stderr, "damaged");
}

#[test]
fn counters_have_a_row_for_each_metric() {
    let sandbox = Sandbox::default();
    let reading = |kernel, start_ns, value| Reading {
        kernel,
        start_ns,
        metric: vec![1, 2],
        unit: vec![3, 4],
        value,
        ..Reading::default()
    };
    let batch = Batch {
        process: Some(Process::default()),
        names: ["gemm", "sm__throughput", "dram__bytes", "%", "byte"].map(Into::into).into(),
        readings: vec![
            reading(Some(0), None, vec![1.5, 2.0]),
            reading(None, Some(9), vec![3.0, 4.0]),
        ],
        ..Batch::default()
    };
    let mut import = Store::create(&sandbox.data()).unwrap().import().unwrap();
    import.add(0, &batch).unwrap();
    import.end_file(1).unwrap();
    import.commit(1, "counted").unwrap();

    let query = "SELECT reading_id, name, start_ns, metric, value, unit FROM counters";
    let lines = |filters| sql(&sandbox, &format!("--format csv {filters}"), query).success().stdout;
    let of_kernel = "0,gemm,,sm__throughput,1.5,%\n0,gemm,,dram__bytes,2.0,byte\n";
    let of_device = "1,,9,sm__throughput,3.0,%\n1,,9,dram__bytes,4.0,byte\n";
    assert_contains!(lines(""), &format!("{of_kernel}{of_device}"));
    assert_contains!(lines("--from @9"), of_kernel);
    assert!(!lines("--from @10").contains(of_device));
    assert!(!lines("--kernel other").contains("gemm"));
}

#[test]
fn every_column_and_digit_of_a_result_is_shown() {
    let sandbox = Sandbox::default();
    let query = "SELECT a.n, b.n, CAST(a.n AS DECIMAL(38, 0)) * 10 AS wide, NULL AS nothing
        FROM (SELECT 9223372036854775807 AS n) a, (SELECT 1.5 AS n) b";
    assert_eq!(
        rows(&sandbox, "", query),
        [json!({"a.n": i64::MAX, "b.n": 1.5, "wide": "92233720368547758070", "nothing": null})]
    );
    assert_contains!(sql(&sandbox, "", query).stdout, "NULL in every row shown: nothing");
    let many: Vec<_> = (0..40).map(|n| format!("{} AS column_{n}", i64::MAX)).collect();
    assert_contains!(sql(&sandbox, "", &format!("SELECT {}", many.join(","))).stdout, "column_39");

    for (limit, is_cut) in [(2, true), (3, false)] {
        let answer = answer(&sandbox, &format!("--limit {limit}"), "SELECT * FROM range(3)");
        assert_eq!(answer["rows"].as_array().unwrap().len(), limit);
        assert_eq!(answer["notes"].to_string().contains("more rows"), is_cut);
    }
}

#[test]
fn nothing_can_be_written_and_no_file_can_be_read() {
    let sandbox = Sandbox::default();
    sandbox.write("private.csv", "a\n1\n");
    let files = || sandbox.path("").read_dir().unwrap().count();
    sql(&sandbox, "", "SELECT 1").success();
    let before = files();
    for (query, reason) in [
        ("COPY kernels TO 'out.csv'", "read-only"),
        ("EXPLAIN ANALYZE COPY (SELECT 1) TO 'out.csv'", "read-only"),
        ("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'private.csv'", "read-only"),
        ("CREATE TABLE t AS SELECT 1", "read-only"),
        ("CREATE VIEW t AS SELECT 1", "read-only"),
        ("SELECT 1 INTO t", "read-only"),
        ("DROP TABLE kernels", "read-only"),
        ("INSERT INTO kernels (name) VALUES ('a')", "read-only"),
        ("UPDATE kernels SET name = 'a'", "read-only"),
        ("DELETE FROM kernels", "read-only"),
        ("SET datafusion.runtime.memory_limit = '100G'", "read-only"),
        ("PREPARE p AS SELECT 1", "read-only"),
        ("SELECT 1; COPY kernels TO 'out.csv'", "single SQL statement"),
        ("SELECT * FROM 'private.csv'", "not found"),
        ("SELECT * FROM read_csv('private.csv')", "not found"),
    ] {
        let refused = sql(&sandbox, "", query);
        assert_eq!((refused.status.code(), &*refused.stdout), (Some(1), ""), "{query}");
        assert_contains!(refused.stderr, reason);
    }
    assert_eq!(files(), before);
}

#[test]
fn a_query_is_stopped_at_its_limits() {
    let sandbox = Sandbox::default();
    for (options, query, advice) in [
        ("--timeout 200ms", "SELECT max(value % 7) FROM range(1000000000000000)", "--timeout"),
        ("--memory 1", "SELECT * FROM range(10000000) ORDER BY value % 7", "--memory"),
        ("--memory 1 --format csv", "SELECT * FROM range(10000000)", "--memory"),
    ] {
        let stopped = sql(&sandbox, options, query);
        assert_eq!((stopped.status.code(), &*stopped.stdout), (Some(1), ""), "{query}");
        assert_contains!(stopped.stderr, advice);
    }
}

#[test]
fn the_manual_has_every_column_and_its_examples_give_rows() {
    let sandbox = Sandbox::default();
    let tables = rows(&sandbox, "", "SHOW TABLES");
    let ours: Vec<_> = tables.iter().filter(|table| table["table_schema"] == "public").collect();
    assert_eq!(ours.len(), 11);
    for table in ours.iter().map(|table| table["table_name"].as_str().unwrap()) {
        assert_contains!(TABLES, &format!("| `{table}` |"));
        for column in rows(&sandbox, "", &format!("DESCRIBE {table}")) {
            assert_contains!(TABLES, &format!("`{}`", column["column_name"].as_str().unwrap()));
        }
    }

    let Some(recordings) = gpuagent_sim::recordings() else { return };
    sandbox.record(SAMPLED);
    sandbox.import([recordings.join("kineto/tracelens_h100_bert.json.gz")]);
    let examples: Vec<_> = MANUAL.split("```sql\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples.iter().map(|rest| rest.split_once("```").unwrap().0) {
        assert!(!rows(&sandbox, "--all", example).is_empty(), "{example}");
    }
}
