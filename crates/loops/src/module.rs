//! A whole compiled model: its kernels, the calls that run them, and its memory. Printers need nothing else.

use crate::Vocabulary;
use crate::{Arithmetic, Comparison, Function, Index, Isa, Routine, SelfTest, SizeAction, Sizes, Swap, Text, Transfer};
use modelc_ir::ElementType;
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// Best first. A run takes the first that the machine has, and fails with the CPU error if there is none.
    pub isas: Vec<Isa>,
    /// How many threads a run uses, the caller's included.
    pub threads: usize,
    pub kernels: Vec<Kernel>,
    /// Gives the states their initial values. It cannot fail, and calls no kernel that uses vectors.
    pub reset: Vec<Action>,
    pub run: Vec<Action>,
    /// The names of the variables that indices in actions use, by `VarId`.
    pub counters: Vec<String>,
    /// What the addresses in actions point into, for the reader.
    pub tensors: Vec<NamedTensor>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// Empty unless they have names. A run then takes the one whose position is at [`Sizes::entry`].
    pub entries: Vec<Entry>,
    /// Each with its offset in the arena, where it is dense and row-major between runs.
    pub states: Vec<(Port, usize)>,
    /// Ports have the dims of their bounds.
    pub sizes: Sizes,
    /// The operators that the user supplies.
    pub externs: Vec<String>,
    /// The tensors' share of the arena, which starts at a multiple of [`Module::ALIGNMENT`].
    pub tensor_bytes: usize,
    /// The size of [`Space::Scratch`], if there is one. It is aligned likewise.
    pub scratch_bytes: Option<usize>,
    /// Where the inputs and then the outputs lie in the arena, if they do. No action then names the caller's,
    /// unless sizes are left to run time: those places are then only what a caller may give as its own.
    pub port_offsets: Option<Vec<usize>>,
    /// The constant array, which starts at a multiple of [`Module::ALIGNMENT`] too.
    pub data: Vec<u8>,
    /// How much of `data` is names, dims and attributes: a multiple of the alignment. No kernel reads this part.
    pub metadata_bytes: usize,
    /// Whether the user hands the constant array to init, and the code holds only its metadata.
    pub data_is_lent: bool,
    /// Whether that array may be another with the same layout. No trained value is then anywhere else in the module.
    pub is_replaceable: bool,
    pub swap: Option<Swap>,
    /// For the libraries of a GPU.
    pub arithmetic: Arithmetic,
    pub self_test: Option<SelfTest>,
    pub text: Option<Text>,
    pub streaming: Option<modelc_ir::Streaming>,
    /// By entry point.
    pub vocabularies: Vec<Vocabulary>,
}

impl Module {
    /// A cache line. Code is right with the alignment of its elements alone.
    pub const ALIGNMENT: usize = 64;

    pub fn is_for_gpu(&self) -> bool {
        Isa::are_for_gpu(&self.isas)
    }
}

/// An entry point, with its share of the module's inputs and outputs.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// It is data: sanitise it.
    pub name: String,
    /// Whether the calls that name no entry point are this one's too. Only the first can be so.
    pub is_default: bool,
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KernelId(pub usize);

#[derive(Clone, Debug)]
pub struct Kernel {
    /// A lower-case identifier that says what it computes, unique in the module.
    pub name: String,
    /// One line for a comment. It holds nothing from the model but numbers.
    pub about: String,
    /// One for each of the module's instruction sets, with the same parameters; or a single one for
    /// `Isa::Portable` that all of them call. An extension that has none calls that of what it extends. The GPU may have
    /// several, which the generated code times against each other and against the routines.
    pub variants: Vec<(Isa, Function)>,
    pub routines: Vec<Routine>,
}

impl Kernel {
    /// The instruction set whose variant this one calls: itself, or the nearest that it extends.
    pub fn variant_for(&self, isa: Isa) -> Isa {
        isa.lineage().find(|isa| self.variants.iter().any(|(own, _)| own == isa)).unwrap_or(isa.base())
    }
}

/// A part of the constant array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataRange {
    pub offset: usize,
    pub bytes: usize,
}

