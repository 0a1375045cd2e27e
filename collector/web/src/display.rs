//! An answer as the page takes it: with headings, totals, and each cell as a terminal shows it.

use std::io::{self, Write};

use gpucollector_render::{Error, Layout, cell};
use gpucollector_reports::{Answer, Table};
use serde_json::{Map, Value, json};

/// Further tables are not bounded by `limit`, and a page must be.
const MAX_ROWS: usize = 200_000;
/// Other rows refer to these by number, so they stay whole.
const LOOKED_UP: [&str; 2] = ["names", "steps"];

pub fn write(answer: Answer, layout: Layout, out: &mut dyn Write) -> Result<Vec<String>, Error> {
    let (mut tables, mut notes) = (Map::new(), answer.notes);
    for (key, table) in [("rows", answer.rows)].into_iter().chain(answer.sections) {
        let most = if LOOKED_UP.contains(&key) { usize::MAX } else { MAX_ROWS };
        let (table, is_cut) = describe(table, most, layout)?;
        notes.extend(is_cut.then(|| {
            format!("The page has only the first {MAX_ROWS} of `{key}`. Narrow the filters.")
        }));
        tables.insert(key.into(), table);
    }
    let whole = Map::from_iter([("tables".into(), tables.into()), ("notes".into(), json!(notes))]);
    serde_json::to_writer(out, &whole).map_err(io::Error::from)?;
    Ok(Vec::new())
}

/// Also tells whether rows were left out.
fn describe(mut table: Table, most: usize, layout: Layout) -> Result<(Value, bool), Error> {
    let mut rows = Vec::new();
    for values in table.rows.by_ref().take(most) {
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
    Ok((Value::from_iter::<[(_, Value); 3]>(fields), table.rows.next().is_some()))
}
