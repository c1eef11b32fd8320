//! How the options for pictures and sound are spelled.

use clap::{Args, ValueEnum};
use modelc_frontend::fraction;
use modelc_inputs::Preparation;

const HEADING: &str = "Pictures and sound";

#[derive(Args)]
pub struct PreparationOptions {
    /// How a picture gets the model's size
    #[arg(help_heading = HEADING, long, value_enum, default_value = "stretch")]
    resize: Resize,
    /// What pixels (0 to 255) or samples (-1 to 1) are multiplied by [default: 1/255 for pixels, or 1]
    #[arg(help_heading = HEADING, long, value_name = "X", value_parser = fraction, allow_hyphen_values = true)]
    scale: Option<f32>,
    /// What is then taken off: one number, or one for each channel
    #[arg(help_heading = HEADING, long, value_name = "X,..", value_delimiter = ',', value_parser = fraction, allow_hyphen_values = true)]
    mean: Vec<f32>,
    /// What that is divided by
    #[arg(help_heading = HEADING, long, value_name = "X,..", value_delimiter = ',', value_parser = fraction)]
    std: Vec<f32>,
    /// The model takes blue first
    #[arg(help_heading = HEADING, long)]
    bgr: bool,
    /// The rate that the model expects; sound is resampled to it [default: what the model or its folder says]
    #[arg(help_heading = HEADING, long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..))]
    sample_rate: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Resize {
    /// All of it, whatever its proportions
    Stretch,
    /// The largest middle part that has the model's proportions
    Crop,
}

impl From<PreparationOptions> for Preparation {
    fn from(PreparationOptions { resize, scale, mean, std, bgr, sample_rate }: PreparationOptions) -> Self {
        let resize = match resize {
            Resize::Stretch => modelc_inputs::Resize::Stretch,
            Resize::Crop => modelc_inputs::Resize::Crop,
        };
        Self { resize, scale, mean, std, bgr, sample_rate }
    }
}
