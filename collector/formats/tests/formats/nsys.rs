//! The ways in which Nsight Systems' exports differ.

use gpuagent_proto::{Direction, Kind, Memory};

use crate::samples::{export, imported, refused, table};

const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
const CALLS: &str = "CUPTI_ACTIVITY_KIND_RUNTIME";

fn global(pid: i64, tid: i64) -> i64 {
    1 << 48 | pid << 24 | tid
}

#[test]
fn an_export_with_no_activity_is_one_process() {
    let summary = imported(export(&[], "")).summary;
    assert_eq!((summary.processes, summary.gpu_spans, summary.host_spans), (1, 0, 0));
}

#[test]
fn times_count_from_the_start_of_the_capture_and_impossible_ones_are_counted() {
    let rows = "(-5, 10), (7, 7), (9, 8), (1, NULL), (0, 1 << 62), (1 << 62, 1 << 62)";
    let kernels = table(KERNELS, "start, end", rows);
    let start = table("TARGET_INFO_SESSION_START_TIME", "utcEpochNs", "(1000)");
    for (tables, base) in [(kernels.clone(), 0), (kernels + &start, 1000)] {
        let imported = imported(export(&[], &tables));
        assert_eq!(imported.map(|event| event.times()), [(base - 5, 15), (base + 7, 0)]);
        assert_eq!(imported.summary.lost_records, 4);
    }
}

#[test]
fn a_kernel_gets_the_fullest_name_recorded() {
    let rows = "(1, 2, 3, 2, 1), (1, 2, 3, 2, NULL), (1, 2, 3, NULL, NULL), (1, 2, 9, 9, 9)";
    let kernels = table(KERNELS, "start, end, shortName, mangledName, demangledName", rows);
    let imported = imported(export(&["f(int)", "_Z1fi", "f"], &kernels));
    assert_eq!(imported.map(|event| event.name.as_str()), ["f(int)", "_Z1fi", "f", ""]);
}

#[test]
fn names_are_found_in_a_table_that_has_lost_its_key() {
    let tables = table(KERNELS, "start, end, shortName", "(1, 2, 2), (3, 4, 1)")
        + "CREATE TABLE copy AS SELECT * FROM StringIds; DROP TABLE StringIds;
           ALTER TABLE copy RENAME TO StringIds;";
    assert_eq!(imported(export(&["f", "g"], &tables)).map(|it| it.name.as_str()), ["g", "f"]);
}

#[test]
fn a_graph_node_keeps_its_ids_and_all_of_its_shared_memory() {
    let columns = "end, start, graphNodeId, dynamicSharedMemory, staticSharedMemory";
    let kernels = table(KERNELS, columns, "(2, 1, 5 << 32 | 3, 100, 20)");
    let shape = imported(export(&[], &kernels)).events[0].shape;
    assert_eq!((shape.graph, shape.graph_node), (5, 5 << 32 | 3));
    assert_eq!(shape.launch.unwrap().shared_bytes, 120);
}

#[test]
fn copies_keep_their_recorded_memory_kinds() {
    use {Direction::*, Memory::*};
    for (kinds, route, correlation) in [
        ("1, 0, 2", (HostToDevice, Pageable, Device), 6),
        ("2, 5, 1", (DeviceToHost, Device, Pinned), 6),
        ("8, 4, 7", (DeviceToDevice, Managed, Memory::Unknown), 6),
        ("10, NULL, 3", (Peer, Memory::Unknown, Device), 6),
        ("11, 7, 7", (HostToDevice, Managed, Managed), 0),
        ("12, NULL, NULL", (DeviceToHost, Managed, Managed), 0),
        ("13, 7, 7", (DeviceToDevice, Managed, Managed), 0),
    ] {
        let columns = "start, end, bytes, correlationId, copyKind, srcKind, dstKind";
        let copies =
            table("CUPTI_ACTIVITY_KIND_MEMCPY", columns, &format!("(1, 2, 64, 6, {kinds})"));
        let copy = imported(export(&[], &copies)).events.remove(0);
        assert_eq!(
            (copy.route(), copy.span.correlation, copy.span.bytes),
            (route, correlation, 64)
        );
    }
}

#[test]
fn a_call_counts_once_and_loses_its_version() {
    let (thread, other_process) = (global(1, 1), global(2, 1));
    let rows = format!(
        "(11, 19, 5, 1, {thread}), (30, 31, 6, 3, {thread}), (10, 20, 5, 2, {thread}),
         (1, 4, 0, 4, {thread}), (2, 3, 0, 4, {thread}), (11, 19, 5, 1, {other_process})"
    );
    let calls = table(CALLS, "start, end, correlationId, nameId, globalTid", &rows);
    let names = ["cudaFree_v3020", "cudaFree", "cudaGetInfo_v2_v11030", "cuMemAlloc_v2"];
    assert_eq!(
        imported(export(&names, &calls)).map(|it| (it.process, it.name.clone(), it.span.start_ns)),
        [
            (0, "cuMemAlloc_v2".into(), 1),
            (0, "cuMemAlloc_v2".into(), 2),
            (0, "cudaFree".into(), 10),
            (0, "cudaGetInfo_v2".into(), 30),
            (1, "cudaFree".into(), 11),
        ]
    );
}

