//! What an expression can compute.

use modelc_ir::ElementType;

/// Scalar `F32` and `F64` functions from the language's own library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LibraryFunction {
    Exp,
    Log,
    Tanh,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Pow,
}

/// Unless its comment says otherwise, an operation takes operands of the result's type, and exists for
/// every scalar type that it makes sense for. The comments say which vectors have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Integers wrap, also in `Sub`, `Mul` and `Neg`. `F32` and `I32` vectors.
    Add,
    Sub,
    Mul,
    /// `F32` vectors. An integer divisor is not zero and the quotient does not overflow, also in `Rem`.
    Div,
    /// Scalars. It has the dividend's sign.
    Rem,
    /// `a * b + c` for floats, fused where that is quicker. `F32` vectors. On microcontrollers, `I32` too.
    MulAdd,
    /// Floats. `F32` vectors, like the six after it.
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    /// To nearest, ties to even.
    Round,
    /// `a < b ? a : b`. A NaN in `b` gives NaN; one in `a` gives either operand. `F32` and `I32` vectors.
    Min,
    /// `a > b ? a : b`, with NaN as in `Min`.
    Max,
    /// Integers and `Bool`. `I32` and `Bool` vectors, like `Or`, `Xor` and `Not`.
    And,
    Or,
    Xor,
    Not,
    /// The amount is within the type's width. For `I32` vectors it is an [`Argument::Number`](crate::Argument::Number).
    Shl,
    /// Like `Shl`; signed types keep their sign.
    Shr,
    /// `Shr` on `I32` vectors, with an amount for each lane.
    ShrLanes,
    /// `(a * b + 2^30) >> 31` without overflow, where they are not both the lowest value. `I32` and its vectors.
    MulFraction,
    /// An `I32` shifted right by a number, and clamped to the range of `I8`. On microcontrollers.
    Saturate,
    /// Bytes 0 and 2 of each `I32`, as its two signed halves. Where the dot product is of pairs.
    EvenBytes,
    /// The same for bytes 1 and 3.
    OddBytes,
    /// `c` plus the products of the parts of `a` and `b`, all `I32` vectors, as the instruction set's
    /// [`Multiply`](crate::isa::Multiply) says.
    Dot,
    /// `Dot`, where `b` is one scalar for all lanes. Only where a multiply has this operation, like the next four.
    DotWord,
    /// The same for the lane of `b` that a number names.
    DotLane,
    /// `Dot` of four bytes, where those of `a` are from 0 to 127.
    DotSmall,
    /// `a` is two rows of eight signed bytes, and `b` two columns. `c` gains their four products, row by row.
    DotMatrix,
    /// `c` plus the products of the two `BF16` halves of a scalar `a` and of each lane of `b`, all typed as `F32`.
    /// Subnormals may count as zero.
    MulAddPairs,
    /// Runs of so many lanes from `a` and from `b` in turn, out of the half of each that a number names. `I32` vectors,
    /// where there is `DotMatrix`.
    Interleave(usize),
    /// Each half of a lane gets the sum of the products of its two unsigned bytes in `a` and signed ones in `b`, which
    /// fits. `I32` vectors, where a [`Multiply`](crate::isa::Multiply) sums in `I16`, like `AddHalves`.
    ByteProducts,
    /// Adds the halves of each lane on their own.
    AddHalves,
    /// Gives `Bool`, like `Lt`. `F32` and `I32` vectors.
    Eq,
    Lt,
    /// Gives `Bool`. `F32` vectors.
    Le,
    /// Condition, value if true, value if false. `F32` and `I32` vectors.
    Select,
    /// Between number types. Integers wrap; a float is truncated and fits the integer type.
    /// Vectors go between `F32` and `I32`.
    Convert,
    /// Between a float type and an integer type of its size. Vectors go between `F32` and `I32`.
    Bitcast,
    Library(LibraryFunction),

    /// A buffer and an index. A vector has consecutive elements; a buffer of `I8` or `U8` widens to `I32` lanes.
    Load,
    /// A buffer, an index and a number of lanes that is less than all: the rest are zero. `F32` vectors, and
    /// `I32` vectors where the instruction set has masks.
    LoadFirst,
    /// A buffer of bytes and an index that is aligned for this type: finite `F32`, `F16` or `BF16` elements, as `F32`.
    LoadAs(ElementType),
    /// A buffer of bytes and the index of two 32-bit words, as an `F32` vector. Lane `i` holds nibble `i / 2` of word
    /// `i % 2` where it lies in the word, that is times `16^(i / 2)`.
    LoadNibbles,
    /// A buffer of bytes and an index: four of them to each `I32` lane, at any alignment. Not on the portable path.
    LoadWords,
    /// A buffer, an index and a value, as a statement. `I32` lanes that fit are narrowed for `I8` or `U8`.
    Store,
    /// A buffer, an index, a value and a number of lanes that is less than all, as a statement. Like `LoadFirst`.
    StoreFirst,
    /// A buffer of bytes, an index and a value, as a statement. Like `LoadWords`.
    StoreWords,
    /// A buffer and an index that may be outside it, as a statement: a hint to bring that line to the cache.
    Prefetch,
    /// A buffer and an index, as a statement: a hint to load from there on afresh, and not from saved values.
    Reload,
    /// A buffer and an index, as a statement on the GPU: waits until all threads of the block have come here, and shows
    /// each what the others have stored. They must all come, or none.
    Barrier,

    /// A scalar in every lane. `F32` and `I32` vectors, like `Pack` and `Lane`.
    Splat,
    /// One scalar for each lane, lowest first.
    Pack,
    /// A vector and the number of a lane; gives a scalar.
    Lane,
    /// A vector and a power of two below the lane count: lane `i` gets lane `i ^ distance`. `F32` vectors.
    Exchange,
}
