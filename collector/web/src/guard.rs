//! Keeps out other sites in the user's browser, and whoever lacks the token.
//!
//! No cookie is used, as a browser sends a host's cookies to all of its ports, which other users
//! of the machine may hold.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::Audience;
use crate::api::Failure;
use crate::connections::Reached;

const SAFEGUARDS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(serde::Deserialize)]
struct Credentials {
    token: Option<String>,
}

fn text<'a>(request: &'a Request, name: &HeaderName) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Audience {
    /// The port is not compared, as a tunnel changes it.
    fn is_own(&self, host: &str, Reached(own): Reached) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let host = authority.host().trim_matches(['[', ']']);
        let names = self.hosts.iter().map(String::as_str);
        host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip == own)
            || names.chain(["localhost"]).any(|name| name.eq_ignore_ascii_case(host))
    }
}

pub async fn require_own_site(
    State(audience): State<Arc<Audience>>,
    Extension(reached): Extension<Reached>,
    request: Request,
    next: Next,
) -> Response {
    let host = text(&request, &header::HOST).unwrap_or_default();
    let is_same = |origin: &str| origin.split_once("://").is_some_and(|(_, site)| site == host);
    let refuse = |why| Failure::new(StatusCode::FORBIDDEN, why).into_response();
    let mut response = if !audience.is_own(host, reached) {
        refuse("this collector does not go by that name; allow it with `serve --http-host NAME`")
    } else if !text(&request, &header::ORIGIN).is_none_or(is_same) {
        refuse("other sites may not ask this collector")
    } else {
        next.run(request).await
    };
    let safeguards = SAFEGUARDS.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(safeguards);
    response
}

pub async fn require_token(
    State(audience): State<Arc<Audience>>,
    request: Request,
    next: Next,
) -> Response {
    let bearer = text(&request, &header::AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let in_address = Query::<Credentials>::try_from_uri(request.uri()).ok();
    let offered =
        bearer.map(|(_, token)| token).or(in_address.as_ref().and_then(|it| it.token.as_deref()));
    if offered.is_some_and(|offered| audience.token.is(offered)) {
        return next.run(request).await;
    }
    let why = "this needs the token in http.token, the file that `serve` names, as a bearer token";
    ([(header::WWW_AUTHENTICATE, "Bearer")], Failure::new(StatusCode::UNAUTHORIZED, why))
        .into_response()
}
