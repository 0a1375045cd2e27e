//! The web page, its JSON API, and the same page as one file.

mod api;
mod assets;
mod connections;
mod display;
pub mod document;
mod guard;
mod question;

use std::path::PathBuf;
use std::sync::Arc;

use axum::routing::get;
use axum::{Router, middleware};
pub use connections::Listener;
use gpuagent_proto::access::Token;
use gpucollector_reports::source::listing::Desk;
use gpucollector_server::Server;
use gpucollector_store::Store;

/// Where answers come from.
#[derive(Clone)]
pub struct Library {
    pub store: Store,
    pub desk: Arc<dyn Desk + Send + Sync>,
}

/// Whom the page answers.
pub struct Audience {
    pub token: Token,
    /// Names that it may be asked for by, besides loopback's and its own address.
    pub hosts: Vec<String>,
}

pub fn token_file(store: &Store) -> PathBuf {
    store.root().join("http.token")
}

/// Goes on until it is dropped.
pub fn serve(
    listener: Listener,
    audience: Audience,
    library: Library,
    server: &Server,
) -> impl Future<Output = ()> + use<> {
    let audience = Arc::new(audience);
    let data = Router::new()
        .route("/metrics", get(api::metrics).with_state(server.metrics()))
        .route("/api/v1/tail", get(api::tail).with_state(server.viewers()))
        .route("/api/v1/{report}", get(api::report))
        .route("/display/{report}", get(api::display))
        .with_state(api::Clerk::new(library))
        .route_layer(middleware::from_fn_with_state(audience.clone(), guard::require_token));
    let site = data
        .fallback(get(assets::file))
        .layer(middleware::from_fn_with_state(audience, guard::require_own_site));
    listener.serve(site)
}
