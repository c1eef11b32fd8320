//! The options for pictures and sound.

/// How a picture gets the model's size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Resize {
    /// All of it, whatever its proportions.
    #[default]
    Stretch,
    /// The largest middle part that has the model's proportions.
    Crop,
}

/// An input gets `(x * scale - mean) / std`, of pixels from 0 to 255 or samples from -1 to 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preparation {
    pub resize: Resize,
    pub scale: Option<f32>,
    /// One number, or one for each channel. Empty if it is not given.
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub bgr: bool,
    pub sample_rate: Option<u32>,
}

impl Preparation {
    pub fn is_normalising(&self) -> bool {
        self.scale.is_some() || !self.mean.is_empty() || !self.std.is_empty()
    }
}
