//! Answers requests for reports, the live feed and metrics.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use clap::{CommandFactory, Parser};
use gpucollector_render::Format;
use gpucollector_reports::{Answer, live};
use gpucollector_server::{Metrics, TailRequest, ViewerRefusal, Viewers};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use crate::question::{self, Parameters, Question, Writer};
use crate::{Library, display};

/// Each takes a thread, and memory for what it reads. More wait their turn.
const MAX_REPORTS: usize = 8;
const PIECE_BYTES: usize = 64 << 10;
/// A client that stops reading gives up its turn after this.
const PATIENCE: Duration = Duration::from_secs(60);
const JSON: &str = "application/json";

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    status: StatusCode,
    message: String,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(crate) fn misuse(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(serde_json::json!({ "error": self.message }))).into_response()
    }
}

impl From<clap::Error> for Failure {
    /// Without the usage, which is a command line's.
    fn from(error: clap::Error) -> Self {
        let text = error.to_string();
        Self::misuse(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
    }
}

impl From<gpucollector_render::Error> for Failure {
    fn from(error: gpucollector_render::Error) -> Self {
        use gpucollector_render::Error::{Output, Report};
        use gpucollector_reports::Error::{NoSuchRun, Store};
        let status = match &error {
            Report(NoSuchRun(_)) => StatusCode::NOT_FOUND,
            Report(Store(_)) | Output(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Report(_) => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
    }
}

#[derive(Clone)]
pub struct Clerk {
    library: Library,
    turns: Arc<Semaphore>,
}

impl Clerk {
    pub fn new(library: Library) -> Self {
        Self { library, turns: Semaphore::new(MAX_REPORTS).into() }
    }

    /// Rows are sent as they are made. A failure after the first piece cuts the response short.
    async fn respond(
        self,
        kind: &'static str,
        write: impl FnOnce(&Library, &mut dyn Write) -> Result<(), Failure> + Send + 'static,
    ) -> Result<Response, Failure> {
        let turn = self.turns.acquire_owned().await;
        let (pieces, receiver) = mpsc::channel(2);
        let writing = tokio::task::spawn_blocking(move || {
            let (_turn, mut out) = (turn, BufWriter::with_capacity(PIECE_BYTES, Pieces(pieces)));
            let written = write(&self.library, &mut out);
            let (_, rest) = out.into_parts();
            written.map(|()| Bytes::from(rest.unwrap_or_default()))
        });
        // The outcome does not go through the channel, which is full if the client has stalled.
        let crashed = || Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the report failed");
        let last = tokio_stream::once(writing)
            .then(move |writing| async move { writing.await.map_err(|_| crashed())? });
        let mut pieces = Box::pin(ReceiverStream::new(receiver).map(Ok).chain(last));
        let first = pieces.next().await.ok_or_else(crashed)??;
        let body = Body::from_stream(tokio_stream::once(Ok(first)).chain(pieces));
        Ok(([(header::CONTENT_TYPE, kind)], body).into_response())
    }
}

struct Pieces(mpsc::Sender<Bytes>);

impl Write for Pieces {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let sending = self.0.send_timeout(Bytes::copy_from_slice(text), PATIENCE);
        Handle::current().block_on(sending).or(Err(io::ErrorKind::BrokenPipe))?;
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub async fn report(
    State(clerk): State<Clerk>,
    Path(report): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Result<Response, Failure> {
    let mut question = Question::parse(&report, &parameters)?;
    let (format, selector) = (question.common.format, &mut question.common.filter.selector);
    selector.limit = format.limit(selector.limit);
    let kind = match format {
        Format::Json => JSON,
        Format::Csv => "text/csv; charset=utf-8",
        Format::Table => "text/plain; charset=utf-8",
    };
    let write = move |library: &Library, out: &mut dyn Write| {
        let writer: Writer = &|answer: Answer, layout, out| format.write(answer, layout, out);
        Ok(question.answer(library, writer, out)?)
    };
    clerk.respond(kind, write).await
}

pub async fn display(
    State(clerk): State<Clerk>,
    Path(report): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Result<Response, Failure> {
    let question = Question::parse(&report, &parameters)?;
    clerk
        .respond(JSON, move |library, out| Ok(question.answer(library, &display::write, out)?))
        .await
}

#[derive(Parser)]
struct Tail {
    #[arg(long, default_value_t = 500)]
    interval_ms: u64,
    #[command(flatten)]
    options: live::Options,
}

pub async fn tail(
    State(viewers): State<Viewers>,
    Query(parameters): Query<Parameters>,
) -> Result<Response, Failure> {
    let Tail { interval_ms, options } =
        Tail::try_parse_from(question::words(&Tail::command(), &parameters)?)?;
    let request = TailRequest { options, interval: Duration::from_millis(interval_ms) };
    let frames = viewers.watch(request).map_err(|refusal| match refusal {
        ViewerRefusal::Full => Failure::new(StatusCode::SERVICE_UNAVAILABLE, refusal),
        ViewerRefusal::Invalid(error) => Failure::misuse(error),
    })?;
    let lines =
        ReceiverStream::new(frames).map(|frame| Ok::<_, Infallible>([&*frame, b"\n"].concat()));
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

pub async fn metrics(State(metrics): State<Metrics>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, Metrics::CONTENT_TYPE)], metrics.text())
}
