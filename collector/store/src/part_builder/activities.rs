//! Numbers a part's activities.

use std::sync::Arc;

use foldhash::fast::RandomState;
use gpuagent_proto::{Batch, Collective, Shape, Stack};
use indexmap::IndexSet;
use itertools::Itertools;

use super::names::{Address, Names, address};
use crate::part::Side;
use crate::tables::Activity;

#[derive(Default)]
pub struct Activities {
    pub rows: Vec<Activity>,
    /// In the order of the rows.
    keys: IndexSet<(u64, Address, Option<Address>, Shape), RandomState>,
}

impl Activities {
    /// By the batch's shapes. `own` are the batch's names, as `names` has them.
    pub fn of_batch(
        &mut self,
        process: u64,
        batch: &Batch,
        own: &[Arc<str>],
        names: &mut Names,
    ) -> Vec<(u32, Side)> {
        let spell_out = |stack: &Stack| {
            stack.frames.iter().map(|&frame| batch.name(frame).replace('\n', " ")).join("\n")
        };
        let stacks = batch.stacks.iter().map(|stack| names.intern(&spell_out(stack))).collect_vec();
        let number = |shape: &Shape| {
            let name =
                shape.stack.map_or(&own[shape.name as usize], |stack| &stacks[stack as usize]);
            let collective = shape.collective.map(|collective| &own[collective.name as usize]);
            let shape = Shape {
                name: 0,
                stack: None,
                collective: shape.collective.map(|collective| Collective { name: 0, ..collective }),
                ..*shape
            };
            let number = self.number(process, name, collective, shape);
            (number, Side::of(shape.kind()))
        };
        batch.shapes.iter().map(number).collect()
    }

    /// The names must be interned.
    pub fn number(
        &mut self,
        process: u64,
        name: &Arc<str>,
        collective: Option<&Arc<str>>,
        shape: Shape,
    ) -> u32 {
        let key = (process, address(name), collective.map(address), shape);
        let (number, is_new) = self.keys.insert_full(key);
        if is_new {
            let (name, collective) = (name.clone(), collective.cloned());
            self.rows.push(Activity { process, name, collective, shape });
        }
        number as u32
    }
}
