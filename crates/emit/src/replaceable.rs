//! Weights that others of the same structure may replace: what moves out of the source, and how their file ends.

use crate::constants::hash;
use modelc_loops::{Action, Module, Port, Space};
use std::fmt::{self, Write};

/// The format of a file that ends with its own checksum, and with a fingerprint of the code that reads it.
const MAGIC: &[u8; 8] = b"modelc\0\x02";
pub const CHECKSUM_BYTES: usize = 16;
/// A scale and a zero point.
const PORT_BYTES: usize = 8;

/// Drops the names inside the model, which differ from one export to the next, and appends each input's and output's
/// scale and zero point to the constants.
pub fn prepare(module: &mut Module) {
    for tensor in &mut module.tensors {
        tensor.name = if tensor.space == Space::Data { "weight" } else { "tensor" }.into();
    }
    forget_layers(&mut module.run);
    forget_layers(&mut module.reset);
    module.data.resize(module.data.len().next_multiple_of(PORT_BYTES), 0);
    for port in module.inputs.iter_mut().chain(&mut module.outputs) {
        let (scale, zero_point) = port.quantization.unwrap_or_default();
        module.data.extend([scale.to_le_bytes(), zero_point.to_le_bytes()].as_flattened());
        port.quantization = port.quantization.and(Some(Default::default()));
    }
}

fn forget_layers(actions: &mut [Action]) {
    for action in actions {
        match action {
            Action::Call(call) => call.layers.clear(),
            Action::If { yes, no, .. } => [yes, no].into_iter().for_each(|branch| forget_layers(branch)),
            Action::Repeat { body, .. } => forget_layers(body),
            Action::Parallel(parts) => parts.iter_mut().for_each(|part| forget_layers(part)),
            Action::Extern(_) | Action::Size(_) | Action::Transfer(_) => {}
        }
    }
}

/// Where the scale of one of the module's inputs or outputs is in the constants. Its zero point follows.
pub fn scale_offset(module: &Module, port: &Port) -> usize {
    let later = module.inputs.iter().chain(&module.outputs).skip_while(|&other| !std::ptr::eq(other, port));
    module.data.len() - PORT_BYTES * later.count()
}

/// Of everything in a prepared module but its weights. Code with the same fingerprint computes the same from the same
/// file, whatever its language and its name.
pub fn fingerprint(module: &mut Module) -> u64 {
    let data = std::mem::take(&mut module.data);
    let mut digest = Digest { state: hash(&data[..module.metadata_bytes]), text: Vec::new() };
    write!(digest, "{} {module:?}", data.len()).expect("hashing cannot fail");
    module.data = data;
    digest.absorb()
}

/// Hashes a text that may be too long to hold.
struct Digest {
    state: u64,
    text: Vec<u8>,
}

impl Digest {
    fn absorb(&mut self) -> u64 {
        self.text.extend(self.state.to_le_bytes());
        self.state = hash(&self.text);
        self.text.clear();
        self.state
    }
}

impl Write for Digest {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.extend_from_slice(text.as_bytes());
        if self.text.len() >= 1 << 16 {
            self.absorb();
        }
        Ok(())
    }
}

/// The checksum, the format and the fingerprint.
pub fn trailer(mut data: &[u8], fingerprint: u64) -> Vec<u8> {
    // Fletcher's, on words: a change of any one or two is noticed, and a microcontroller needs only additions.
    let (mut sum, mut sum_of_sums) = (1u64, 0u64);
    while let &[a, b, c, d, ref rest @ ..] = data {
        sum = sum.wrapping_add(u32::from_le_bytes([a, b, c, d]) as u64);
        (sum_of_sums, data) = (sum_of_sums.wrapping_add(sum), rest);
    }
    [sum.to_le_bytes(), sum_of_sums.to_le_bytes(), *MAGIC, fingerprint.to_le_bytes()].concat()
}
