//! Copies between a tensor at the strides of its bounds and a bag in which it is dense at a run's sizes.

use super::Assigner;
use crate::program::{Bag, BagId, Compute, Home, Step, Trips, View};
use crate::sizes::blocks::exact;
use modelc_ir::{Dim, Node, Origin, Role, Strided};
use modelc_loops::Index;

impl Assigner<'_> {
    pub(super) fn pack(&mut self, from: &View, to: BagId, shape: &[Dim], origin: &Origin) -> Vec<Step> {
        self.by_rows(from, to, shape, &|own, dense| Compute::copy(own, dense, origin.clone()))
    }

    pub(super) fn unpack(&mut self, from: BagId, to: &View, shape: &[Dim], origin: &Origin) -> Vec<Step> {
        self.by_rows(to, from, shape, &|own, dense| Compute::copy(dense, own, origin.clone()))
    }

    pub(super) fn repack(&mut self, node: &Node, from: &View, to: &View) -> Vec<Step> {
        let bytes = from.bytes().max(to.bytes());
        let dense = self.program.add_bag(Bag { name: String::new(), role: Role::Activation, bytes, home: Home::Arena });
        let graph = self.graph;
        let mut steps = self.pack(from, dense, &graph[node.inputs[0]].shape, &node.origin);
        steps.extend(self.unpack(dense, to, &graph[node.outputs[0]].shape, &node.origin));
        steps
    }

    /// From the last open axis inward, dense strides are fixed. The axes before it are loops.
    fn by_rows(&mut self, own: &View, dense: BagId, shape: &[Dim], copy: &dyn Fn(View, View) -> Compute) -> Vec<Step> {
        if own.at.is_empty() {
            return Vec::new();
        }
        let last = shape.iter().rposition(|dim| !dim.is_constant()).unwrap_or(0);
        let (mut row, mut shift, mut loops) = (own.clone(), Index::ZERO, Vec::new());
        for axis in (0..last).filter(|&axis| shape[axis] != 1) {
            let counter = self.program.add_counter("row");
            row = row.cut(axis, &Index::var(counter), 1, None);
            shift = shift + Index::var(counter).product(&self.program.index(&Dim::product(&shape[axis + 1..])));
            loops.push((counter, Trips::Counted(self.program.index(&shape[axis]))));
        }
        let dense = View { bag: dense, at: Strided::row_major(&row.at.dims), shift, ..row.clone() };
        let body = exact(&mut self.program, copy(row, dense));
        loops.into_iter().rev().fold(body, |body, (counter, trips)| vec![Step::repeat(counter, trips, body)])
    }
}
