//! How often each token is drawn, against the probabilities that the settings define.

use modelc_text::runtime::memory::{Memory, STATE_COUNT};
use modelc_text::runtime::sampling::{Sampling, exponential, sample_next};

const DRAWS: usize = 20_000;
const PROBABILITIES: [f32; 6] = [0.1, 0.4, 0.0, 0.05, 0.25, 0.2];

fn shares(how: Sampling, before: &[i32]) -> [f32; 6] {
    let (mut state, mut shares) = ([0; STATE_COUNT], [0.0; 6]);
    for _ in 0..DRAWS {
        let mut memory = Memory {
            facts: &[],
            tables: &[],
            state: &mut state,
            work: &mut [],
            text: &mut [],
            ids: &mut before.to_vec(),
            types: &mut [],
            reply: &mut [],
            logits: &mut PROBABILITIES.map(f32::ln),
            order: &mut [0; 6],
            pending: &mut [],
            samples: &mut [],
        };
        shares[sample_next(&mut memory, &how, before.len()) as usize] += 1.0 / DRAWS as f32;
    }
    shares
}

#[test]
fn tokens_are_drawn_as_often_as_their_weights_say() {
    let warm = Sampling { temperature: 1.0, ..Sampling::default() };
    for (how, weights) in [
        (Sampling::default(), [0.0, 1.0, 0.0, 0.0, 0.0, 0.0]),
        (warm, PROBABILITIES),
        (Sampling { temperature: 0.5, ..warm }, PROBABILITIES.map(|own| own * own)),
        (Sampling { top_k: 2, ..warm }, [0.0, 0.4, 0.0, 0.0, 0.25, 0.0]),
        (Sampling { top_p: 0.7, ..warm }, [0.0, 0.4, 0.0, 0.0, 0.25, 0.2]),
        (Sampling { top_k: 3, top_p: 0.7, ..warm }, [0.0, 0.4, 0.0, 0.0, 0.25, 0.0]),
        (Sampling { min_p: 0.2, ..warm }, [0.1, 0.4, 0.0, 0.0, 0.25, 0.2]),
        (Sampling { repetition_penalty: 2.0, ..warm }, [0.1, 0.16, 0.0, 0.05, 0.25, 0.04]),
    ] {
        let (got, total) = (shares(how, &[1, 5, 1]), weights.iter().sum::<f32>());
        let agrees =
            |(got, weight): (&f32, f32)| if weight == 0.0 { *got == 0.0 } else { (got - weight / total).abs() < 0.012 };
        assert!(got.iter().zip(weights).all(agrees), "{how:?} gives {got:?}");
    }
}

#[test]
fn the_exponential_is_near_the_library_s() {
    for x in (0..7900).map(|n| -0.01 * n as f32) {
        assert!((exponential(x) / x.exp() - 1.0).abs() < 1e-5, "{x}");
    }
}
