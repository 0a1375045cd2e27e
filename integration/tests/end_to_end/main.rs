//! The real binaries, used as a user would use them.

mod access;
mod bucket;
mod capture;
mod control;
mod counters;
mod crashes;
mod delivery;
mod diagnose;
mod diff;
mod disk;
mod doctor;
mod export;
mod formats;
mod grpc;
mod harmless;
mod identity;
mod import;
mod injection;
mod install;
mod metrics;
mod open;
mod output;
mod peers;
mod prometheus;
mod ranks;
mod recordings;
mod run;
mod sampling;
mod serve;
mod shares;
mod shell;
mod source;
mod sparse;
mod sql;
mod stacks;
mod tail;
mod timeline;
mod trace;
mod tracing;
mod upkeep;
mod web;

/// Asserts that a JSON object has these keys and values, whatever else it has.
#[macro_export]
macro_rules! assert_has {
    ($object:expr, $expected:tt) => {{
        let (object, expected) = (&$object, serde_json::json!($expected));
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(object.get(key), Some(value), "{key} in {object:#}");
        }
    }};
}

#[macro_export]
macro_rules! assert_contains {
    ($text:expr, $part:expr) => {{
        let (text, part) = (&$text, $part);
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }};
}
