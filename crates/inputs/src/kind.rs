//! What a file holds.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// NumPy's or ONNX's.
    Tensor,
    Picture,
    Sound,
    Table,
    Json,
}

impl Kind {
    /// By its extension. Formats that have no decoder count too, so that they are refused and not overlooked.
    pub fn by_name(file: &Path) -> Option<Self> {
        Some(match file.extension()?.to_str()?.to_lowercase().as_str() {
            "npy" | "pb" => Self::Tensor,
            "png" | "jpg" | "jpeg" | "jfif" => Self::Picture,
            "avif" | "bmp" | "gif" | "heic" | "pgm" | "ppm" | "tif" | "tiff" | "webp" => Self::Picture,
            "wav" | "wave" | "flac" | "mp3" | "oga" | "ogg" | "aif" | "aifc" | "aiff" => Self::Sound,
            "aac" | "m4a" | "opus" | "wma" => Self::Sound,
            "csv" | "tsv" | "txt" => Self::Table,
            "json" => Self::Json,
            _ => return None,
        })
    }

    /// Whether a [`Preparation`](crate::Preparation) applies to it.
    pub fn is_media(self) -> bool {
        matches!(self, Self::Picture | Self::Sound)
    }
}
