//! Drives the real binaries, apart from the user's own data: for tests, the demo and benchmarks.

mod binaries;
mod process;
mod relay;
mod sandbox;
mod seaweed;
mod site;
mod wire;

pub use binaries::Binaries;
pub use process::{Background, Finished, finish, wait_until};
pub use relay::{Fate, Relay, request_in};
pub use sandbox::Sandbox;
pub use seaweed::{Seaweed, free_ports};
pub use site::Site;
pub use wire::{send, send_in_turn};
