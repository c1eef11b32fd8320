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

/// It is read as `U64`, with the real part in the low half.
pub(super) const COMPLEX64: u8 = 8;

/// The bits of a type whose weights hold several values in a byte, the lowest first. They are read as bytes.
pub(super) fn packed_bits(code: u8) -> Option<u32> {
    match code {
        17 | 20 => Some(4),
        19 => Some(2),
        _ => None,
    }
}

/// The type, or the name of one that modelc lacks.
pub(super) fn element_type(code: u8) -> Result<ElementType, String> {
    Ok(match code {
        0 => F32,
        1 => F16,
        2 => I32,
        3 | 20 => U8,
        4 => I64,
        6 => Bool,
        7 => I16,
        9 | 17 | 19 => I8,
        10 => F64,
        12 | COMPLEX64 => U64,
        15 => U32,
        16 => U16,
        18 => BF16,
        5 => return Err("string".into()),
        11 => return Err("complex128".into()),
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
    /// A flag that is set if it is left out.
    SetFlag(&'static str),
    Ints(&'static str),
    Long(&'static str),
    Longs(&'static str),
    Floats(&'static str),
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
const CELL_CLIP: Field = Float("cell_clip");
const PROJECTION_CLIP: Field = Float("proj_clip");
const TIME_MAJOR: Field = Flag("time_major");
const MERGE: Field = Flag("merge_outputs");

/// The fields of each kind of options, by the kind's number in the schema's union.
fn fields(kind: u8) -> &'static [Field] {
    match kind {
        1 => &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION, DILATION_W, DILATION_H],
        2 => &[PADDING, STRIDE_W, STRIDE_H, Unused, ACTIVATION, DILATION_W, DILATION_H],
        5 => &[PADDING, STRIDE_W, STRIDE_H, Int("filter_width"), Int("filter_height"), ACTIVATION],
        6 => &[Int("rank"), ACTIVATION, ASYMMETRIC],
        7 => &[ACTIVATION, ASYMMETRIC],
        8 => &[ACTIVATION, Word("weights_format", &["DEFAULT", "SHUFFLED4x16INT8"]), Flag("keep_num_dims"), ASYMMETRIC],
        9 => &[Float("beta")],
        10 => &[Int("axis"), ACTIVATION],
        11 | 12 | 21 | 28 | 29 => &[ACTIVATION],
        13 => &[Int("radius"), Float("bias"), Float("alpha"), Float("beta")],
        14 => &[ACTIVATION, CELL_CLIP, PROJECTION_CLIP, Word("kernel_type", &["FULL", "BASIC"]), ASYMMETRIC],
        15 => &[Unused, Unused, CORNERS, CENTERS],
        17 => &[Ints("new_shape")],
        19 | 94 => &[Int("block_size")],
        20 => &[Word("combiner", &["SUM", "MEAN", "SQRTN"])],
        23 => &[Int("axis"), Int("batch_dims")],
        27 => &[Flag("keep_dims")],
        30 => &[Ints("squeeze_dims")],
        31 => &[TIME_MAJOR, ACTIVATION, ASYMMETRIC],
        32 => &[
            Int("begin_mask"),
            Int("end_mask"),
            Int("ellipsis_mask"),
            Int("new_axis_mask"),
            Int("shrink_axis_mask"),
            Flag("offset"),
        ],
        49 => &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION],
        58 => &[Float("min"), Float("max"), Int("num_bits"), Flag("narrow_range")],
        59 | 64 => &[Unused, Int("axis")],
        61 => &[Int("axis")],
        69 => &[ACTIVATION, CELL_CLIP, PROJECTION_CLIP, MERGE, SetFlag("time_major"), ASYMMETRIC],
        70 => &[TIME_MAJOR, ACTIVATION, MERGE, ASYMMETRIC],
        71 => &[ACTIVATION, CELL_CLIP, PROJECTION_CLIP, TIME_MAJOR, ASYMMETRIC, Flag("diagonal_recurrent_tensors")],
        74 => &[CORNERS, CENTERS],
        75 => &[Float("alpha")],
        77 => &[Word("mode", &["REFLECT", "SYMMETRIC"])],
        87 => &[Int("seq_dim"), Int("batch_dim")],
        101 => &[Flag("adj_x"), Flag("adj_y"), ASYMMETRIC],
        102 => &[Flag("exclusive"), Flag("reverse")],
        106 => &[
            PADDING,
            Int("stride_d"),
            STRIDE_W,
            STRIDE_H,
            ACTIVATION,
            Factor("dilation_d_factor"),
            DILATION_W,
            DILATION_H,
        ],
        115 => &[Floats("boundaries")],
        116 => &[Flag("approximate")],
        _ => &[],
    }
}

/// The same for the schema's second union.
fn further_fields(kind: u8) -> &'static [Field] {
    match kind {
        7 => &[
            Unused,
            Longs("update_window_dims"),
            Longs("inserted_window_dims"),
            Longs("scatter_dims_to_operand_dims"),
            Long("index_vector_dim"),
        ],
        10 => &[Longs("edge_padding_low"), Longs("edge_padding_high"), Longs("interior_padding")],
        13 => &[
            Longs("window_dimensions"),
            Longs("window_strides"),
            Longs("base_dilations"),
            Longs("window_dilations"),
            Longs("padding"),
        ],
        16 => &[
            Longs("offset_dims"),
            Longs("collapsed_slice_dims"),
            Longs("start_index_map"),
            Long("index_vector_dim"),
            Longs("slice_sizes"),
        ],
        20 => &[Word("reduce_function", &["UNSUPPORTED", "ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY"])],
        _ => &[],
    }
}

/// A builtin operator's options, under the schema's names.
pub(super) fn attributes(operator: Table) -> Result<Vec<(String, Attribute)>> {
    let (options, fields) = match (operator.table(4)?, operator.table(12)?) {
        (_, Some(options)) => (options, further_fields(operator.number(11, 0)?)),
        (Some(options), _) => (options, fields(operator.number(3, 0)?)),
        _ => return Ok(Vec::new()),
    };
    let mut attributes = Vec::new();
    for (n, &field) in fields.iter().enumerate() {
        let (name, value) = match field {
            Int(name) => (name, Attribute::Int(options.number(n, 0i32)?.into())),
            Factor(name) => (name, Attribute::Int(options.number(n, 1i32)?.into())),
            Float(name) => (name, Attribute::Float(options.number(n, 0.0)?)),
            Flag(name) => (name, Attribute::Int(options.number(n, 0u8)?.into())),
            Ints(name) => (name, Attribute::Ints(options.numbers::<i32>(n)?.into_iter().map(i64::from).collect())),
            SetFlag(name) => (name, Attribute::Int(options.number(n, 1u8)?.into())),
            Long(name) => (name, Attribute::Int(options.number(n, 0)?)),
            Longs(name) => (name, Attribute::Ints(options.numbers(n)?)),
            Floats(name) => (name, Attribute::Floats(options.numbers(n)?)),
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

/// The options of MediaPipe's operators are a C structure of 32-bit integers. None for any other operator.
pub(super) fn mediapipe_attributes(operator: &str, bytes: &[u8]) -> Option<Vec<(String, Attribute)>> {
    let fields: &[Field] = match operator {
        "Convolution2DTransposeBias" => &[PADDING, STRIDE_W, STRIDE_H],
        "MaxPoolingWithArgmax2D" | "MaxUnpooling2D" => fields(5),
        _ => return None,
    };
    let attribute = |(field, bytes): (&Field, &[u8; 4])| match (*field, i32::from_le_bytes(*bytes)) {
        // In C, the kinds of padding count from 1.
        (Word(name, words), code) => {
            let word =
                usize::try_from(code).ok().and_then(|code| words.get(code.checked_sub((name == "padding").into())?));
            Some((name.into(), Attribute::Text(word.map_or(code.to_string(), |&word| word.into()).into())))
        }
        (Int(name), number) => Some((name.into(), Attribute::Int(number.into()))),
        _ => None,
    };
    Some(fields.iter().zip(bytes.as_chunks().0).filter_map(attribute).collect())
}
