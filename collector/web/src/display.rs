//! An answer as the page takes it: with headings, totals, and each cell as a terminal shows it.

use std::io::{self, Write};

use gpucollector_render::{Error, Layout, cell};
use gpucollector_reports::{Answer, Table};
use serde_json::{Map, Value, json};

/// Further tables are not bounded by `limit`, and a page must be.
const MAX_ROWS: usize = 200_000;

pub fn write(answer: Answer, layout: Layout, out: &mut dyn Write) -> Result<Vec<String>, Error> {
    let mut tables = Map::new();
    for (key, table) in [("rows", answer.rows)].into_iter().chain(answer.sections) {
        tables.insert(key.into(), describe(table, layout)?);
    }
    let whole =
        Map::from_iter([("tables".into(), tables.into()), ("notes".into(), json!(answer.notes))]);
    serde_json::to_writer(out, &whole).map_err(io::Error::from)?;
    Ok(Vec::new())
}

fn describe(table: Table, layout: Layout) -> Result<Value, Error> {
    let mut rows = Vec::new();
    for values in table.rows.take(MAX_ROWS) {
        let (mut row, mut shown) = (Map::new(), Map::new());
        for (column, value) in table.columns.iter().zip(values?) {
            if column.heading.is_some() {
                shown.insert(column.key.to_string(), cell(&column.key, &value, layout).into());
            }
            // JavaScript's numbers cannot hold the nanoseconds since 1970.
            match value.as_i64().filter(|_| column.key == "start_ns") {
                Some(ns) => {
                    row.insert("start_ns".into(), ns.saturating_sub(layout.origin_ns).into())
                }
                None => row.insert(column.key.to_string(), value),
            };
        }
        row.insert("shown".into(), shown.into());
        rows.push(Value::from(row));
    }
    let columns = table.columns.iter().filter_map(|column| {
        Some(json!({ "key": column.key, "heading": column.heading.as_ref()? }))
    });
    let fields =
        [("columns", columns.collect()), ("total", table.total.into()), ("rows", rows.into())];
    Ok(Value::from_iter::<[(_, Value); 3]>(fields))
}
