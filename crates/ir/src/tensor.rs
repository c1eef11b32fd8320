//! Constant tensors: row-major, little-endian, and cheap to clone. What may be large is read in pieces.

use crate::error::ensure;
use crate::storage::{Storage, cut};
use crate::{ElementType, Lineage, Narrow, Piece, Recipe, Result, Scalar, piece_dims, whole_piece};
use bytes::Bytes;
use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

#[cfg(target_endian = "big")]
compile_error!("modelc runs on little-endian hosts only");

/// About so many elements of a large tensor are widened or computed at a time.
const PIECE_ELEMENTS: usize = 1 << 18;

/// A Rust number that a tensor can hold.
pub trait Element: bytemuck::Pod + Send {
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($rust:ty => $ty:ident),*) => {$(
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$ty;
        }

        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Self {
                Scalar::from_le_bytes(ElementType::$ty, &value.to_le_bytes())
            }
        }
    )*};
}
elements!(f32 => F32, f64 => F64, i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32);
elements!(i64 => I64, u64 => U64);

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Scalar::from_bits(ElementType::Bool, value.into())
    }
}

impl Scalar {
    fn from_le_bytes(ty: ElementType, bytes: &[u8]) -> Self {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        Scalar::from_bits(ty, u64::from_le_bytes(word))
    }
}

pub struct Tensor {
    ty: ElementType,
    dims: Vec<usize>,
    storage: Storage,
    /// What [`Tensor::bytes`] had to compute. No clone shares it, so it ends with the one who asked.
    spelled_out: OnceLock<Bytes>,
    /// If it is trained, in a model whose weights are replaceable. Pieces have none.
    lineage: Option<Lineage>,
}

