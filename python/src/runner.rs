//! Runs whose inputs are just what the compiled model takes. Python deals with any other, and words the errors.

use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NpyTypes, get_type_object, npy_intp};
use numpy::{PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use pyo3::{ffi, intern};
use std::ffi::{CString, c_char, c_int, c_uint};
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

/// A run that ends with it has changed nothing.
const SHAPE_STATUS: c_int = 3;

type Invoke = unsafe extern "C" fn(usize, *const usize, *const usize) -> c_int;
type SetDim = unsafe extern "C" fn(usize, *const c_char, usize) -> c_int;
type OutputSize = unsafe extern "C" fn(usize, c_uint, c_uint) -> usize;
type Array<'py> = Bound<'py, PyUntypedArray>;

/// Its name, its type, and for each axis its bound and the number of its dimension, if it varies.
type Input = (Py<PyString>, Py<PyArrayDescr>, Vec<(usize, Option<usize>)>);
/// Its name, its type, its bounds, and if it varies, how far from the arena's start it is first written.
type Output = (Py<PyString>, Py<PyArrayDescr>, Vec<usize>, Option<usize>);

#[pyclass(frozen)]
pub struct Plan {
    /// It owns the library and the arenas.
    program: Py<PyAny>,
    take: Py<PyAny>,
    give_back: Py<PyAny>,
    invoke: Invoke,
    set_dim: Option<SetDim>,
    output_size: Option<OutputSize>,
    dims: Vec<CString>,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
}

#[pymethods]
impl Plan {
    /// `functions` has the addresses of the program's `invoke`, `set_dim` and `output_size`, or zero for the last two.
    #[new]
    fn new(
        program: Bound<'_, PyAny>,
        functions: [usize; 3],
        dims: Vec<String>,
        inputs: Vec<Input>,
        outputs: Vec<Output>,
    ) -> PyResult<Self> {
        let free = program.getattr("free")?;
        // SAFETY: the generated header declares them so.
        let (invoke, set_dim, output_size) = unsafe {
            let [invoke, set_dim, output_size] = functions;
            (
                transmute::<usize, Option<Invoke>>(invoke),
                transmute::<usize, Option<SetDim>>(set_dim),
                transmute::<usize, Option<OutputSize>>(output_size),
            )
        };
        Ok(Self {
            take: free.getattr("get_nowait")?.unbind(),
            give_back: free.getattr("put")?.unbind(),
            program: program.unbind(),
            invoke: invoke.ok_or_else(|| crate::Refusal::new_err("a model has a function that runs it"))?,
            set_dim,
            output_size,
            dims: dims.into_iter().map(CString::new).collect::<Result<_, _>>()?,
            inputs,
            outputs,
        })
    }
}

fn address(array: &Array) -> usize {
    // SAFETY: the array is alive.
    unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data as usize }
}

