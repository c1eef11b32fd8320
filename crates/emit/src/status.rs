//! The errors of the generated code, which both languages number and word alike.

use modelc_loops::Module;

/// Names and messages, in the order of their codes from one.
const ERRORS: [(&str, &str); 8] = [
    ("ARENA", "the arena is too small, or not initialised"),
    ("INDEX", "an index in the data is out of range"),
    ("SHAPE", "a tensor is missing or has the wrong size"),
    ("IO", "reading or writing a file failed"),
    ("WEIGHTS", "the weights do not belong to this code"),
    ("CPU", "this processor lacks the instructions that the model was built for"),
    ("EXTERN", "an operator that the user supplies failed"),
    ("RESOURCE", "the system could not start a thread"),
];

/// Those that the module can give, each with its code.
pub fn errors(module: &Module) -> Vec<(usize, (&'static str, &'static str))> {
    let mut errors = Vec::from_iter((1..).zip(ERRORS));
    if module.is_for_gpu() {
        // It has no threads to start, so what it may lack is memory.
        errors[7] = (8, ("RESOURCE", "there is too little memory, on the GPU or the host"));
        errors.push((10, ("NO_GPU", "there is no GPU that this program can use")));
        errors.push((11, ("CUDA", "a call of CUDA, cuDNN or cuBLAS failed")));
    } else if module.self_test.is_some() {
        errors.push((9, ("SELF_TEST", "the self-test got other outputs than it should")));
    }
    errors.extend(
        module.text.is_some().then_some((12, ("TEXT", "the text is not UTF-8, or names no language of the model"))),
    );
    errors
}
