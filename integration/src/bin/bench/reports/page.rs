//! What the web page asks of a running collector, over HTTP.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gpuagent_integration::{Sandbox, Site};
use itertools::Itertools;
use serde_json::Value;

use crate::measure::{GROWTH, Row, Target};

const QUESTIONS: &str = include_str!("../../../../../collector/web/page/questions.json");
/// At each zoom, spread over the run. Each is asked once, so that none is helped by a repeat.
const PLACES: u64 = 5;

fn time(site: &Site, question: &str) -> Result<Duration> {
    let started = Instant::now();
    let reply = site.get(&format!("/display/{question}"));
    ensure!(reply.status == 200, "{question}: {}", reply.body);
    Ok(started.elapsed())
}

/// Zooms in by halves, from the whole run to a microsecond.
pub fn timeline(sandbox: &Sandbox) -> Result<()> {
    let (site, run_ns) = (Site::start(sandbox), sandbox.total("runs", "span_ns"));
    let questions: Value = serde_json::from_str(QUESTIONS)?;
    let tracks = questions["run"]["tracks"].as_str().context("the page asks for no tracks")?;
    let widths = (0..).map(|halvings| run_ns >> halvings).take_while(|&width| width >= 1000);
    let view = |(width_ns, place): (u64, u64)| {
        let from_ns = (run_ns - width_ns) / PLACES * place;
        let window = format!("from={from_ns}ns&to={}ns", from_ns + width_ns);
        let took = time(&site, &format!("{tracks}&{window}"))?;
        Ok((took, Duration::from_nanos(width_ns)))
    };
    let mut views = widths.cartesian_product(0..PLACES).map(view).collect::<Result<Vec<_>>>()?;
    views.sort();
    let (&(worst, width), median) = (views.last().context("no views")?, views[views.len() / 2].0);
    let title = format!("  the page's timeline, in {} views", views.len());
    Row::new(title, format!("median {median:.1?}, slowest at a width of {width:.1?}"))
        .target(worst.as_secs_f64() * 1e3, "ms", Target::AtMost(100.0))
        .show();
    Ok(())
}

/// Each question that the page's views ask, of a run and of one kernel.
pub fn views(sizes: &[Sandbox; 2], kernel: &str) -> Result<()> {
    let (sites, groups) = (sizes.each_ref().map(Site::start), serde_json::from_str(QUESTIONS)?);
    let groups: serde_json::Map<String, Value> = groups;
    for question in groups.values().filter_map(Value::as_object).flat_map(|it| it.values()) {
        let question = question.as_str().context("not a question")?.replace("{kernel}", kernel);
        let median = |site| {
            let times = (0..3).map(|_| time(site, &question)).collect::<Result<Vec<_>>>()?;
            anyhow::Ok(times.into_iter().sorted().collect_vec()[1])
        };
        let (usual, large) = (median(&sites[0])?, median(&sites[1])?);
        Row::new(format!("  the page's {question}"), format!("{usual:.1?}"))
            .beside("then", format!("{large:.1?}"))
            .target(large.div_duration_f64(usual), "times as long", GROWTH)
            .show();
    }
    Ok(())
}
