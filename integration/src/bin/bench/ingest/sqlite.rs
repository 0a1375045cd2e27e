//! What the same batches cost in SQLite.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use gpuagent_proto::{Batch, Envelope, Shape, Span};
use rusqlite::{Connection, Transaction};

/// Prepared inserts, and one durable transaction a batch.
fn insert_all(
    path: &Path,
    schema: &str,
    envelopes: &[Envelope],
    mut insert: impl FnMut(&Transaction, u64, &Batch) -> Result<()>,
) -> Result<()> {
    let mut database = Connection::open(path)?;
    database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
    database.execute_batch(schema)?;
    for envelope in envelopes {
        let transaction = database.transaction()?;
        insert(&transaction, envelope.stream, &envelope.open()?)?;
        transaction.commit()?;
    }
    Ok(())
}

/// Times and sizes alone. Names, streams and launch configurations are dropped.
pub fn without_names(path: &Path, envelopes: &[Envelope]) -> Result<()> {
    let schema = "CREATE TABLE work(shape, start, duration, correlation, bytes)";
    insert_all(path, schema, envelopes, |transaction, _, batch| {
        let mut insert = transaction.prepare("INSERT INTO work VALUES (?, ?, ?, ?, ?)")?;
        for Span { shape, start_ns, duration_ns, correlation, bytes, .. } in batch.spans() {
            insert.execute((shape, start_ns, duration_ns as i64, correlation, bytes as i64))?;
        }
        Ok(())
    })
}

/// The fields that the collector stores. Each name and shape is inserted once, and then found in
/// memory. There are no rollups and no indexes.
pub fn with_names(path: &Path, envelopes: &[Envelope]) -> Result<()> {
    let schema = "CREATE TABLE names(name);
        CREATE TABLE shapes(process, kind, name, device, context, stream, grid_x, grid_y, grid_z,
            block_x, block_y, block_z, registers, shared_bytes, direction, source, destination);
        CREATE TABLE work(shape, start, duration, correlation, bytes, operator)";
    let (mut names, mut shapes) = (HashMap::<String, u32>::new(), HashMap::new());
    insert_all(path, schema, envelopes, |transaction, process, batch| {
        let prepare = |table, columns| {
            let places = vec!["?"; columns].join(", ");
            transaction.prepare(&format!("INSERT INTO {table} VALUES ({places})"))
        };
        let (mut insert_name, mut insert_shape) = (prepare("names", 1)?, prepare("shapes", 17)?);
        let mut ids = Vec::new();
        for shape in &batch.shapes {
            let text = batch.name(shape.name);
            let name = match names.get(text) {
                Some(&name) => name,
                None => *names.entry(text.into()).or_insert(insert_name.insert([text])? as u32),
            };
            let key = (process, Shape { name, ..*shape });
            ids.push(match shapes.get(&key) {
                Some(&id) => id,
                None => *shapes.entry(key).or_insert(insert_shape.insert(shape_row(key))?),
            });
        }
        let mut insert = prepare("work", 6)?;
        for Span { shape, start_ns, duration_ns, correlation, bytes, operator } in batch.spans() {
            let (shape, duration_ns) = (ids[shape as usize], duration_ns as i64);
            insert.execute([shape, start_ns, duration_ns, correlation, bytes as i64, operator])?;
        }
        Ok(())
    })
}

fn shape_row((process, shape): (u64, Shape)) -> [i64; 17] {
    let (launch, transfer) = (shape.launch.unwrap_or_default(), shape.transfer.unwrap_or_default());
    [
        process as i64,
        shape.kind.into(),
        shape.name.into(),
        shape.device.into(),
        shape.context.into(),
        shape.stream.into(),
        launch.grid_x.into(),
        launch.grid_y.into(),
        launch.grid_z.into(),
        launch.block_x.into(),
        launch.block_y.into(),
        launch.block_z.into(),
        launch.registers.into(),
        launch.shared_bytes.into(),
        transfer.direction.into(),
        transfer.source.into(),
        transfer.destination.into(),
    ]
}
