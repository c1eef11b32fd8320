//! Gathers and scatters along time whose indices march on evenly: framing, resizing, and overlap-add.

use super::history::inverse;
use super::patterns::{March, Rows};
use super::rewriter::{Result, Rewriter, divide, needs_whole_signal, refuse};
use super::signal::{Fill, Mirror, Pace, Signal};
use super::stepwise::block_shape;
use super::tables::{PROBED_STEPS, Probe};
use modelc_ir::{Dim, ElementType, Node, Op, Reduction, Scalar, Tensor, ValueId};

/// Indices show a long period, such as that of a flat list of frames, in so many of them.
const PROBED_INDICES: usize = 1 << 14;

fn is_irregular() -> super::rewriter::Stop {
    needs_whole_signal("picks steps in no pattern that repeats")
        .help("a resize streams by a whole factor, and without align_corners")
}

/// Frames march along both of their axes, and further along time, unless they are longer than the rest of the signal.
/// They are then still more than the taps of a dilated filter, which look the same.
fn longest_march(indices: &Tensor) -> Option<usize> {
    const MOST_DILATED_TAPS: usize = 7;
    let travel = |&axis: &usize| {
        let rows = Rows::of(indices, axis);
        rows.row(rows.len - 1).iter().zip(rows.row(0)).map(|(last, first)| (last - first) as i64).max()
    };
    let step_to = |position: usize| indices.get(position).to_i128() - indices.get(0).to_i128();
    match *indices.dims() {
        [frames, len @ 2..=usize::MAX] if frames > MOST_DILATED_TAPS && step_to(len) > step_to(1) => Some(0),
        _ => (0..indices.dims().len()).filter(|_| !indices.is_empty()).rev().max_by_key(travel),
    }
}

/// As `[taps, steps]`, a flat list that goes through the whole signal once for each tap.
fn taps_in_turn(indices: &Tensor) -> Option<Tensor> {
    let &[len] = indices.dims() else { return None };
    let steps = (1..len).find(|&step| indices.get(step).to_i128() < indices.get(step - 1).to_i128())?;
    let taps = indices.reshaped([len / steps, steps]).ok()?;
    (steps > 1 && longest_march(&taps) == Some(1)).then_some(taps)
}

