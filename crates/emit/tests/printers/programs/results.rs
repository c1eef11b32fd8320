//! Runs a model with no input, and hands over the bytes of its one output.

#[path = "models/net.rs"]
mod net;

fn output() -> Vec<u8> {
    let mut output = vec![0xa5a5_a5a5_a5a5_a5a5; net::OUTPUTS[0].len];
    if let Err(error) = net::Model::new().run(&mut output) {
        std::process::exit(error.code());
    }
    output.into_iter().flat_map(u64::to_le_bytes).collect()
}

#[unsafe(no_mangle)]
extern "C" fn results() -> *const u8 {
    output().leak().as_ptr()
}

fn main() {
    std::io::Write::write_all(&mut std::io::stdout(), &output()).unwrap();
}