/// An input, output or state.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub ty: ElementType,
    pub dims: Vec<usize>,
    /// UTF-8, followed by a zero byte that the range leaves out.
    pub name_data: DataRange,
    /// Aligned little-endian `u32`s.
    pub dims_data: DataRange,
    /// The scale and the zero point of an input or output that has one of each.
    pub quantization: Option<(f32, i32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Arena,
    /// Its contents are arbitrary when a run starts, and a reset does not use it.
    Scratch,
    Data,
    Input(usize),
    Output(usize),
}

/// The bytes there are read as the type that the reader declares: `U8` for bool and `U16` for half floats.
#[derive(Clone, Debug, Eq)]
pub struct Address {
    pub space: Space,
    /// In bytes from the start of the space, and a multiple of the element's size.
    pub offset: Index,
    /// A position in [`Module::tensors`]. It is only a label: equality ignores it.
    pub tensor: Option<usize>,
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        (self.space, &self.offset) == (other.space, &other.offset)
    }
}

#[derive(Clone, Debug)]
pub struct NamedTensor {
    /// It is data: sanitise it.
    pub name: String,
    pub space: Space,
    pub offset: usize,
    pub bytes: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Call(Call),
    Extern(ExternCall),
    Transfer(Transfer),
    Size(SizeAction),
    /// The condition is one byte.
    If {
        condition: Address,
        yes: Vec<Action>,
        no: Vec<Action>,
    },
    /// Counts from zero, and ends early before a trip in which the byte at `while_true` is zero.
    Repeat {
        counter: crate::VarId,
        trips: Trips,
        while_true: Option<Address>,
        body: Vec<Action>,
    },
    /// Runs the parts in any order or all at once. There are at most [`Module::threads`] of them, and they hold
    /// only calls that cannot fail, and fixed repeats of such calls.
    Parallel(Vec<Vec<Action>>),
}

impl Action {
    /// Visits each action before those inside it.
    pub fn walk<'a>(actions: &'a [Action], visit: &mut impl FnMut(&'a Action)) {
        for action in actions {
            visit(action);
            match action {
                Action::If { yes, no, .. } => [yes, no].into_iter().for_each(|branch| Action::walk(branch, visit)),
                Action::Repeat { body, .. } => Action::walk(body, visit),
                Action::Parallel(parts) => parts.iter().for_each(|part| Action::walk(part, visit)),
                Action::Call(_) | Action::Extern(_) | Action::Size(_) | Action::Transfer(_) => {}
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Trips {
    Fixed(usize),
    /// An `I64`, read once before the first trip.
    At(Address),
    /// A number that follows from run-time sizes.
    Counted(Index),
    /// One if all of these hold, and else none. The counter is not defined.
    If(Vec<Comparison>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub kernel: KernelId,
    pub buffers: Vec<Address>,
    pub indices: Vec<Index>,
    /// The model's names for the layers that it computes. They are data: escape them.
    pub layers: Vec<String>,
    /// Multiply-adds that the model needs here, and those that the kernel spends on them.
    pub macs: u64,
    pub executed_macs: u64,
    /// Of the operands and results, each counted once.
    pub bytes_moved: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExternCall {
    /// A position in [`Module::externs`].
    pub operator: usize,
    pub node: String,
    /// Like a port's name.
    pub node_data: DataRange,
    pub attributes: Vec<ExternAttribute>,
    pub inputs: Vec<ExternTensor>,
    pub outputs: Vec<ExternTensor>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExternAttribute {
    pub name_data: DataRange,
    /// None for text, which a zero byte follows.
    pub ty: Option<ElementType>,
    pub dims_data: DataRange,
    pub value_data: DataRange,
}

/// Dense and row-major. No output overlaps another tensor of the call.
#[derive(Clone, Debug, PartialEq)]
pub struct ExternTensor {
    pub address: Address,
    pub ty: ElementType,
    pub dims: Vec<usize>,
    pub dims_data: DataRange,
    /// The `F32` scales, the `I32` zero points, and the axis that they follow.
    pub quantization: Option<(DataRange, DataRange, usize)>,
}
