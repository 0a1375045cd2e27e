//! What a piece of GPU work is for.

use gpuagent_proto::{Direction, Kind, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Kernels that are not for communication, and whole graphs.
    Compute,
    Communication,
    HostToDevice,
    DeviceToHost,
    OtherCopy,
    Memset,
}

impl Class {
    pub const COPIES: [Self; 3] = [Self::HostToDevice, Self::DeviceToHost, Self::OtherCopy];

    /// `None` for what happens on the host. Whether a kernel's name
    /// [is one of communication](gpuagent_proto::is_communication) takes a search, so callers remember it.
    pub fn of(shape: &Shape, is_communication: impl FnOnce() -> bool) -> Option<Self> {
        Some(match shape.kind() {
            Kind::Kernel if shape.collective.is_some() || is_communication() => Self::Communication,
            Kind::Kernel | Kind::Graph => Self::Compute,
            Kind::Copy => match shape.transfer.unwrap_or_default().direction() {
                Direction::HostToDevice => Self::HostToDevice,
                Direction::DeviceToHost => Self::DeviceToHost,
                _ => Self::OtherCopy,
            },
            Kind::Memset => Self::Memset,
            _ => return None,
        })
    }
}
