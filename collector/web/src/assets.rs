//! The page's files, which hold no data and so need no token.

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use crate::api::Failure;

#[derive(rust_embed::Embed)]
#[folder = "page"]
pub struct Assets;

impl Assets {
    pub fn text(name: &str) -> String {
        String::from_utf8_lossy(&Self::get(name).expect("it is embedded").data).into()
    }
}

pub async fn file(uri: Uri) -> Response {
    let name = uri.path().trim_start_matches('/');
    match Assets::get(if name.is_empty() { "index.html" } else { name }) {
        Some(file) => {
            let kind = format!("{}; charset=utf-8", file.metadata.mimetype());
            ([(header::CONTENT_TYPE, kind)], file.data).into_response()
        }
        None => {
            Failure::new(StatusCode::NOT_FOUND, "reports are at /api/v1/REPORT").into_response()
        }
    }
}
