//! Reads an address as a command line, so that the API has the same options with the same checks.

use std::io::Write;

use axum::http::StatusCode;
use clap::{Arg, Args, Command, FromArgMatches, Subcommand};
use gpucollector_render::Layout;
use gpucollector_reports::source::Flame;
use gpucollector_reports::source::listing::{self, Listing};
use gpucollector_reports::{Answer, Filter, Report, Scope, diff, persevere, tracks};
use itertools::Itertools;

use crate::Library;
use crate::api::Failure;

/// As for a table in a pipe.
const TABLE_WIDTH: usize = 180;

pub type Parameters = Vec<(String, String)>;
/// Returns the notes that its format has no place for.
pub type Writer<'a> =
    &'a dyn Fn(Answer, Layout, &mut dyn Write) -> Result<Vec<String>, gpucollector_render::Error>;

#[derive(Subcommand)]
enum Topic {
    #[command(flatten)]
    Report(Report),
    Source(listing::Options),
    Diff {
        a: diff::Side,
        b: diff::Side,
        #[command(flatten)]
        gate: diff::Options,
    },
    Tracks(tracks::Options),
    Flame,
}

#[derive(Args)]
pub struct Common {
    #[arg(long, value_enum, default_value = "json")]
    pub format: gpucollector_render::Format,
    #[arg(long)]
    section: Option<String>,
    #[command(flatten)]
    pub filter: Filter,
}

pub struct Question {
    topic: Topic,
    pub common: Common,
}

/// A parameter is named as its option is, or as its operand is in the code.
fn key(arg: &Arg) -> &str {
    arg.get_long().unwrap_or(arg.get_id().as_str())
}

/// Values go after `=` or `--`, so none is taken for an option.
pub fn words(command: &Command, parameters: &Parameters) -> Result<Vec<String>, Failure> {
    let known = || command.get_arguments().map(key);
    let is_known = |name: &str| name == "token" || known().contains(name);
    if let Some((unknown, _)) = parameters.iter().find(|(name, _)| !is_known(name)) {
        let known = known().sorted().join(", ");
        return Err(Failure::misuse(format!("there is no parameter {unknown:?}, only: {known}")));
    }
    let (mut options, mut operands) = (Vec::new(), Vec::new());
    for arg in command.get_arguments() {
        let name = key(arg);
        let mut values = parameters.iter().filter(|it| it.0 == name).map(|it| &it.1).peekable();
        if arg.is_positional() && values.peek().is_none() {
            return Err(Failure::misuse(format!("the parameter {name:?} is missing")));
        }
        for value in values {
            match (arg.get_action().takes_values(), value.as_str()) {
                _ if arg.is_positional() => operands.push(value.clone()),
                (false, "" | "true" | "1") => options.push(format!("--{name}")),
                (false, "false" | "0") => {}
                _ => options.push(format!("--{name}={value}")),
            }
        }
    }
    Ok([vec![command.get_name().into()], options, vec!["--".into()], operands].concat())
}

impl Question {
    pub fn parse(report: &str, parameters: &Parameters) -> Result<Self, Failure> {
        let all = Topic::augment_subcommands(Command::new("api").no_binary_name(true));
        let all = all.mut_subcommands(Common::augment_args);
        let Some(own) = all.find_subcommand(report) else {
            let known = all.get_subcommands().map(Command::get_name).chain(["tail"]).join(", ");
            let why = format!("there is no report {report:?}, only: {known}");
            return Err(Failure::new(StatusCode::NOT_FOUND, why));
        };
        let words = words(own, parameters)?;
        let matches = all.try_get_matches_from(words)?;
        let own = matches.subcommand().map_or(&matches, |(_, own)| own);
        Ok(Self {
            topic: Topic::from_arg_matches(&matches)?,
            common: Common::from_arg_matches(own)?,
        })
    }

    pub fn answer(
        &self,
        Library { store, desk }: &Library,
        writer: Writer,
        out: &mut dyn Write,
    ) -> Result<(), gpucollector_render::Error> {
        let (filter, section) = (&self.common.filter, self.common.section.as_deref());
        let mut write = |answer: Answer, scope: &Scope| {
            writer(answer, Layout { width: TABLE_WIDTH, origin_ns: scope.origin_ns }, out).map(drop)
        };
        persevere(|| {
            let scope = match &self.topic {
                Topic::Report(report) => report.scope(store, filter),
                Topic::Diff { a, .. } => Scope::new(store, &a.narrow(filter)),
                _ => Scope::new(store, filter),
            }?;
            let listing;
            let answer = match &self.topic {
                Topic::Report(report) => report.answer(&scope, section)?,
                Topic::Source(options) => {
                    listing = Listing::new(&scope, options, &**desk)?;
                    listing.answer(section)?
                }
                Topic::Diff { b, gate, .. } => {
                    let b = Scope::new(store, &b.narrow(filter))?;
                    diff::compare(&scope, &b, gate, section)?.answer
                }
                Topic::Tracks(options) => only(tracks::answer(&scope, options)?, section)?,
                Topic::Flame => {
                    let mut flame = Flame::of(&scope)?;
                    flame.notes.splice(..0, scope.notes());
                    only(flame.into_answer(), section)?
                }
            };
            Ok(write(answer, &scope))
        })?
    }
}

fn only<'a>(answer: Answer<'a>, section: Option<&str>) -> gpucollector_reports::Result<Answer<'a>> {
    match section {
        Some(key) => answer.only(key),
        None => Ok(answer),
    }
}
