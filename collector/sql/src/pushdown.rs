//! Works out from a query's filters which times, processes, devices and kernels it cannot want.
//!
//! DataFusion applies the filters all the same, so one that is not understood here only costs time.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use datafusion::scalar::ScalarValue;
use gpucollector_export::tables::Table;
use gpucollector_reports::Scope;
use gpucollector_reports::scope::Narrowing;
use gpucollector_store::Window;
use regex::Regex;

/// These mean the same in every table as in `processes` and in `devices`.
const OF_PROCESS: [&str; 5] = ["process", "process_id", "rank", "run", "simulated"];
const OF_DEVICE: [&str; 2] = ["device", "device_id"];

pub fn narrowing(
    session: &dyn Session,
    scope: &Scope,
    table: &Table,
    filters: &[Expr],
) -> Narrowing {
    let mut narrowing = Narrowing::none(&scope.cast);
    for filter in filters {
        if let Some(Window { from_ns, to_ns }) = window(filter) {
            narrowing.window.from_ns = narrowing.window.from_ns.max(from_ns);
            narrowing.window.to_ns = narrowing.window.to_ns.min(to_ns);
        }
        if matches!(table.name, "kernels" | "samples") {
            narrowing.kernel = narrowing.kernel.or_else(|| kernel_pattern(filter));
        }
        for (columns, listing, wanted) in [
            (&OF_PROCESS[..], "processes", &mut narrowing.members),
            (&OF_DEVICE[..], "devices", &mut narrowing.gpus),
        ] {
            if filter.column_refs().iter().all(|column| columns.contains(&column.name()))
                && let Some(passes) = try_on(session, scope, listing, filter)
            {
                wanted.iter_mut().zip(passes).for_each(|(wanted, passes)| *wanted &= passes);
            }
        }
    }
    narrowing
}

/// A column on the left and a constant on the right, which is how the optimiser leaves them.
fn comparison(filter: &Expr) -> Option<(&str, Operator, &ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
    Some((left.try_as_col()?.name(), *op, right.as_literal()?))
}

fn window(filter: &Expr) -> Option<Window> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    let (column, operator, &ScalarValue::Int64(Some(ns))) = comparison(filter)? else {
        return None;
    };
    let until = Window { to_ns: ns.saturating_add(1), ..Window::ALL };
    match (column, operator) {
        ("start_ns" | "time_ns" | "end_ns", Lt | LtEq) => Some(until),
        ("start_ns" | "time_ns", Gt | GtEq) => Some(Window { from_ns: ns, ..Window::ALL }),
        ("start_ns" | "time_ns", Eq) => Some(Window { from_ns: ns, ..until }),
        _ => None,
    }
}

fn kernel_pattern(filter: &Expr) -> Option<Regex> {
    let pattern = match filter {
        Expr::Like(Like {
            negated: false,
            expr,
            pattern,
            escape_char: None,
            case_insensitive: false,
        }) if expr.try_as_col()?.name() == "name" => {
            let text = pattern.as_literal()?.try_as_str()?.filter(|text| !text.contains('\\'))?;
            regex::escape(text).replace('%', ".*").replace('_', ".")
        }
        _ => match comparison(filter)? {
            ("name", Operator::Eq, name) => regex::escape(name.try_as_str()??),
            _ => return None,
        },
    };
    Regex::new(&format!("(?s)^{pattern}$")).ok()
}

/// Whether each row of a small table passes.
fn try_on(session: &dyn Session, scope: &Scope, table: &str, filter: &Expr) -> Option<Vec<bool>> {
    let scan = Table::named(table)?.scan(None);
    let schema = DFSchema::try_from(scan.schema()).ok()?;
    let test = session.create_physical_expr(unnormalize_col(filter.clone()), &schema).ok()?;
    let mut passes = Vec::new();
    let mut try_batch = |batch: RecordBatch| {
        let flags = test.evaluate(&batch).and_then(|flags| flags.into_array(batch.num_rows()));
        let flags = cast(&flags.map_err(ArrowError::from)?, &DataType::Boolean)?;
        passes.extend(flags.as_boolean().iter().map(|flag| flag == Some(true)));
        Ok(())
    };
    scan.read(scope, &mut try_batch).ok().map(|()| passes)
}
