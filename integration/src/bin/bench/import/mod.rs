//! `import` and then `summary`, as whole processes: beside their peers, and on growing files.

mod repeat;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use repeat::Repeat;

use crate::measure::{Cost, GROWTH, Row, median};
use crate::{Bench, peers};

const GAUSSIAN: &str = "nsys/v2022.4_rtx3090_gaussian.sqlite.gz";

/// Each recording is repeated this often for a usual size.
const FORMATS: [(&str, &str, Repeat, usize); 7] = [
    ("PyTorch", "kineto/hta_a100_cudagraphs_nccl.json.gz", repeat::kineto, 3),
    ("nsys", GAUSSIAN, repeat::nsys, 10),
    ("ncu details", "ncu/details_rules_t4_numba.csv", repeat::ncu_rows, 200),
    ("ncu raw", "ncu/raw_utf16_bnb_baseline.csv", repeat::ncu_rows, 200),
    ("ncu raw, from the GUI", "ncu/gui_vertical_cute.csv", repeat::ncu_columns, 200),
    ("ncu source", "ncu/source_sass_stalls_tcgen05.csv", repeat::whole, 10),
    ("PC samples", "pcsampling/daxpy_4buffers_pcsampling.dat", repeat::pc_samples, 200),
];

fn import_and_summary(bench: &Bench, file: &Path) -> Result<Cost> {
    median(|| {
        let sandbox = bench.sandbox();
        Ok(Cost::of(sandbox.collector("import").arg(file))?
            .then(Cost::of(&mut sandbox.collector("summary"))?))
    })
}

fn beside_peer(
    bench: &Bench,
    what: &str,
    file: &Path,
    (peer, mut command, at_least): (&str, Command, f64),
) -> Result<Row> {
    command.arg(file);
    let (ours, theirs) = (import_and_summary(bench, file)?, median(|| Cost::of(&mut command))?);
    let row = Row::new(format!("Import and summary, {what}"), ours).beside(peer, theirs);
    Ok(row.times(theirs.wall.div_duration_f64(ours.wall), at_least))
}

/// What SQLite takes to give the numbers of an export's kernels and calls, with no names.
fn reading_alone(export: &Path) -> Result<Duration> {
    const QUERIES: [&str; 2] = [
        "SELECT start, end, globalTid, correlationId, nameId FROM CUPTI_ACTIVITY_KIND_RUNTIME",
        "SELECT start, end, globalPid, deviceId, contextId, streamId, correlationId, demangledName,
            gridX, gridY, gridZ, blockX, blockY, blockZ, registersPerThread, staticSharedMemory,
            dynamicSharedMemory FROM CUPTI_ACTIVITY_KIND_KERNEL",
    ];
    let (started, database) = (Instant::now(), rusqlite::Connection::open(export)?);
    for query in QUERIES {
        let mut statement = database.prepare(query)?;
        let (width, mut rows) = (statement.column_count(), statement.query([])?);
        while let Some(row) = rows.next()? {
            (0..width).try_for_each(|column| row.get_ref(column).map(drop))?;
        }
    }
    Ok(started.elapsed())
}

pub fn run(bench: &Bench) -> Result<()> {
    for name in ["hta_a100_cudagraphs_nccl", "hta_v100_ns_resolution"] {
        let trace = bench.recordings.join(format!("kineto/{name}.json.gz"));
        beside_peer(bench, name, &trace, ("HTA", peers::python("hta_breakdown.py")?, 10.0))?.show();
    }
    let scratch = bench.sandbox();
    let export = scratch.path("export.sqlite");
    for (what, recording, times) in [
        ("v2025.3_t4_cupy_nvtx", "nsys/v2025.3_t4_cupy_nvtx.sqlite.gz", 1),
        ("v2022.4_rtx3090_gaussian", GAUSSIAN, 1),
        ("the same 100 times", GAUSSIAN, 100),
    ] {
        repeat::nsys(&bench.recordings.join(recording), times, &export)?;
        beside_peer(bench, what, &export, ("nsys-ai", peers::nsys_ai_summary()?, 4.0))?
            .beside("reading its rows alone", format!("{:.1?}", reading_alone(&export)?))
            .show();
    }
    for (what, recording, repeat, usual) in FORMATS {
        let time = |times| -> Result<_> {
            let file = scratch.path("repeated");
            repeat(&bench.recordings.join(recording), times, &file)?;
            Ok((file.metadata()?.len() as f64 / 1e6, import_and_summary(bench, &file)?))
        };
        let ((small_mb, small), (large_mb, large)) = (time(usual)?, time(usual * 10)?);
        Row::new(format!("Import and summary, {what}, {small_mb:.0} MB"), small)
            .beside(&format!("{large_mb:.0} MB"), large)
            .target(large.wall.div_duration_f64(small.wall), "times as long", GROWTH)
            .show();
    }
    Ok(())
}
