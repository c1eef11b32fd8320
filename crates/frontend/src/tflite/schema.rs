//! What the numbers in a TFLite file stand for: operators, their options, and element types.

use super::flatbuffer::Table;
use crate::network::Attribute;
use crate::problem::Result;
use modelc_ir::ElementType::{self, *};

/// In the order of their codes.
const OPERATORS: &str = "\
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR \
    FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC \
    LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH \
    SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER \
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE \
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM \
    ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE \
    TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK \
    LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL \
    FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL \
    REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND \
    HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM \
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS \
    HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE \
    ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU \
    DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 \
    UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE \
    STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE \
    STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE \
    STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG \
    STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT \
    STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT \
    STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL \
    STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE \
    STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE";

pub(super) fn operator_name(code: i32) -> String {
    let name = usize::try_from(code).ok().and_then(|code| OPERATORS.split(' ').nth(code));
    name.map_or_else(|| format!("BUILTIN_{code}"), str::to_owned)
}

/// Weights of this type hold two values in a byte, the low half first. They are read as `I8`.
pub(super) const INT4: u8 = 17;

/// The type, or the name of one that modelc lacks.
pub(super) fn element_type(code: u8) -> Result<ElementType, String> {
    Ok(match code {
        0 => F32,
        1 => F16,
        2 => I32,
        3 => U8,
        4 => I64,
        6 => Bool,
        7 => I16,
        9 | INT4 => I8,
        10 => F64,
        12 => U64,
        15 => U32,
        16 => U16,
        18 => BF16,
        5 => return Err("string".into()),
        8 | 11 => return Err("complex".into()),
        13 => return Err("resource".into()),
        14 => return Err("variant".into()),
        _ => return Err(format!("TFLite's type {code}")),
    })
}

#[derive(Clone, Copy)]
enum Field {
    Int(&'static str),
    /// An integer that is 1 if it is left out.
    Factor(&'static str),
    Float(&'static str),
    Flag(&'static str),
    Ints(&'static str),
    Word(&'static str, &'static [&'static str]),
    /// It repeats what the tensors say, or TensorFlow Lite Micro does not read it.
    Unused,
}
use Field::*;

const ACTIVATION: Field =
    Word("fused_activation_function", &["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"]);
const PADDING: Field = Word("padding", &["SAME", "VALID"]);
const STRIDE_W: Field = Int("stride_w");
const STRIDE_H: Field = Int("stride_h");
const DILATION_W: Field = Factor("dilation_w_factor");
const DILATION_H: Field = Factor("dilation_h_factor");
const ASYMMETRIC: Field = Flag("asymmetric_quantize_inputs");
const CORNERS: Field = Flag("align_corners");
const CENTERS: Field = Flag("half_pixel_centers");

/// The fields of each kind of options, by the kind's number in the schema's union.
fn fields(kind: u8) -> &'static [Field] {
    match kind {
        1 => &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION, DILATION_W, DILATION_H],
        2 => &[PADDING, STRIDE_W, STRIDE_H, Unused, ACTIVATION, DILATION_W, DILATION_H],
        5 => &[PADDING, STRIDE_W, STRIDE_H, Int("filter_width"), Int("filter_height"), ACTIVATION],
        6 => &[Int("rank"), ACTIVATION, ASYMMETRIC],
        8 => &[ACTIVATION, Word("weights_format", &["DEFAULT", "SHUFFLED4x16INT8"]), Flag("keep_num_dims"), ASYMMETRIC],
        9 => &[Float("beta")],
        10 => &[Int("axis"), ACTIVATION],
        11 | 12 | 21 | 28 | 29 => &[ACTIVATION],
        15 => &[Unused, Unused, CORNERS, CENTERS],
        17 => &[Ints("new_shape")],
        19 | 94 => &[Int("block_size")],
        23 => &[Int("axis"), Int("batch_dims")],
        27 => &[Flag("keep_dims")],
        30 => &[Ints("squeeze_dims")],
        32 => &[
            Int("begin_mask"),
            Int("end_mask"),
            Int("ellipsis_mask"),
            Int("new_axis_mask"),
            Int("shrink_axis_mask"),
            Flag("offset"),
        ],
        49 => &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION],
        59 | 64 => &[Unused, Int("axis")],
        71 => &[
            ACTIVATION,
            Float("cell_clip"),
            Float("proj_clip"),
            Flag("time_major"),
            ASYMMETRIC,
            Flag("diagonal_recurrent_tensors"),
        ],
        74 => &[CORNERS, CENTERS],
        75 => &[Float("alpha")],
        77 => &[Word("mode", &["REFLECT", "SYMMETRIC"])],
        101 => &[Flag("adj_x"), Flag("adj_y")],
        102 => &[Flag("exclusive"), Flag("reverse")],
        116 => &[Flag("approximate")],
        _ => &[],
    }
}

/// A builtin operator's options, under the schema's names.
pub(super) fn attributes(operator: Table) -> Result<Vec<(String, Attribute)>> {
    let Some(options) = operator.table(4)? else { return Ok(Vec::new()) };
    let mut attributes = Vec::new();
    for (n, &field) in fields(operator.number(3, 0)?).iter().enumerate() {
        let (name, value) = match field {
            Int(name) => (name, Attribute::Int(options.number(n, 0i32)?.into())),
            Factor(name) => (name, Attribute::Int(options.number(n, 1i32)?.into())),
            Float(name) => (name, Attribute::Float(options.number(n, 0.0)?)),
            Flag(name) => (name, Attribute::Int(options.number(n, 0u8)?.into())),
            Ints(name) => (name, Attribute::Ints(options.numbers::<i32>(n)?.into_iter().map(i64::from).collect())),
            Word(name, words) => {
                let code = options.number(n, 0u8)?;
                let word = words.get(usize::from(code)).map_or_else(|| code.to_string(), |&word| word.into());
                (name, Attribute::Text(word.into()))
            }
            Unused => continue,
        };
        attributes.push((name.into(), value));
    }
    Ok(attributes)
}
