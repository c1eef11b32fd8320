//! The trained fixture gives PyTorch's answers, however it is compiled.

use crate::workbench::{LANGUAGES, Workbench};
use modelc_build::Target;
use modelc_eval::{Tolerance, compare};

fn check_with(options: &str) {
    let bench = Workbench::new();
    bench.digits_case("case", &[("two", "two"), ("five", "five"), ("seven", "seven")]);
    for language in LANGUAGES {
        bench.succeeds(&format!("modelc check case --lang {language} {options}")).prints("1 right").quietly();
    }
}

#[test]
fn on_every_target_that_this_machine_runs() {
    let best = Target::Native.isas()[0];
    let mut targets = vec![Target::Auto, Target::Portable];
    targets.extend(
        [Target::Avx512, Target::Avx2, Target::Neon]
            .into_iter()
            .filter(|target| target.isas() == [best] || (*target == Target::Avx2 && Target::Avx512.isas() == [best])),
    );
    targets.iter().for_each(|target| check_with(&format!("--target {target}")));
}

#[test]
fn small_with_inline_weights() {
    check_with("--optimize size --embed inline --name my-net");
}

#[test]
fn with_threads() {
    check_with("--threads 2");
}

#[test]
fn run_saves_what_it_summarises() {
    let bench = Workbench::new();
    for (way, word, digit) in [("--lang c", "seven", 7), ("--lang rust", "two", 2), ("--reference", "five", 5)] {
        let line = format!("modelc run digits/net.json --input image=digits/samples/{word}.npy --save out {way}");
        bench.succeeds(&line).prints("probabilities: f32[1, 10]").prints(&format!(" at {digit}\n")).quietly();
        let expected = bench.tensor(&format!("digits/samples/{word}.expected.npy"));
        compare(&bench.tensor("out/probabilities.npy"), &expected, Tolerance::Element).unwrap();
    }
}
