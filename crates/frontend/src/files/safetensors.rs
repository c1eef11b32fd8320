//! Finds a tensor in a safetensors file, without copying it.

use crate::problem::{Refusal, Result};
use bytes::Bytes;
use modelc_ir::Tensor;
use safetensors::SafeTensors;
use safetensors::tensor::Metadata;

pub(super) struct Archive {
    index: Metadata,
    data: Bytes,
}

impl Archive {
    pub fn open(bytes: &Bytes) -> Result<Self> {
        let (header_len, index) = SafeTensors::read_metadata(bytes).map_err(|error| {
            super::foreign_format(bytes).filter(|_| bytes.get(8) != Some(&b'{')).unwrap_or_else(|| {
                Refusal::new(format!("it is neither a .npy file nor a whole safetensors file ({error})"))
                    .help("if it was cut short or changed on the way, save or download it again")
            })
        })?;
        Ok(Self { index, data: bytes.slice(8 + header_len..) })
    }

    pub fn tensor(&self, key: &str) -> Result<Tensor> {
        let info = self.index.info(key).ok_or_else(|| {
            let keys = self.index.offset_keys();
            Refusal::new(format!("it has no tensor {key:?}")).suggest(key, keys.iter().map(String::as_str))
        })?;
        let ty = crate::numbers::element_type(&info.dtype.to_string())?;
        let (start, end) = info.data_offsets;
        Ok(Tensor::from_bytes(ty, info.shape.clone(), self.data.slice(start..end))?)
    }
}
