//! Cuts whole signals into the calls of a streaming model, and joins what those give.

use crate::{Error, Result, apply, initial_states, run};
use modelc_ir::{BlockAnswer, BlockCall, Graph, Op, Scalar, Streaming, Tensor, Track};

/// The calls that take the signals and drain the tails. `sizes` gives each block's steps at the leading input, without end.
/// What lies past the end is NaN or the highest number, which must reach no result.
pub fn cut_into_blocks(
    streaming: &Streaming,
    signals: &[Tensor],
    sizes: impl IntoIterator<Item = usize>,
) -> Result<Vec<BlockCall>> {
    let length = signals[streaming.leader].dims()[streaming.leading().axis];
    let (mut calls, mut done, needed) = (Vec::<BlockCall>::new(), 0, streaming.grains_to_drain(length));
    for size in sizes {
        let (grains, left) = (size / streaming.grain, length.saturating_sub(done * streaming.grain));
        let block = |(signal, track): (&Tensor, &Option<Track>)| {
            let Some(track) = track else { return Ok(signal.clone()) };
            let (rank, ty) = (signal.dims().len(), signal.ty());
            let [start, end] = [done, done + grains].map(|at| (at * track.rate).min(signal.dims()[track.axis]));
            let mut after = vec![0; rank];
            after[track.axis] = grains * track.rate - (end - start);
            let filler = Tensor::scalar(if ty.is_float() { Scalar::from_f64(ty, f64::NAN) } else { ty.highest() });
            let pad = Op::Pad { before: vec![0; rank], after };
            Ok(apply(&pad, &[signal.along(track.axis, start..end), filler])?.remove(0))
        };
        let inputs = signals.iter().zip(&streaming.inputs).map(block).collect::<Result<_>>()?;
        calls.push(BlockCall { inputs, last_steps: (left <= size).then_some(left) });
        done += grains;
        if left <= size && done >= needed {
            break;
        }
    }
    Ok(calls)
}

/// The outputs of the whole signal: without the delay, and up to where the flushes say that they end.
pub fn join_blocks(streaming: &Streaming, answers: &[BlockAnswer]) -> Result<Vec<Tensor>> {
    let is_drained = |answer: &BlockAnswer| answer.flushed.as_ref().is_some_and(|(is_last, _)| *is_last);
    if answers.iter().position(is_drained) != Some(answers.len().saturating_sub(1)) {
        return Err(Error::Refused("the flushes do not end with the tail".into()));
    }
    let joined = |(output, track): (usize, &Option<Track>)| {
        let Some(track) = track else { return Ok(answers[0].outputs[output].clone()) };
        let part = |answer: &BlockAnswer| match &answer.flushed {
            Some((_, steps)) => answer.outputs[output].along(track.axis, 0..steps[output]),
            None => answer.outputs[output].clone(),
        };
        let all = apply(&Op::Concat { axis: track.axis }, &Vec::from_iter(answers.iter().map(part)))?.remove(0);
        let len = all.dims()[track.axis];
        Ok(all.along(track.axis, track.delay.min(len)..len))
    };
    streaming.outputs.iter().enumerate().map(joined).collect()
}

/// Makes the calls in the interpreter, from fresh state.
pub fn run_blocks(graph: &Graph, streaming: &Streaming, calls: &[BlockCall]) -> Result<Vec<BlockAnswer>> {
    let mut states = initial_states(graph);
    let answer = |call: &BlockCall| {
        let mut numbers = states[0].to_vec::<i64>();
        if let Some(steps) = call.last_steps.filter(|_| numbers[Streaming::END] < 0) {
            numbers[Streaming::END] = numbers[Streaming::CLOCK] * streaming.grain as i64 + steps as i64;
            states[0] = Tensor::new([numbers.len()], numbers);
        }
        let mut outputs = run(graph, &[&call.inputs[..], &states].concat())?;
        states = outputs.split_off(graph.output_names.len());
        let numbers = states[0].to_vec::<i64>();
        let steps = numbers[Streaming::GIVEN..].iter().map(|&steps| steps as usize).collect();
        Ok(BlockAnswer { outputs, flushed: call.last_steps.map(|_| (numbers[Streaming::IS_DRAINED] != 0, steps)) })
    };
    calls.iter().map(answer).collect()
}
