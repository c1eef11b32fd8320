//! The order of an integer product's weights.
//!
//! Output channels come in panels. Within one, each channel's weights are cut into chunks that one dot product takes,
//! and the chunks of all its channels take turns.

use crate::Problem;
use crate::weight_order::Order;
use modelc_ir::{ElementType, Op, Strided, Tensor, WindowAxis};

/// The packing of an integer product's weights.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Words {
    /// `[channels of all groups, rows, columns, depth]`
    view: Strided,
    groups: usize,
    /// Neighbouring taps along a row lie together, and only the whole run is filled up to a word.
    joins_taps: bool,
    /// Depthwise weights are single bytes, one tap of a panel after another.
    is_depthwise: bool,
    order: Order,
}

impl Words {
    pub(crate) fn of(problem: &Problem, order: Order) -> Self {
        let (given, is_depthwise) = (&problem.inputs[1].view, problem.is_depthwise());
        let rank = given.rank();
        let (axes, groups, across) = match &problem.op {
            Op::Conv { window, groups } if problem.is_turned() => ([0, 3, 2, 1], *groups, window[0]),
            Op::Conv { window, groups } => ([0, 2, 3, 1], *groups, window.get(1).copied().unwrap_or(WindowAxis::POINT)),
            _ => ([rank - 1, rank, rank, rank - 2], 1, WindowAxis::POINT),
        };
        let dims = axes.map(|axis| given.dims.get(axis).copied().unwrap_or(1));
        let strides = axes.map(|axis| given.strides.get(axis).copied().unwrap_or(0));
        let view = Strided::new(dims.into(), strides.into(), given.offset);
        let joins_taps = across.dilation == 1 || across.size == 1;
        Self { view, groups: if is_depthwise { 1 } else { groups }, joins_taps, is_depthwise, order }
    }

    pub(super) fn groups(&self) -> usize {
        self.groups
    }

    /// Output channels of a group.
    pub(super) fn columns(&self) -> usize {
        self.view.dims[0] / self.groups
    }

    /// Input channels of a group.
    pub(super) fn channels(&self) -> usize {
        self.view.dims[3]
    }

    /// A row of the window is so many runs of so many elements.
    pub(super) fn runs(&self) -> (usize, usize) {
        if self.joins_taps { (1, self.view.dims[2] * self.channels()) } else { (self.view.dims[2], self.channels()) }
    }

    pub(super) fn row_words(&self) -> usize {
        self.runs().0 * self.runs().1.div_ceil(4)
    }

    /// The words of one output channel.
    pub(super) fn depth(&self) -> usize {
        (self.view.dims[1] * self.row_words()).next_multiple_of(self.order.chunk)
    }

    pub(super) fn header_words(&self) -> usize {
        if self.order.has_corrections { self.order.panel } else { 0 }
    }

    pub(super) fn panel_bytes(&self) -> usize {
        match self.is_depthwise {
            true => self.view.dims[1] * self.view.dims[2] * self.order.panel,
            false => 4 * (self.header_words() + self.depth() * self.order.panel),
        }
    }

    pub(super) fn panels(&self) -> usize {
        self.columns().div_ceil(self.order.panel)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.groups * self.panels() * self.panel_bytes()
    }

    /// For each weight of a channel, where it lies in the source and where in the panel.
    fn moves(&self) -> Vec<(isize, usize)> {
        let (Strided { dims, strides, .. }, Order { panel, chunk, .. }) = (&self.view, self.order);
        let run = self.runs().1;
        let place = |n: usize| {
            let (row, along) = (n / (dims[2] * dims[3]), n % (dims[2] * dims[3]));
            let from = row as isize * strides[1]
                + (along / dims[3]) as isize * strides[2]
                + (n % dims[3]) as isize * strides[3];
            let k = 4 * row * self.row_words() + along / run * run.next_multiple_of(4) + along % run;
            let to = 4 * self.header_words() + k / (4 * chunk) * (4 * chunk * panel) + k % (4 * chunk);
            (from, if self.is_depthwise { n * panel } else { to })
        };
        (0..dims[1..].iter().product()).map(place).collect()
    }

    /// Plain loops over slices: build scripts run this unoptimised.
    pub(crate) fn arrange(&self, source: &[u8]) -> Tensor {
        let (moves, mut packed) = (self.moves(), vec![0u8; self.bytes()]);
        let (moves, count, panel) = (&moves[..], moves.len(), self.order.panel);
        for channel in 0..self.view.dims[0] {
            let (group, column) = (channel / self.columns(), channel % self.columns());
            let to = &mut packed[(group * self.panels() + column / panel) * self.panel_bytes()..];
            let first = self.view.offset + channel as isize * self.view.strides[0];
            let lane = column % panel * if self.is_depthwise { 1 } else { 4 * self.order.chunk };
            let (mut sum, mut n) = (0i32, 0);
            while n < count {
                let weight = source[(first + moves[n].0) as usize];
                to[lane + moves[n].1] = weight;
                (sum, n) = (sum.wrapping_add(weight as i8 as i32), n + 1);
            }
            if self.order.has_corrections && !self.is_depthwise {
                to[4 * (column % panel)..][..4].copy_from_slice(&sum.wrapping_mul(-128).to_le_bytes());
            }
        }
        Tensor::from_bytes(ElementType::I8, [packed.len()], packed).expect("bytes are elements")
    }
}
