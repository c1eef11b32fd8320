//! The primitives that move elements without looking at them.

use crate::Result;
use crate::arithmetic::{binary, check_index};
use crate::number::operator;
use modelc_ir::{Reduction, Tensor};
use std::ops::Range;

/// Part of a walk over a tensor: how many elements, and how far apart they are in row-major order.
type Axis = (usize, isize);

fn axes_of(x: &Tensor) -> Vec<Axis> {
    let dims = x.dims();
    (0..dims.len()).map(|axis| (dims[axis], dims[axis + 1..].iter().product::<usize>() as isize)).collect()
}

pub fn transpose(x: &Tensor, order: &[usize]) -> Result<Tensor> {
    let axes = axes_of(x);
    walk(x, 0, order.iter().map(|&axis| axes[axis]).collect())
}

pub fn slice(x: &Tensor, starts: &[usize], steps: &[isize], dims: &[usize]) -> Result<Tensor> {
    let axes = axes_of(x);
    let first = starts.iter().zip(&axes).map(|(&start, axis)| start as isize * axis.1).sum();
    walk(x, first, (0..dims.len()).map(|axis| (dims[axis], axes[axis].1.saturating_mul(steps[axis]))).collect())
}

pub fn broadcast(x: &Tensor, dims: &[usize]) -> Result<Tensor> {
    walk(x, 0, broadcast_axes(x, dims))
}

fn broadcast_axes(x: &Tensor, dims: &[usize]) -> Vec<Axis> {
    let axes = [vec![(1, 0); dims.len() - x.dims().len()], axes_of(x)].concat();
    dims.iter().zip(axes).map(|(&to, (from, step))| (to, if from == 1 { 0 } else { step })).collect()
}

/// Those elements of `x` broadcast to `dims` that have these row-major positions, as a list.
pub fn broadcast_part(x: &Tensor, dims: &[usize], part: Range<usize>) -> Result<Tensor> {
    let (size, bytes) = (x.ty().bytes(), x.bytes());
    let axes = merged(broadcast_axes(x, dims));
    let (&(row, step), outer) = axes.split_last().unwrap_or((&(1, 1), &[]));
    if outer.is_empty() && step == 1 {
        return Ok(Tensor::from_bytes(x.ty(), [part.len()], bytes.slice(part.start * size..part.end * size))?);
    }
    let (mut out, mut at) = (Vec::with_capacity(part.len() * size), part.start);
    while at < part.end {
        let (mut from, mut rest) = (at % row * step as usize, at / row);
        for &(count, step) in outer.iter().rev() {
            (from, rest) = (from + rest % count * step as usize, rest / count);
        }
        let (len, start) = ((row - at % row).min(part.end - at), out.len());
        out.extend_from_slice(&bytes[from * size..][..if step == 0 { size } else { len * size }]);
        // One element is repeated by doubling.
        while out.len() < start + len * size {
            out.extend_from_within(start..out.len().min(2 * start + len * size - out.len()));
        }
        at += len;
    }
    Ok(Tensor::from_bytes(x.ty(), [part.len()], out)?)
}

/// The same walk in the fewest axes.
fn merged(axes: Vec<Axis>) -> Vec<Axis> {
    let mut merged: Vec<Axis> = Vec::new();
    for (count, step) in axes.into_iter().filter(|axis| axis.0 != 1) {
        match merged.last_mut() {
            Some(outer) if outer.1 == step * count as isize => *outer = (outer.0 * count, step),
            _ => merged.push((count, step)),
        }
    }
    merged
}

fn walk(x: &Tensor, first: isize, axes: Vec<Axis>) -> Result<Tensor> {
    let dims: Vec<usize> = axes.iter().map(|axis| axis.0).collect();
    let (len, size) = (dims.iter().product::<usize>(), x.ty().bytes());
    if len == 0 {
        return Ok(Tensor::zeros(x.ty(), dims));
    }
    let merged = merged(axes);
    if let [] | [(_, 1)] = merged[..] {
        return Ok(Tensor::from_bytes(x.ty(), dims, x.bytes().slice(first as usize * size..).slice(..len * size))?);
    }
    let mut out = vec![0; len * size];
    match size {
        1 => copy::<1>(x.bytes().as_chunks().0, first, &merged, out.as_chunks_mut().0),
        2 => copy::<2>(x.bytes().as_chunks().0, first, &merged, out.as_chunks_mut().0),
        4 => copy::<4>(x.bytes().as_chunks().0, first, &merged, out.as_chunks_mut().0),
        _ => copy::<8>(x.bytes().as_chunks().0, first, &merged, out.as_chunks_mut().0),
    }
    Ok(Tensor::from_bytes(x.ty(), dims, out)?)
}

