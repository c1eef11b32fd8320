//! The files of LightGBM and XGBoost. Reading them takes the feature `forests`.

#[cfg(feature = "forests")]
mod booster;
#[cfg(feature = "forests")]
mod lightgbm;
#[cfg(feature = "forests")]
mod ubjson;
#[cfg(feature = "forests")]
mod xgboost;

use crate::network::Network;
use crate::problem::{Refusal, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Format {
    LightGbm,
    XgboostJson,
    XgboostBinary,
}

pub(crate) fn recognised(bytes: &[u8]) -> Option<Format> {
    let head = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(512)]).0;
    let mut words = head.split_whitespace();
    let tight = String::from_iter(words.clone());
    match words.next()? {
        "tree" if head.contains("version=") => Some(Format::LightGbm),
        _ if tight.starts_with('{') && tight.contains("\"learner\":{") => Some(Format::XgboostJson),
        _ if head.starts_with('{') && head.contains("\x07learner{") => Some(Format::XgboostBinary),
        _ => None,
    }
}

#[cfg(feature = "forests")]
pub(crate) fn read(bytes: &[u8], format: Format) -> Result<Network> {
    let text = || encoding_rs::UTF_8.decode(bytes).0;
    let booster = match format {
        Format::LightGbm => lightgbm::read(&text()),
        Format::XgboostJson => xgboost::json(&text()).and_then(|document| xgboost::read(&document)),
        Format::XgboostBinary => ubjson::read(bytes).and_then(|document| xgboost::read(&document)),
    };
    let help = "if the file was cut short or changed on the way, save it again with save_model";
    booster.map(booster::Booster::network).map_err(|own| Refusal { help: own.help.or(Some(help.into())), ..own })
}

#[cfg(not(feature = "forests"))]
pub(crate) fn read(_: &[u8], _: Format) -> Result<Network> {
    Err(Refusal::new(
        "it is a model of LightGBM or XGBoost, and modelc-build was built without the code that reads those",
    )
    .help("give it features = [\"forests\"] in Cargo.toml"))
}
