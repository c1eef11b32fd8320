//! Where a tensor's elements lie: an order of axes, and the strides that follow from it and from views.

use crate::Op;

/// The axes of a dense tensor, outermost first. `[0, 2, 3, 1]` stores an NCHW tensor channels-last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout(pub Vec<usize>);

impl Layout {
    pub fn row_major(rank: usize) -> Self {
        Self((0..rank).collect())
    }

    pub fn channels_last(rank: usize) -> Self {
        Self::row_major(rank).with_innermost(1)
    }

    pub fn with_innermost(mut self, axis: usize) -> Self {
        self.0.retain(|&other| other != axis);
        self.0.push(axis);
        self
    }
}

/// Element `[i, j, ..]` lies at `offset + i * strides[0] + j * strides[1] + ..`, counted in elements.
/// An axis of size 1 has stride 0, so that equal arrangements compare equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Strided {
    pub dims: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: isize,
}

impl Strided {
    pub fn new(dims: Vec<usize>, mut strides: Vec<isize>, offset: isize) -> Self {
        strides.iter_mut().zip(&dims).filter(|(_, dim)| **dim == 1).for_each(|(stride, _)| *stride = 0);
        Self { dims, strides, offset }
    }

    pub fn dense(dims: &[usize], layout: &Layout) -> Self {
        let (mut strides, mut step) = (vec![0; dims.len()], 1);
        for &axis in layout.0.iter().rev() {
            strides[axis] = step;
            step *= dims[axis].max(1) as isize;
        }
        Self::new(dims.to_vec(), strides, 0)
    }

    pub fn row_major(dims: &[usize]) -> Self {
        Self::dense(dims, &Layout::row_major(dims.len()))
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    pub fn len(&self) -> usize {
        self.dims.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// From the lowest position that an element has to just past the highest.
    pub fn span(&self) -> std::ops::Range<isize> {
        if self.is_empty() {
            return self.offset..self.offset;
        }
        let ends = self.dims.iter().zip(&self.strides).map(|(&dim, stride)| (dim as isize - 1) * stride);
        ends.fold(self.offset..self.offset + 1, |span, end| span.start + end.min(0)..span.end + end.max(0))
    }

    /// Whether neighbours along the axis are neighbours in memory.
    pub fn is_contiguous(&self, axis: usize) -> bool {
        self.dims[axis] == 1 || self.strides[axis] == 1
    }

    pub fn is_row_major(&self) -> bool {
        self.is_empty() || self.strides == Self::row_major(&self.dims).strides
    }

    /// Whether the elements fill their span exactly, in some order of axes.
    pub fn is_dense(&self) -> bool {
        self.is_empty() || self.strides == Self::dense(&self.dims, &self.layout()).strides
    }

    /// The order of axes by falling stride. Axes that do not move come first.
    pub fn layout(&self) -> Layout {
        let mut axes: Vec<usize> = (0..self.rank()).collect();
        axes.sort_by_key(|&axis| (self.strides[axis] != 0, -self.strides[axis].abs()));
        Layout(axes)
    }

    pub fn transposed(&self, axes: &[usize]) -> Self {
        let (dims, strides) = axes.iter().map(|&axis| (self.dims[axis], self.strides[axis])).unzip();
        Self { dims, strides, offset: self.offset }
    }

    pub fn broadcast(&self, dims: &[usize]) -> Self {
        let added = std::iter::repeat_n(0, dims.len() - self.rank());
        Self::new(dims.to_vec(), added.chain(self.strides.iter().copied()).collect(), self.offset)
    }

    pub fn sliced(&self, starts: &[usize], steps: &[isize], dims: &[usize]) -> Self {
        let skipped: isize = starts.iter().zip(&self.strides).map(|(&start, stride)| start as isize * stride).sum();
        let strides = self.strides.iter().zip(steps).map(|(stride, step)| stride.saturating_mul(*step)).collect();
        Self::new(dims.to_vec(), strides, self.offset + skipped)
    }

    /// `len` elements of one axis, from `start` on.
    pub fn narrowed(&self, axis: usize, start: usize, len: usize) -> Self {
        let mut dims = self.dims.clone();
        dims[axis] = len;
        Self::new(dims, self.strides.clone(), self.offset + start as isize * self.strides[axis])
    }

    /// The same elements in the same row-major order under other dims, if strides can express that.
    pub fn reshaped(&self, dims: &[usize]) -> Option<Self> {
        if self.is_empty() {
            return Some(Self { offset: self.offset, ..Self::row_major(dims) });
        }
        let mut old = self.dims.iter().zip(&self.strides).rev().filter(|(dim, _)| **dim > 1);
        let mut strides = vec![0; dims.len()];
        // A run of old axes that lie evenly in memory: what is left of it, and the step to its next part.
        let (mut left, mut step) = (1, 0);
        for (stride, &dim) in strides.iter_mut().zip(dims).rev() {
            while left % dim != 0 {
                let (&outer, &outer_stride) = old.next()?;
                if left == 1 {
                    step = outer_stride;
                } else if outer_stride != step * left as isize {
                    return None;
                }
                left *= outer;
            }
            *stride = step;
            left /= dim;
            step *= dim as isize;
        }
        Some(Self::new(dims.to_vec(), strides, self.offset))
    }

    /// What a view primitive makes of this arrangement; none for a reshape that needs a copy, or for no view.
    pub fn viewed(&self, op: &Op) -> Option<Self> {
        let extents = |shape: &[crate::Dim]| shape.iter().map(crate::Dim::extent).collect::<Vec<_>>();
        match op {
            Op::Reshape { shape } => self.reshaped(&extents(shape)),
            Op::Transpose { axes } => Some(self.transposed(axes)),
            Op::Slice { starts, steps, shape } => Some(self.sliced(&extents(starts), steps, &extents(shape))),
            Op::Broadcast { shape } => Some(self.broadcast(&extents(shape))),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reshapes_are_free_only_where_strides_allow() {
        let image = Strided::dense(&[1, 6, 4, 5], &Layout::channels_last(4));
        assert_eq!(image.reshaped(&[1, 6, 20]).unwrap().strides, [0, 1, 6]);
        assert_eq!(image.reshaped(&[2, 3, 2, 10]).unwrap().strides, [3, 1, 60, 6]);
        assert_eq!(image.reshaped(&[24, 5]), None);
        assert_eq!(image.narrowed(3, 1, 2).reshaped(&[6, 8]), None);
        assert_eq!(Strided::row_major(&[3]).broadcast(&[2, 2, 3]).reshaped(&[4, 3]).unwrap().strides, [0, 1]);
    }

    #[test]
    fn a_backward_slice_spans_what_it_reads() {
        assert_eq!(Strided::row_major(&[4, 5]).sliced(&[3, 1], &[-2, 1], &[2, 3]).span(), 6..19);
    }
}
