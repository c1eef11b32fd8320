//! Loops, and the values that loops and states carry from one round to the next.

use super::{Assigner, copy};
use crate::program::{OpenAxis, Step, Trips, View};
use modelc_ir::{Loop, Node, Origin, Result, Strided, ValueId};
use modelc_loops::Index;

impl Assigner<'_> {
    pub(super) fn repeat(
        &mut self,
        steps: &mut Vec<Step>,
        node: &Node,
        spec: &Loop,
        mut inputs: Vec<View>,
    ) -> Result<()> {
        let (block, origin, counter) = (&node.blocks[0], &node.origin, self.program.add_counter("trip"));
        let (trips, given) = match spec.trips {
            modelc_ir::Trips::Fixed(trips) => (Trips::Fixed(trips), &node.inputs[..]),
            modelc_ir::Trips::Input => (Trips::At(inputs.remove(0)), &node.inputs[1..]),
        };
        let row = |view: &View| {
            let at = Strided::new(view.at.dims[1..].to_vec(), view.at.strides[1..].to_vec(), view.at.offset);
            let open =
                view.open.iter().filter_map(|open| Some(OpenAxis { axis: open.axis.checked_sub(1)?, ..open.clone() }));
            View {
                shift: &view.shift + Index::var(counter) * view.at.strides[0],
                open: open.collect(),
                ..view.with(at)
            }
        };
        let outputs = self.all_views(&node.outputs);
        let (carried, stacks) = outputs.split_at(spec.carried);
        for (number, (input, &param)) in inputs.into_iter().zip(&block.params[1..]).enumerate() {
            // The body's views were chosen for row-major rows.
            let own = match carried.get(number) {
                Some(carried) => carried.clone(),
                None if row(&input).at.is_row_major() => input.clone(),
                None => self.room(given[number], &input.at.dims),
            };
            copy(steps, input, own.clone(), origin);
            self.views.insert(param, if number < spec.carried { own } else { row(&own) });
        }
        let mut body = vec![Step::Count { counter, to: self.view(block.params[0]) }];
        let (next, rows) = block.results.split_at(spec.carried);
        body.extend(self.block(block, rows, &stacks.iter().map(row).collect::<Vec<_>>(), origin)?);
        self.replace_all(&mut body, next, carried, origin);
        steps.push(Step::Loop { counter, trips, while_true: spec.conditional.then(|| carried[0].clone()), body });
        Ok(())
    }

    /// Copies each value to its place as if all at once: one may be a view of a place that is about to change.
    pub(super) fn replace_all(&mut self, steps: &mut Vec<Step>, values: &[ValueId], places: &[View], origin: &Origin) {
        let mut sources = self.all_views(values);
        for ((source, &value), own) in sources.iter_mut().zip(values).zip(places) {
            if source != own && places.iter().any(|place| place.bag == source.bag) {
                let aside = View { open: source.open.clone(), ..self.room(value, &source.at.dims) };
                copy(steps, std::mem::replace(source, aside.clone()), aside, origin);
            }
        }
        sources.into_iter().zip(places).for_each(|(source, place)| copy(steps, source, place.clone(), origin));
    }
}