impl Rewriter<'_> {
    fn index_probes(&self, indices: ValueId, steps: impl Fn(&[usize]) -> usize) -> Result<Vec<Probe>> {
        if self.whole.fixed.is_none() && !self.whole.graph[indices].is_open() {
            return Err(needs_whole_signal("takes a fixed number of steps from the signal"));
        }
        self.probes(indices, |dims| steps(dims) >= PROBED_STEPS && dims.iter().product::<usize>() >= PROBED_INDICES)
    }

    pub fn gather(&mut self, node: &Node, signal: Signal) -> Result<Signal> {
        let indices = &self.whole.graph[node.inputs[1]].shape;
        let open = indices.iter().position(|dim| !dim.is_constant());
        let mut probes = self.index_probes(node.inputs[1], |dims| dims[open.unwrap_or(0)])?;
        let Some(taps) = taps_in_turn(&probes[0].tensor).filter(|_| open.is_none()) else {
            let axis = open.or_else(|| longest_march(&probes[0].tensor)).ok_or_else(is_irregular)?;
            return self.gather_along(node, signal, &probes, (axis, &indices[axis]));
        };
        let [outer, len] = [0, 1].map(|axis| taps.dims()[axis]);
        probes[0].tensor = taps;
        let apart = self.gather_along(node, signal, &probes, (1, &len.into()))?;
        let (axis, pace) = (apart.axis - 1, Pace { outer, ..apart.pace });
        let shape = block_shape(&self.whole.graph[node.outputs[0]].shape, axis, self.block_len(pace.rate) * outer)?;
        Ok(Signal { value: self.g.reshape(apart.value, shape)?, axis, pace, channels: None, border: None })
    }

    /// `axis` is the time axis of the probed indices, and `size` its size in the model.
    fn gather_along(
        &mut self,
        node: &Node,
        signal: Signal,
        probes: &[Probe],
        (axis, size): (usize, &Dim),
    ) -> Result<Signal> {
        let (whole, rank) = (self.whole, probes[0].tensor.dims().len());
        let len_at =
            |probe: &Probe| whole.size_at(&whole.graph[node.inputs[0]].shape[signal.axis], probe.length).extent();
        let march = March::of(&Rows::of(&probes[0].tensor, axis), len_at(&probes[0])).ok_or_else(is_irregular)?;
        let fits =
            |mirror: Mirror, probe: &Probe| march.foretells(&Rows::of(&probe.tensor, axis), len_at(probe), mirror);
        let agreeing = |&mirror: &Mirror| probes.iter().take_while(|probe| fits(mirror, probe)).count();
        let mirror = Mirror::ALL.into_iter().rev().max_by_key(agreeing).unwrap_or(Mirror::Edge);
        if !self.holds_for(probes, |probe| fits(mirror, probe)) {
            return Err(is_irregular());
        }

        let (period, shift) = (march.period as i64, march.shift as i64);
        let rate = divide(signal.pace.rate, march.shift)? * march.period;
        let periods = (&signal.pace.len - Dim::signed(march.bounds(0..period).1 + 1)).div_floor(march.shift);
        let len = self.len_like(size, periods * march.period)?;
        let before = (-march.bounds(0..period).0).max(0);
        let beyond = |probe: &Probe| {
            let steps = probe.tensor.dims()[axis] as i64;
            march.bounds((steps - period).max(0)..steps).1 + 1 - len_at(probe) as i64
        };
        // Other lengths may leave up to a grain more.
        let after = probes.iter().map(beyond).max().filter(|&after| after > 0);
        let after = after.map_or(0, |after| after as usize + signal.pace.rate);
        let signal = self.bordered(signal, [before as usize, after], Fill::Mirrored(mirror, after))?;
        if (period, shift, rank) == (1, 1, 1) && march.head.is_empty() {
            return Ok(Self::cropped(signal, march.first[0][0] + before, len));
        }

        // The least delay at which all that the first grain of results reads has arrived within that grain.
        let delay_for = |step: i64| {
            let last = march.head.get(step as usize).copied().unwrap_or(march.bounds(step..step + 1).1);
            let arrival = signal.arrival(last + before);
            arrival.div_euclid(signal.pace.rate as i64) * rate as i64 - step
        };
        let delay = (0..(rate + march.head.len()) as i64).map(delay_for).max().unwrap_or(0).max(0);
        let offset = before + signal.pace.delay;
        let back = (-(march.bounds(-delay..period - delay).0 + offset)).max(0);
        let all = self.with_past(&signal, back as usize)?;
        let mut places = self.marching(&march, rate, delay, offset + back, &probes[0].tensor, axis)?;
        if !march.head.is_empty() {
            // How far each of the first steps reads beyond its even index, and nothing for all others.
            let beyond = march.head.iter().zip(&march.first).map(|(own, even)| own - even[0]).chain([0]);
            let beyond = self.g.constant(Tensor::new([march.period + 1], beyond.collect()));
            let steps = self.step_numbers(rate, delay)?;
            let rows = self.g.map([steps], |[step]| step.less(0i64).select(step.like(period), step.min(period)))?;
            let beyond = self.g.op(Op::Gather { axis: 0 }, &[beyond, rows])?;
            places = self.g.map([places, beyond], |[place, beyond]| place + beyond)?;
        }
        let places = self.g.cast(places, ElementType::I32)?;
        let value = self.g.op(Op::Gather { axis: signal.axis }, &[all, places])?;
        let channels = signal.channels.map(|own| if own > signal.axis { own + rank - 1 } else { own });
        Ok(Signal {
            value,
            axis: signal.axis + axis,
            pace: Pace { rate, delay, len, outer: 1 },
            channels,
            border: None,
        })
    }

    /// The `I64` indices of a block, in the shape that `like` has with time along `axis`. They are the same in every block.
    fn marching(
        &mut self,
        march: &March,
        rate: usize,
        delay: i64,
        offset: i64,
        like: &Tensor,
        axis: usize,
    ) -> Result<ValueId> {
        let order = Vec::from_iter([axis].into_iter().chain((0..like.dims().len()).filter(|&other| other != axis)));
        let mut dims = Vec::from_iter(order.iter().map(|&own| like.dims()[own]));
        dims[0] = self.most * rate;
        modelc_ir::limits::check_extents(ElementType::I64, &dims)?;
        if dims.iter().product::<usize>() > 4 * super::MOST_STEPS {
            return Err(refuse("a block of it is too large").help("take fewer steps in each run"));
        }
        let all = (0..dims[0] as i64).flat_map(|step| march.indices(step - delay)).map(|index| index + offset);
        let all = self.g.constant(Tensor::new(dims, all.collect()));
        let all = self.g.transpose(all, &inverse(&order))?;
        Ok(self.g.slice(all, axis, 0, self.block_len(rate), 1)?)
    }

    /// A sum into zeros. What reaches beyond the block waits in a state for the frames that overlap it.
    pub fn overlap_add(&mut self, node: &Node, signal: Signal) -> Result<Signal> {
        let (whole, outer) = (self.whole, signal.pace.outer);
        let by_signal = |probe: Probe| {
            let tensor = probe.tensor.reshaped([outer, probe.tensor.len() / outer])?;
            Ok(Probe { tensor, ..probe })
        };
        let probes = self.index_probes(node.inputs[1], |dims| dims[0] / outer)?;
        let probes = probes.into_iter().map(by_signal).collect::<Result<Vec<_>>>()?;
        let zero = Scalar::zero(self.g[signal.value].ty);
        let is_zeros =
            whole.evaluate(node.inputs[0], probes[0].length).is_ok_and(|data| data.iter().all(|own| own == zero));
        if node.op != (Op::Scatter { reduction: Some(Reduction::Sum) }) || !is_zeros || signal.axis != 0 {
            return Err(needs_whole_signal("writes steps into a tensor, other than by adding them to zeros"));
        }
        let fits =
            |march: &March, probe: &Probe| march.foretells(&Rows::of(&probe.tensor, 1), usize::MAX / 4, Mirror::Edge);
        let march = March::of(&Rows::of(&probes[0].tensor, 1), usize::MAX / 4);
        let march = march.filter(|march| march.bounds(0..march.period as i64).0 >= 0);
        let march =
            march.filter(|march| self.holds_for(&probes, |probe| fits(march, probe))).ok_or_else(is_irregular)?;

        let rate = divide(signal.pace.rate, march.period)? * march.shift;
        let len = self.result_len(self.size(node, 0), &signal.pace, rate, 1)?;
        let late = self.overrun(&signal.pace.len, signal.pace.rate)?;
        let signal = self.settled(&signal, late)?;
        let (apart, mut shape) = (self.apart(&signal)?, self.g[signal.value].shape.clone());
        let updates = self.zeroed_outside(&apart)?;
        let updates = self.g.reshape(updates, shape.clone())?;
        let (own_rate, own_delay) = (signal.pace.rate, signal.pace.delay);
        let (least, most) = march.bounds(-own_delay..own_rate as i64 - own_delay);
        let delay = (-least).max(0);
        let overlap = (most + delay + 1 - rate as i64).max(1) as usize;
        let places = self.marching(&march, own_rate, own_delay, delay, &probes[0].tensor, 1)?;
        let places = self.g.reshape(places, vec![shape[0].clone()])?;

        shape[0] = overlap.into();
        let dims = Vec::from_iter(shape.iter().map(Dim::extent));
        let state = self.state(Tensor::zeros(zero.ty(), dims), "overlap")?;
        let (mut after, fill) = (vec![0; shape.len()], self.g.scalar(zero));
        after[0] = self.most * rate;
        let room = self.g.op(Op::Pad { before: vec![0; shape.len()], after }, &[state, fill])?;
        let sums = self.g.op(node.op.clone(), &[room, places, updates])?;
        let next = self.g.slice(sums, 0, self.block_len(rate), overlap, 1)?;
        self.keep(state, next);
        Ok(signal.with(self.g.slice(sums, 0, 0, self.block_len(rate), 1)?, Pace { rate, delay, len, outer: 1 }))
    }
}