fn copy<const SIZE: usize>(from: &[[u8; SIZE]], mut at: isize, axes: &[Axis], out: &mut [[u8; SIZE]]) {
    match *axes {
        [] => out[0] = from[at as usize],
        [(count, 1)] => out.copy_from_slice(&from[at as usize..][..count]),
        [(_, 0)] => out.fill(from[at as usize]),
        [(count, step)] => {
            let mut i = 0;
            while i < count {
                out[i] = from[at as usize];
                (i, at) = (i + 1, at + step);
            }
        }
        [(count, step), ref inner @ ..] => {
            for part in out.chunks_exact_mut(out.len() / count) {
                copy(from, at, inner, part);
                at += step;
            }
        }
    }
}

/// The bytes of one position along `axis`, with all the axes after it.
fn row_bytes(x: &Tensor, axis: usize) -> usize {
    x.dims()[axis + 1..].iter().product::<usize>() * x.ty().bytes()
}

pub fn concat(parts: &[Tensor], axis: usize) -> Result<Tensor> {
    let mut dims = parts[0].dims().to_vec();
    dims[axis] = parts.iter().map(|part| part.dims()[axis]).sum();
    let blocks: Vec<(&[u8], usize)> =
        parts.iter().map(|part| (&part.bytes()[..], part.dims()[axis] * row_bytes(part, axis))).collect();
    let mut out = Vec::with_capacity(parts.iter().map(|part| part.bytes().len()).sum());
    for outer in 0..dims[..axis].iter().product() {
        blocks.iter().for_each(|&(bytes, block)| out.extend_from_slice(&bytes[outer * block..][..block]));
    }
    Ok(Tensor::from_bytes(parts[0].ty(), dims, out)?)
}

pub fn pad(x: &Tensor, value: &Tensor, before: &[usize], after: &[usize]) -> Result<Tensor> {
    (0..before.len()).filter(|&axis| before[axis] + after[axis] > 0).try_fold(x.clone(), |x, axis| {
        let border = |width| broadcast(value, &[&x.dims()[..axis], &[width], &x.dims()[axis + 1..]].concat());
        concat(&[border(before[axis])?, x.clone(), border(after[axis])?], axis)
    })
}

pub fn positions(indices: &Tensor, size: usize) -> Result<Vec<usize>> {
    indices.iter().map(|index| check_index(index.to_i128() as i64, size as i64)).collect()
}

pub fn gather(data: &Tensor, indices: &Tensor, axis: usize, dims: &[usize]) -> Result<Tensor> {
    let (size, row, bytes) = (data.dims()[axis], row_bytes(data, axis), &data.bytes()[..]);
    let positions = positions(indices, size)?;
    let mut out = Vec::with_capacity(dims.iter().product::<usize>() * data.ty().bytes());
    for outer in 0..dims[..axis].iter().product() {
        for position in &positions {
            out.extend_from_slice(&bytes[(outer * size + position) * row..][..row]);
        }
    }
    Ok(Tensor::from_bytes(data.ty(), dims, out)?)
}

pub fn scatter(data: &Tensor, indices: &Tensor, updates: &Tensor, reduction: Option<Reduction>) -> Result<Tensor> {
    let row: usize = data.dims()[1..].iter().product();
    let mut out: Vec<_> = data.iter().collect();
    for (number, position) in positions(indices, data.dims()[0])?.into_iter().enumerate() {
        for (i, old) in out[position * row..][..row].iter_mut().enumerate() {
            let new = updates.get(number * row + i);
            *old = reduction.map_or(Ok(new), |reduction| binary(operator(reduction), *old, new))?;
        }
    }
    Ok(Tensor::from_fn(data.ty(), data.dims(), |i| out[i]))
}