#[test]
fn nvtx_gives_ranges_and_marks_but_not_the_names_of_things() {
    let (starter, ender) = (global(1, 7), global(1, 8));
    let rows = [
        "59, 1, NULL, 'open', NULL",
        "34, 2, NULL, 'mark', NULL",
        "59, 3, 5, NULL, 1",
        "60, 4, 9, 'across threads', NULL",
        "39, 0, NULL, 'thread', NULL",
        "75, 0, NULL, 'domain', NULL",
    ];
    let rows = rows.map(|row| format!("({row}, {starter}, {ender})")).join(",");
    let columns = "eventType, start, end, text, textId, globalTid, endGlobalTid";
    let tables = table("NVTX_EVENTS", columns, &rows)
        + &table(KERNELS, "start, end, globalPid", &format!("(50, 101, {})", global(1, 0)));
    let imported = imported(export(&["registered"], &tables));
    let ranges = imported.of(Kind::Range);
    assert_eq!(
        ranges.iter().map(|range| (range.name.as_str(), range.times())).collect::<Vec<_>>(),
        [("mark", (2, 0)), ("registered", (3, 2)), ("across threads", (4, 5)), ("open", (1, 100))]
    );
    assert!(ranges.iter().all(|range| (range.process, range.shape.thread) == (0, 7)));
}

#[test]
fn each_process_gets_its_rank_and_its_own_view_of_the_gpus_and_no_secret() {
    let (first, second) = (global(100, 0), global(200, 0));
    let gpus = "(0, 'Small', 'GPU-AAAAAAAA-0000-0000-0000-00000000000A', 1500000000),
                (1, 'Large', 'bbbbbbbb-0000-0000-0000-00000000000b', 2000000000)";
    let environment = "('Hostname', 'node7'), ('DeviceEnvironment', 'TOKEN=SECRET')";
    let tables = [
        table(
            KERNELS,
            "start, end, deviceId, globalPid",
            &format!("(1,2,0,{first}), (1,2,0,{second})"),
        ),
        table("TARGET_INFO_GPU", "id, name, uuid, clockRate", gpus),
        table("TARGET_INFO_CUDA_DEVICE", "pid, cudaId, gpuId", "(100, 0, 0), (200, 0, 1)"),
        table("MPI_RANKS", "globalTid, rank", &format!("({}, 5)", global(200, 201))),
        table("TARGET_INFO_SYSTEM_ENV", "name, value", environment),
        table("META_DATA_CAPTURE", "name, value", "('PROCESS_0:ARGUMENT_0', '--key=SECRET')"),
        table("PROCESSES", "globalPid, name", &format!("({first}, 'app --key=SECRET')")),
    ];
    let imported = imported(export(&["TOKEN=SECRET"], &tables.concat()));
    let describe = |index| {
        let (process, device) = (imported.process(index), &imported.devices(index)[0]);
        let rank = process.labels.get("rank").map(String::as_str);
        (process.pid, rank, device.ordinal, device.uuid.as_str(), device.clock_khz)
    };
    assert_eq!(describe(0), (100, None, 0, "aaaaaaaa-0000-0000-0000-00000000000a", 1_500_000));
    assert_eq!(describe(1), (200, Some("5"), 0, "bbbbbbbb-0000-0000-0000-00000000000b", 2_000_000));
    assert_eq!(imported.process(0).host, "node7");
    assert!(imported.holds("Large") && !imported.holds("SECRET"));
}

#[test]
fn work_that_names_no_process_belongs_to_the_one_that_made_the_calls() {
    let calls = table(CALLS, "start, end, globalTid", &format!("(1, 2, {})", global(7, 8)));
    let summary = imported(export(&[], &(table(KERNELS, "start, end", "(3, 4)") + &calls))).summary;
    assert_eq!((summary.processes, summary.gpu_spans, summary.host_spans), (1, 1, 1));
}

#[test]
fn many_processes_interleave_over_many_batches() {
    const PROCESSES: u32 = 200;
    let kernels = format!(
        "CREATE TABLE {KERNELS} AS
         WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2999)
         SELECT n AS start, n AS end, 1 AS shortName, (n % {PROCESSES}) << 24 AS globalPid FROM numbers"
    );
    let imported = imported(export(&[&"k".repeat(50_000)], &kernels));
    assert_eq!((imported.summary.processes, imported.summary.gpu_spans), (PROCESSES, 3000));
    assert!(imported.batches.len() > PROCESSES as usize);
    assert!(imported.events.iter().all(|it| it.span.start_ns as u32 % PROCESSES == it.process));
}

#[test]
fn a_column_name_that_is_not_text_is_damage() {
    let mut bytes = export(&[], &table(KERNELS, "start, end, odd", "(1, 2, 3)"));
    let name = bytes.windows(3).position(|bytes| bytes == b"odd").unwrap();
    bytes[name] = 0xff;
    assert!(!refused(bytes).is_foreign());
}