/// Lets [`Bytes`] own a vector of numbers without copying it.
struct Owner<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Owner<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    fn stored(ty: ElementType, dims: impl Into<Vec<usize>>, storage: Storage) -> Self {
        Self { ty, dims: dims.into(), storage, spelled_out: OnceLock::new(), lineage: None }
    }

    pub fn lineage(&self) -> Option<Lineage> {
        self.lineage
    }

    pub fn with_lineage(self, lineage: Option<Lineage>) -> Self {
        Self { lineage, ..self }
    }

    pub fn from_bytes(ty: ElementType, dims: impl Into<Vec<usize>>, bytes: impl Into<Bytes>) -> Result<Self> {
        let (dims, bytes) = (dims.into(), bytes.into());
        crate::limits::check_extents(ty, &dims)?;
        let needed = dims.iter().product::<usize>() * ty.bytes();
        ensure!(needed == bytes.len(), "{} bytes of data do not make {ty}{dims:?}", bytes.len());
        Ok(Self::stored(ty, dims, Storage::Plain(bytes)))
    }

    /// Panics unless there is one value for each element.
    pub fn new<T: Element>(dims: impl Into<Vec<usize>>, values: Vec<T>) -> Self {
        Self::from_bytes(T::TYPE, dims, Bytes::from_owner(Owner(values))).expect("one value for each element")
    }

    /// Builds a tensor from a function of the row-major position.
    pub fn from_fn(ty: ElementType, dims: impl Into<Vec<usize>>, mut element: impl FnMut(usize) -> Scalar) -> Self {
        let dims = dims.into();
        let len = dims.iter().product();
        let mut bytes = Vec::with_capacity(len * ty.bytes());
        for position in 0..len {
            let value = element(position);
            assert_eq!(value.ty(), ty);
            bytes.extend_from_slice(&value.bits().to_le_bytes()[..ty.bytes()]);
        }
        Self::stored(ty, dims, Storage::Plain(bytes.into()))
    }

    pub fn scalar(value: impl Into<Scalar>) -> Self {
        let value = value.into();
        Self::from_fn(value.ty(), [], |_| value)
    }

    pub fn zeros(ty: ElementType, dims: impl Into<Vec<usize>>) -> Self {
        let dims = dims.into();
        let bytes = vec![0; dims.iter().product::<usize>() * ty.bytes()].into();
        Self::stored(ty, dims, Storage::Plain(bytes))
    }

    /// Stores nothing: the recipe computes each piece from its `sources` whenever it is read.
    pub fn deferred(ty: ElementType, dims: &[usize], sources: &[Tensor], recipe: impl Recipe) -> Self {
        let depth = 1 + sources.iter().map(Tensor::depth).max().unwrap_or(0);
        Self::stored(ty, dims, Storage::Deferred { recipe: Arc::new(recipe), depth, narrow: None })
    }

    /// The same numbers, with another form or none for a kernel to store. It may differ from them by rounding.
    pub fn with_narrow(self, narrow: Option<Narrow>) -> Self {
        let (ty, dims, depth, lineage) = (self.ty, self.dims.clone(), self.depth(), self.lineage);
        let recipe = match &self.storage {
            Storage::Deferred { recipe, .. } => recipe.clone(),
            _ => Arc::new(move |piece: &Piece| self.piece(piece)),
        };
        Self::stored(ty, dims, Storage::Deferred { recipe, depth, narrow: narrow.map(Arc::new) }).with_lineage(lineage)
    }

    /// With a narrow form that would hold any other scales and zero points too.
    pub fn with_steady_form(self) -> Self {
        match self.narrow() {
            Some(Narrow::Levels(levels)) if self.is_only_narrow() => Narrow::Levels(levels.steady(false)).into(),
            _ => self,
        }
    }

    pub fn narrow(&self) -> Option<&Narrow> {
        match &self.storage {
            Storage::Plain(_) => None,
            Storage::Narrow(narrow) => Some(narrow),
            Storage::Deferred { narrow, .. } => narrow.as_deref(),
        }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.storage, Storage::Plain(_))
    }

    /// Whether its narrow form is all that it holds.
    pub fn is_only_narrow(&self) -> bool {
        matches!(self.storage, Storage::Narrow(_))
    }

    /// How many recipes a piece passes through.
    pub fn depth(&self) -> usize {
        if let Storage::Deferred { depth, .. } = self.storage { depth } else { 0 }
    }

    pub fn piece(&self, piece: &Piece) -> Self {
        let dims = piece_dims(piece);
        match &self.storage {
            _ if dims.contains(&0) => Self::zeros(self.ty, dims),
            Storage::Plain(bytes) => {
                Self::stored(self.ty, dims, Storage::Plain(cut(bytes, self.ty.bytes(), &self.dims, piece)))
            }
            Storage::Narrow(narrow) => narrow.widened(piece),
            Storage::Deferred { recipe, .. } => recipe(piece),
        }
    }

    /// The piece that has all of the other axes.
    pub fn along(&self, axis: usize, range: Range<usize>) -> Self {
        let mut piece = whole_piece(&self.dims);
        piece[axis] = range;
        self.piece(&piece)
    }

    /// Cuts an axis at multiples of `grain`, into ranges whose pieces are of a handy size.
    pub fn cuts(&self, axis: usize, grain: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.dims[axis];
        let step = (PIECE_ELEMENTS / (self.len() / len.max(1)).max(1)).max(1).next_multiple_of(grain);
        (0..len).step_by(step).map(move |first| first..len.min(first + step))
    }

    /// All the elements in their order.
    pub fn pieces(&self) -> impl Iterator<Item = Self> + '_ {
        let axis = self.dims.iter().position(|&dim| dim > 1);
        let cut = axis.into_iter().flat_map(move |axis| self.cuts(axis, 1).map(move |range| self.along(axis, range)));
        cut.chain(axis.is_none().then(|| self.plain()))
    }

    /// With every element stored in its type, and no narrow form.
    pub fn plain(&self) -> Self {
        if self.is_plain() { self.clone() } else { self.piece(&whole_piece(&self.dims)).with_lineage(self.lineage) }
    }

    pub fn ty(&self) -> ElementType {
        self.ty
    }

    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    pub fn len(&self) -> usize {
        self.dims.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.dims.contains(&0)
    }

    /// Of the plain tensor. Weights are better read in [`Tensor::pieces`].
    pub fn bytes(&self) -> &Bytes {
        match &self.storage {
            Storage::Plain(bytes) => bytes,
            _ => self.spelled_out.get_or_init(|| self.plain().bytes().clone()),
        }
    }

    /// The element at a row-major position.
    pub fn get(&self, position: usize) -> Scalar {
        if let Storage::Plain(bytes) = &self.storage {
            return Scalar::from_le_bytes(self.ty, &bytes[position * self.ty.bytes()..][..self.ty.bytes()]);
        }
        let (mut piece, mut rest) = (whole_piece(&self.dims), position);
        for range in piece.iter_mut().rev() {
            (*range, rest) = (rest % range.end..rest % range.end + 1, rest / range.end);
        }
        self.piece(&piece).get(0)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        let plain = self.plain();
        (0..self.len()).map(move |position| plain.get(position))
    }

    /// Panics if the tensor has another type.
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        assert_eq!(self.ty, T::TYPE);
        bytemuck::pod_collect_to_vec(self.plain().bytes())
    }

    /// Like `to_vec`, without a copy where the bytes are plain and aligned.
    pub fn elements<T: Element>(&self) -> Cow<'_, [T]> {
        assert_eq!(self.ty, T::TYPE);
        let borrowed = self.is_plain().then(|| bytemuck::try_cast_slice(self.bytes()).ok()).flatten();
        borrowed.map_or_else(|| self.to_vec().into(), Cow::Borrowed)
    }

    /// The value that every element has, if there is one and retraining cannot change it.
    pub fn uniform(&self) -> Option<Scalar> {
        let (first, size) = ((!self.is_empty() && !self.is_trained()).then(|| self.get(0))?, self.ty.bytes());
        let repeats = |bytes: &[u8]| bytes[size..] == bytes[..bytes.len() - size];
        let has_only_first = |piece: Tensor| piece.get(0) == first && repeats(piece.bytes());
        (self.get(self.len() - 1) == first && self.pieces().all(has_only_first)).then_some(first)
    }

    pub fn reshaped(&self, dims: impl Into<Vec<usize>>) -> Result<Self> {
        Ok(Self::from_bytes(self.ty, dims, self.plain().bytes().clone())?.with_lineage(self.lineage))
    }
}

