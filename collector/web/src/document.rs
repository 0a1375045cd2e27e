//! `export --html`: the page and one run's answers in a single file.

use std::collections::BTreeMap;
use std::io::{self, Write};

use axum::extract::Query;
use base64::prelude::{BASE64_STANDARD, Engine};
use gpucollector_reports::Filter;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::assets::Assets;
use crate::question::{Parameters, Question};
use crate::{Library, display};

/// The kernels with the most time, and those with the most samples, get a page each.
const DETAILED_KERNELS: usize = 10;
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline' data:; connect-src data:; \
    style-src 'unsafe-inline'; img-src data:";

/// What the page asks, by name.
#[derive(Deserialize)]
struct Questions {
    run: BTreeMap<String, String>,
    /// `{kernel}` stands for a pattern that matches one kernel.
    kernel: BTreeMap<String, String>,
}

pub fn write(library: &Library, filter: &Filter, out: &mut dyn Write) -> io::Result<()> {
    let questions: Questions = serde_json::from_str(&Assets::text("questions.json"))?;
    let ask_all = |questions: &BTreeMap<String, String>, kernel: &str| {
        let ask = |(name, address): (&String, &String)| {
            Ok((name.clone(), ask(library, filter, address, kernel)?))
        };
        questions.iter().map(ask).collect::<io::Result<Map<_, _>>>()
    };
    let run = ask_all(&questions.run, "")?;
    let top = |name: &str| run[name]["tables"]["rows"]["rows"].as_array().into_iter().flatten();
    let top = ["kernels", "stallsByKernel", "metrics"].map(|name| top(name).take(DETAILED_KERNELS));
    let mut kernels = Map::new();
    for name in top.into_iter().flatten().filter_map(|row| row["name"].as_str()) {
        if !kernels.contains_key(name) {
            kernels.insert(name.into(), ask_all(&questions.kernel, name)?.into());
        }
    }
    let saved = json!({ "run": run, "kernels": kernels, "filter": filter });
    out.write_all(page_with(&saved).as_bytes())
}

fn ask(library: &Library, filter: &Filter, address: &str, kernel: &str) -> io::Result<Value> {
    let uri = format!("/{address}").parse().map_err(io::Error::other)?;
    let Query::<Parameters>(mut parameters) =
        Query::try_from_uri(&uri).map_err(io::Error::other)?;
    for (_, value) in parameters.iter_mut().filter(|(_, value)| value == "{kernel}") {
        *value = format!("^{}$", regex::escape(kernel));
    }
    let mut question = Question::parse(&uri.path()[1..], &parameters).map_err(io::Error::other)?;
    let own = std::mem::replace(&mut question.common.filter, filter.clone()).selector;
    let selector = &mut question.common.filter.selector;
    (selector.limit, selector.kernel) = (own.limit, own.kernel.or(selector.kernel.take()));
    let mut text = Vec::new();
    question.answer(library, &display::write, &mut text).map_err(io::Error::other)?;
    Ok(serde_json::from_slice(&text)?)
}

fn page_with(saved: &Value) -> String {
    // A module that is given as data has no folder, so its imports go by plain names.
    let module = |name: &str| {
        let kind = Assets::get(name)?.metadata.mimetype().to_owned();
        let text = BASE64_STANDARD.encode(Assets::text(name).replace("from \"./", "from \""));
        name.contains(".js").then(|| (name.to_owned(), json!(format!("data:{kind};base64,{text}"))))
    };
    let imports: Map<_, _> = Assets::iter().filter_map(|name| module(&name)).collect();
    let styles = Assets::iter().filter(|name| name.ends_with(".css"));
    let head = format!(
        "<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n<style>{}</style>\n\
         <script type=\"importmap\">{}</script>\n\
         <script type=\"application/json\" id=\"saved\">{}</script>\n\
         <script type=\"module\">import \"main.js\";</script>\n",
        styles.map(|name| Assets::text(&name)).collect::<String>(),
        json!({ "imports": imports }),
        // Or a kernel named `</script>` would end it.
        saved.to_string().replace('<', "\\u003c"),
    );
    let page = Assets::text("index.html");
    let (before, rest) = page.split_once("<!-- files -->").expect("the page has the mark");
    let (_, after) = rest.split_once("</head>").expect("the page has a head");
    format!("{before}{head}</head>{after}")
}
