//! Names the files that people mistake for a model, or for its weights.

use crate::problem::Refusal;

pub(super) fn lfs_pointer(bytes: &[u8]) -> Option<Refusal> {
    bytes.starts_with(b"version https://git-lfs").then(|| {
        Refusal::new("it is a Git LFS pointer, not the file itself").help("fetch the file with `git lfs pull`")
    })
}

/// What a file that could not be read really is, where that is known.
pub(crate) fn foreign_format(bytes: &[u8]) -> Option<Refusal> {
    const TORCH: &str = "export the model with torch.onnx.export, or save its weights with safetensors for a net.json";
    const KERAS: &str = "export the model with model.export(\"model.onnx\", format=\"onnx\") or tf2onnx";
    const WEIGHTS: &str = "name it under \"weights\" in a net.json, or export the whole model to ONNX";
    const XGBOOST: &str = "load the model in XGBoost, and save it with save_model(\"model.json\")";
    const SCIKIT: &str = "export the model with skl2onnx, or save a booster with save_model";
    let head = &bytes[..bytes.len().min(1024)];
    let mentions = |text: &str| head.windows(text.len()).any(|window| window == text.as_bytes());
    let (what, help) = match head {
        [] => ("empty", "save or download it again"),
        [b'P', b'K', 3, 4, ..] if mentions(".pkl") => ("a PyTorch checkpoint", TORCH),
        [b'P', b'K', 3, 4, ..] if mentions("keras_version") => ("a Keras model", KERAS),
        [b'P', b'K', 3, 4, ..] if mentions(".npy") => ("a NumPy .npz archive", "unzip it to get its .npy files"),
        [b'P', b'K', 3, 4, ..] => ("a zip archive", "unpack it first"),
        [0x1f, 0x8b, ..] => ("a gzip archive", "unpack it first"),
        [0x80, 2..=5, ..] if ["sklearn", "xgboost", "lightgbm"].into_iter().any(mentions) => {
            ("a Python pickle", SCIKIT)
        }
        [0x80, 2..=5, ..] => ("a Python pickle, such as a PyTorch checkpoint", TORCH),
        [0x89, b'H', b'D', b'F', ..] => ("an HDF5 file, such as a Keras model", KERAS),
        [b'G', b'G', b'U', b'F', ..] => ("a GGUF model", "export the original model to ONNX"),
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => ("in ONNX Runtime's own format", "use the .onnx it was made from"),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => ("a NumPy array, which holds no network", WEIGHTS),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => ("a safetensors file, which holds weights but no network", WEIGHTS),
        [b'b', b'i', b'n', b'f', ..] => ("in XGBoost's old binary format", XGBOOST),
        [b'[', ..] if mentions("\"nodeid\"") => ("a dump of XGBoost's trees, which lacks their objective", XGBOOST),
        _ if head.starts_with(b"booster[0]") => ("a dump of XGBoost's trees, which lacks their objective", XGBOOST),
        [b'{', ..] if mentions("\"num_tree_per_iteration\"") => ("LightGBM's dump", "save the model with save_model"),
        [b'`', b'`', b'`', ..] => ("Markdown", "remove the lines of backticks around the JSON"),
        _ if head.trim_ascii_start().starts_with(b"<") => ("a web page or XML", "download the raw file, not its page"),
        _ => return lfs_pointer(bytes),
    };
    Some(Refusal::new(format!("it is {what}")).help(help))
}