impl From<Narrow> for Tensor {
    fn from(narrow: Narrow) -> Self {
        Self::stored(ElementType::F32, narrow.dims().to_vec(), Storage::Narrow(Arc::new(narrow)))
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        Self::stored(self.ty, self.dims.clone(), self.storage.clone()).with_lineage(self.lineage)
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        let has_same_elements = || match (&self.storage, &other.storage) {
            (Storage::Narrow(_), Storage::Narrow(_)) => true,
            (Storage::Plain(own), Storage::Plain(others)) => own == others,
            (Storage::Deferred { recipe: own, .. }, Storage::Deferred { recipe: others, .. })
                if Arc::ptr_eq(own, others) =>
            {
                true
            }
            _ => self.pieces().zip(other.pieces()).all(|(own, others)| own == others),
        };
        self.lineage == other.lineage
            && (self.ty, &self.dims, self.narrow()) == (other.ty, &other.dims, other.narrow())
            && has_same_elements()
    }
}

impl Eq for Tensor {}

/// Tells most unequal tensors apart without reading all of a large one.
impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        const SAMPLE: usize = 256;
        (self.ty, &self.dims, self.lineage).hash(state);
        let (mut first, mut last, mut left) = (whole_piece(&self.dims), whole_piece(&self.dims), SAMPLE);
        for (axis, &dim) in self.dims.iter().enumerate().rev() {
            let len = dim.min(left);
            (first[axis], last[axis], left) = (0..len, dim - len..dim, left / len.max(1));
        }
        (self.piece(&first).bytes(), self.piece(&last).bytes()).hash(state);
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        let shown: Vec<String> = (0..self.len().min(SHOWN)).map(|at| self.get(at).to_string()).collect();
        let more = if self.len() > SHOWN { ", ..." } else { "" };
        let narrow = self.narrow().map_or(String::new(), |narrow| format!(" in {} bits", narrow.bits()));
        write!(f, "{}{:?} {{{}{more}}}{narrow}", self.ty, self.dims, shown.join(", "))
    }
}