fn new_array<'py>(py: Python<'py>, dtype: &Py<PyArrayDescr>, shape: &[usize]) -> PyResult<Array<'py>> {
    // SAFETY: the call takes over a reference to the type, only reads the shape, and gives an array or an error.
    unsafe {
        let (kind, dtype) = (get_type_object(py, NpyTypes::PyArray_Type), dtype.bind(py).clone().into_dtype_ptr());
        let (rank, dims) = (shape.len() as c_int, shape.as_ptr().cast::<npy_intp>().cast_mut());
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            kind,
            dtype,
            rank,
            dims,
            null_mut(),
            null_mut(),
            0,
            null_mut::<ffi::PyObject>(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}

impl Plan {
    /// The inputs in order, and the size of each dimension that they have. None unless all are dense and fit.
    fn fitting<'py>(&self, feed: &Bound<'py, PyDict>) -> Option<(Vec<Array<'py>>, Vec<Option<usize>>)> {
        let (mut arrays, mut sizes) = (Vec::with_capacity(self.inputs.len()), vec![None; self.dims.len()]);
        for (name, dtype, axes) in &self.inputs {
            let array = feed.get_item(name).ok()??.cast_into_exact::<PyUntypedArray>().ok()?;
            let dtype = dtype.bind(feed.py());
            let is_plain = array.dtype().is_equiv_to(dtype)
                && array.is_c_contiguous()
                && address(&array).is_multiple_of(dtype.itemsize());
            let fits = |(&size, &(bound, dim)): (&usize, &(usize, Option<usize>))| {
                size == dim.map_or(bound, |dim| *sizes[dim].get_or_insert(size))
            };
            (is_plain && array.ndim() == axes.len() && array.shape().iter().zip(axes).all(fits)).then_some(())?;
            arrays.push(array);
        }
        (feed.len() == arrays.len()).then_some((arrays, sizes))
    }

    fn run<'py>(&self, names: &Bound<'py, PyAny>, feed: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = feed.py();
        let Some((inputs, sizes)) = feed.cast_exact().ok().and_then(|feed| self.fitting(feed)) else { return Ok(None) };
        let mut wanted = Vec::new();
        if !names.is_none() {
            let Ok(names) = names.cast_exact::<PyList>() else { return Ok(None) };
            for name in names {
                let Some(place) = self.outputs.iter().position(|own| name.eq(&own.0).unwrap_or(false)) else {
                    return Ok(None);
                };
                wanted.push(place);
            }
        }
        let Ok(arena) = self.take.call0(py) else { return Ok(None) };
        let outputs = arena.extract(py).and_then(|arena| self.run_in(py, arena, &inputs, &sizes));
        self.give_back.call1(py, (arena,))?;
        let list = |outputs: Vec<Array<'py>>| match wanted.is_empty() {
            true => PyList::new(py, outputs),
            false => PyList::new(py, wanted.iter().map(|&place| &outputs[place])),
        };
        outputs?.map(|outputs| list(outputs).map(Bound::into_any)).transpose()
    }

    fn run_in<'py>(
        &self,
        py: Python<'py>,
        arena: usize,
        inputs: &[Array],
        sizes: &[Option<usize>],
    ) -> PyResult<Option<Vec<Array<'py>>>> {
        for (name, size) in self.dims.iter().zip(sizes) {
            // SAFETY: this thread has the arena to itself, here and below.
            if size.zip(self.set_dim).is_some_and(|(size, set_dim)| unsafe { set_dim(arena, name.as_ptr(), size) } != 0)
            {
                return Ok(None);
            }
        }
        let (mut outputs, mut places) =
            (Vec::with_capacity(self.outputs.len()), Vec::with_capacity(inputs.len() + self.outputs.len()));
        places.extend(inputs.iter().map(address));
        for (_, dtype, bounds, place) in &self.outputs {
            outputs.push(place.is_none().then(|| new_array(py, dtype, bounds)).transpose()?);
            places.push(outputs[outputs.len() - 1].as_ref().map_or(arena + place.unwrap_or(0), address));
        }
        let (invoke, (from, to)) = (self.invoke, places.split_at(inputs.len()));
        // SAFETY: each buffer has the size that the dimensions give it, and outlives the call.
        match py.detach(|| unsafe { invoke(arena, from.as_ptr(), to.as_ptr()) }) {
            0 => {}
            SHAPE_STATUS => return Ok(None),
            status => drop(self.program.call_method1(py, "fail", (status, PyList::new(py, inputs)?))?),
        }
        let finished = |(number, fixed): (usize, Option<Array<'py>>)| {
            let ((_, dtype, bounds, _), Some(size), None) = (&self.outputs[number], self.output_size, &fixed) else {
                return Ok(fixed.expect("only a model with sizes has outputs that vary"));
            };
            let shape =
                Vec::from_iter((0..bounds.len()).map(|axis| unsafe { size(arena, number as c_uint, axis as c_uint) }));
            let array = new_array(py, dtype, &shape)?;
            // SAFETY: the run has written so many bytes there.
            unsafe {
                (address(&array) as *mut u8)
                    .copy_from_nonoverlapping(to[number] as *const u8, array.len() * dtype.bind(py).itemsize())
            };
            Ok(array)
        };
        outputs.into_iter().enumerate().map(finished).collect::<PyResult<_>>().map(Some)
    }
}

/// A subclass has `_run_slowly`, with the first two parameters of `run`.
#[pyclass(frozen, subclass)]
#[derive(Default)]
pub struct Runner {
    plan: Mutex<Option<Py<Plan>>>,
}

#[pymethods]
impl Runner {
    #[new]
    #[pyo3(signature = (*_arguments, **_keywords))]
    fn new(_arguments: &Bound<'_, PyTuple>, _keywords: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    /// Runs the model on a dict of arrays, and gives a list of the named outputs, or of all.
    #[pyo3(signature = (output_names, input_feed, run_options = None))]
    fn run<'py>(
        this: &Bound<'py, Self>,
        output_names: &Bound<'py, PyAny>,
        input_feed: &Bound<'py, PyAny>,
        run_options: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, _) = (this.py(), run_options);
        let plan = this.get().plan.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(|own| own.clone_ref(py));
        match plan.map(|plan| plan.get().run(output_names, input_feed)).transpose()?.flatten() {
            Some(outputs) => Ok(outputs),
            None => this.call_method1(intern!(py, "_run_slowly"), (output_names, input_feed)),
        }
    }

    fn _use(&self, plan: Option<Py<Plan>>) {
        // The old one may run Python as it goes, so the lock is released first.
        let old = std::mem::replace(&mut *self.plan.lock().unwrap_or_else(PoisonError::into_inner), plan);
        drop(old);
    }
}
