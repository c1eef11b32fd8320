// Serves the text calls of net.rs on stdin and stdout. mod.rs has the protocol.

mod net;

use std::io::{Read, Write};
use std::ops::ControlFlow;

const ABOUT: &[u8] = &[/* ABOUT */];

#[cfg(all(unix, target_pointer_width = "64"))]
fn weights(path: &std::ffi::OsStr) -> &'static [u8] {
    extern "C" {
        fn mmap(at: *mut u8, bytes: usize, protection: i32, flags: i32, file: i32, offset: i64) -> *const u8;
    }
    let (file, [readable, private]) = (std::fs::File::open(path).expect("the weights"), [1, 2]);
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(&file);
    // SAFETY: nothing writes the file, and the map stays to the end.
    let all = unsafe { mmap(std::ptr::null_mut(), net::WEIGHTS_BYTES, readable, private, descriptor, 0) };
    assert!(all as isize != -1, "cannot map the weights");
    unsafe { std::slice::from_raw_parts(all, net::WEIGHTS_BYTES) }
}

#[cfg(not(all(unix, target_pointer_width = "64")))]
fn weights(path: &std::ffi::OsStr) -> &'static [u8] {
    std::fs::read(path).expect("the weights").leak()
}

fn put(kind: u32, body: &[u8]) -> ControlFlow<()> {
    let (frame, mut out) = ([&kind.to_le_bytes(), &(body.len() as u32).to_le_bytes(), body].concat(), std::io::stdout());
    if out.write_all(&frame).and_then(|()| out.flush()).is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

fn put_text(text: &str) -> ControlFlow<()> {
    put(0, text.as_bytes())
}

fn put_numbers<T: Copy>(numbers: &[T], bytes: fn(T) -> [u8; 4]) {
    let _ = put(1, &Vec::from_iter(numbers.iter().flat_map(|&number| bytes(number))));
}

fn take(bytes: usize) -> Option<Vec<u8>> {
    let mut all = vec![0; bytes];
    std::io::stdin().read_exact(&mut all).ok().map(|()| all)
}

fn numbers<T>(bytes: &[u8], number: fn([u8; 4]) -> T) -> Vec<T> {
    bytes.chunks(4).map(|four| number(four.try_into().expect("whole numbers"))).collect()
}

fn text(bytes: &[u8]) -> Result<&str, net::Error> {
    std::str::from_utf8(bytes).map_err(|_| net::Error::TEXT)
}

#[cfg(has_generate)]
fn sampling(bytes: &[u8]) -> net::Sampling {
    let (floats, words) = (numbers(bytes, f32::from_le_bytes), numbers(bytes, u32::from_le_bytes));
    net::Sampling { temperature: floats[0], top_k: words[1], top_p: floats[2], min_p: floats[3], repetition_penalty: floats[4], max_tokens: words[5] }
}

#[allow(unused_variables, unreachable_code)]
fn serve(model: &mut net::Model<impl net::Arena>, call: u32, first: &[u8], second: &[u8], results: &mut [f32]) -> Result<(), net::Error> {
    let count: usize = match call {
        0 => return put(0, ABOUT).continue_value().ok_or(net::Error::IO),
        1 => {
            let mut ids = vec![0; model.count_tokens(text(first)?)?];
            return model.tokenize(text(first)?, &mut ids).map(|_| put_numbers(&ids, i32::to_le_bytes));
        }
        2 => return model.detokenize(&numbers(first, i32::from_le_bytes), put_text),
        #[cfg(has_embed)]
        3 => model.embed(text(first)?, results).and(Ok(net::EMBEDDING_LEN))?,
        #[cfg(has_classify)]
        3 => model.classify(text(first)?, results).and(Ok(net::LABELS.len()))?,
        #[cfg(has_classify)]
        4 => model.classify_pair(text(first)?, text(second)?, results).and(Ok(net::LABELS.len()))?,
        #[cfg(has_tag)]
        3 => model.tag(text(first)?, results)? * net::LABELS.len(),
        #[cfg(any(has_generate, has_transcribe))]
        5..=7 => {
            let outcome = match call {
                #[cfg(has_generate)]
                5 => model.generate(text(first)?, &sampling(second), put_text),
                #[cfg(has_chat)]
                6 => model.chat(text(first)?, &sampling(second), put_text),
                #[cfg(has_transcribe)]
                7 => model.transcribe(&numbers(first, f32::from_le_bytes), Some(text(second)?).filter(|code| !code.is_empty()), put_text),
                _ => Err(net::Error::SHAPE),
            };
            put_numbers(model.reply_tokens(), i32::to_le_bytes);
            return outcome;
        }
        #[cfg(has_generate)]
        8 => return Ok(model.seed(u64::from_le_bytes(first.try_into().expect("a seed")))),
        9 => return Ok(model.reset()),
        #[cfg(has_generate)]
        10 => return model.set_dim("seq", first.len() / 4).and_then(|()| model.run(&numbers(first, i32::from_le_bytes), results)),
        _ => return Err(net::Error::SHAPE),
    };
    Ok(put_numbers(&results[..count], f32::to_le_bytes))
}

fn main() {
    let (mut arena, mut results) = (vec![std::mem::MaybeUninit::uninit(); net::ARENA_BYTES], vec![0.0; MOST_RESULTS]);
    let weights = weights(&std::env::args_os().nth(1).expect("the weights"));
    let mut model = net::Model::with_arena_and_weights(&mut arena, weights).unwrap_or_else(|error| {
        eprintln!("{error}");
        std::process::exit(1)
    });
    let _ = put(2, &[0; 4]);
    while let Some(head) = take(12).map(|head| numbers(&head, u32::from_le_bytes)) {
        let Some((first, second)) = take(head[1] as usize).zip(take(head[2] as usize)) else { return };
        let status = serve(&mut model, head[0], &first, &second, &mut results).map_or_else(net::Error::code, |()| 0);
        let _ = put(2, &status.to_le_bytes());
    }
}
