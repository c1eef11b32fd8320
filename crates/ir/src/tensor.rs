//! Constant tensors: dense, row-major, little-endian, and cheap to clone.

use crate::error::ensure;
use crate::{ElementType, Narrow, Result, Scalar};
use bytes::Bytes;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

#[cfg(target_endian = "big")]
compile_error!("modelc runs on little-endian hosts only");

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

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor {
    ty: ElementType,
    dims: Vec<usize>,
    bytes: Bytes,
    narrow: Option<Arc<Narrow>>,
}

/// Lets [`Bytes`] own a vector of numbers without copying it.
struct Owner<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Owner<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    pub fn from_bytes(ty: ElementType, dims: impl Into<Vec<usize>>, bytes: impl Into<Bytes>) -> Result<Self> {
        let (dims, bytes) = (dims.into(), bytes.into());
        crate::limits::check_extents(ty, &dims)?;
        let needed = dims.iter().product::<usize>() * ty.bytes();
        ensure!(needed == bytes.len(), "{} bytes of data do not make {ty}{dims:?}", bytes.len());
        Ok(Self { ty, dims, bytes, narrow: None })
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
        Self { ty, dims, bytes: bytes.into(), narrow: None }
    }

    pub fn scalar(value: impl Into<Scalar>) -> Self {
        let value = value.into();
        Self::from_fn(value.ty(), [], |_| value)
    }

    pub fn zeros(ty: ElementType, dims: impl Into<Vec<usize>>) -> Self {
        let dims = dims.into();
        let bytes = vec![0; dims.iter().product::<usize>() * ty.bytes()].into();
        Self { ty, dims, bytes, narrow: None }
    }

    /// The narrow form must stand for the tensor's own numbers. Whatever makes a new tensor of it drops the form.
    pub fn with_narrow(self, narrow: Option<Narrow>) -> Self {
        Self { narrow: narrow.map(Arc::new), ..self }
    }

    pub fn narrow(&self) -> Option<&Narrow> {
        self.narrow.as_deref()
    }

    pub fn ty(&self) -> ElementType {
        self.ty
    }

    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.ty.bytes()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The element at a row-major position.
    pub fn get(&self, position: usize) -> Scalar {
        let size = self.ty.bytes();
        Scalar::from_le_bytes(self.ty, &self.bytes[position * size..][..size])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        (0..self.len()).map(|position| self.get(position))
    }

    /// Panics if the tensor has another type.
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        assert_eq!(self.ty, T::TYPE);
        bytemuck::pod_collect_to_vec(&self.bytes)
    }

    /// Like `to_vec`, without a copy where the bytes are aligned.
    pub fn elements<T: Element>(&self) -> Cow<'_, [T]> {
        assert_eq!(self.ty, T::TYPE);
        bytemuck::try_cast_slice(&self.bytes).map_or_else(|_| self.to_vec().into(), Cow::Borrowed)
    }

    /// The value that every element has, if there is one.
    pub fn uniform(&self) -> Option<Scalar> {
        let size = self.ty.bytes();
        (!self.is_empty() && self.bytes[size..] == self.bytes[..self.bytes.len() - size]).then(|| self.get(0))
    }

    pub fn reshaped(&self, dims: impl Into<Vec<usize>>) -> Result<Self> {
        Self::from_bytes(self.ty, dims, self.bytes.clone())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        let shown: Vec<String> = self.iter().take(SHOWN).map(|value| value.to_string()).collect();
        let more = if self.len() > SHOWN { ", ..." } else { "" };
        let narrow = self.narrow().map_or(String::new(), |narrow| format!(" in {} bits", narrow.bits()));
        write!(f, "{}{:?} {{{}{more}}}{narrow}", self.ty, self.dims, shown.join(", "))
    }
}
