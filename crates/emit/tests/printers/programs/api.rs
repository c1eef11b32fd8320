//! Calls the sample model as users do. `solo` has one thread; `team` has three, an extern and a side file.

#[path = "models/solo.rs"]
mod solo;
mod team {
    include!("models/team.rs");
}
#[path = "models/bare.rs"]
mod bare;
#[path = "models/foreign.rs"]
mod foreign;
#[path = "models/timed.rs"]
mod timed;

use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Checks `y`, and gives `picked`.
macro_rules! run {
    ($model:expr, $id:expr, $flag:expr, $seed:expr) => {{
        let x: [f32; 22] = std::array::from_fn(|i| ((i + $seed) % 13) as f32 - 4.0);
        let (mut y, mut picked) = ([0.0; 22], [0.0]);
        $model.run(&x, &[$id], &[$flag], &[], &mut y, &mut picked).map(|()| {
            assert_eq!(y, std::array::from_fn(|i| x[i] * (i % 11 + 1) as f32 + 2.0 * x[i] * x[i]));
            picked[0]
        })
    }};
}

fn describes_itself() {
    assert_eq!(team::INPUTS[0].name, "x */ /* ??/\n\"\\\u{202e}é{{steps}}\u{1}7\\");
    let facts = |info: solo::TensorInfo| (info.name, info.dims, info.element_type, info.len);
    assert_eq!(solo::OUTPUTS.map(facts), [("for", &[2, 11][..], 1, 22), ("0", &[1], 1, 1)]);
    assert_eq!(facts(solo::INPUTS[1]), ("for", &[][..], 7, 1));
    assert_eq!(facts(solo::INPUTS[3]), ("", &[3, 0][..], 10, 0));
    assert_eq!(solo::STATES[0].name, "total");
    let error: Box<dyn std::error::Error + Send + Sync> = solo::Error::INDEX.into();
    assert!(error.to_string().contains("index"));
    assert_eq!([solo::Error::ARENA, solo::Error::CPU, solo::Error::RESOURCE].map(solo::Error::code), [1, 6, 8]);
}

fn runs<A: solo::Arena + Send + Sync>(mut model: solo::Model<A>) {
    assert_eq!(run!(model, 3, true, 0), Ok(4.0 + 11.0));
    assert_eq!(run!(model, 3, false, 1), Ok(4.0 + 111.0));
    assert_eq!(model.state(0), Some(&[111f32][..]));
    assert!(model.state::<i32>(0).is_none() && model.state::<f32>(1).is_none());
    model.state_mut(0).unwrap()[0] = 1000f32;
    assert_eq!(run!(model, 3, false, 2), Ok(4.0 + 1100.0));
    assert_eq!(run!(model, 11, true, 3), Err(solo::Error::INDEX));
    assert_eq!(run!(model, -1, true, 3), Err(solo::Error::INDEX));
    assert_eq!(model.run(&[0.0; 21], &[3], &[true], &[], &mut [0.0; 22], &mut [0.0]), Err(solo::Error::SHAPE));
    assert_eq!(model.run(&[0.0; 22], &[3], &[true], &[], &mut [0.0; 22], &mut []), Err(solo::Error::SHAPE));
    model.reset();
    assert_eq!(model.state(0), Some(&[5f32][..]));
}

fn runs_in_every_arena() {
    static ARENA: solo::StaticArena = solo::StaticArena::new();
    runs(solo::Model::new());
    runs(solo::Model::with_arena(ARENA.take().unwrap()));
    assert!(ARENA.take().is_none());
    let mut block = [MaybeUninit::new(0xa5); solo::ARENA_BYTES + 64];
    for misalignment in 0..64 {
        runs(solo::Model::with_arena(&mut block[misalignment..][..solo::ARENA_BYTES]));
    }
    let mut cramped = solo::Model::with_arena(&mut block[..solo::ARENA_BYTES - 1]);
    cramped.reset();
    assert_eq!(run!(cramped, 3, true, 4), Err(solo::Error::ARENA));
    assert!(cramped.state::<f32>(0).is_none());
}

/// Fails until it is told to work.
#[derive(Default)]
struct Sum {
    works: bool,
}

impl team::Externs for Sum {
    fn my_sum(&mut self, call: team::Call<'_>) -> Result<(), team::Error> {
        let ([alpha, mode], [a, b], [sum]) = (call.attributes, call.inputs, call.outputs) else { panic!() };
        assert_eq!((call.node, alpha.name, mode.value.text()), ("sum */", "alpha", Some("plain")));
        assert_eq!((sum.dims, sum.len, sum.element_type), (&[2, 11][..], 22, 1));
        assert!(a.values::<u32>().is_none());
        let [alpha, a, b] = [&alpha.value, a, b].map(|tensor| tensor.values::<f32>().unwrap());
        for (i, sum) in sum.values_mut::<f32>().unwrap().iter_mut().enumerate() {
            *sum = a[i] + alpha[0] * b[i];
        }
        if self.works { Ok(()) } else { Err(team::Error::IO) }
    }
}

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Repeats one part, makes one up and forgets one.
struct Careless;

impl team::Pool for Careless {
    fn parallel_for(&self, parts: usize, task: &(dyn Fn(usize) + Sync)) {
        FORKS.fetch_add(1, Relaxed);
        [1, 1, parts + 7].into_iter().for_each(task);
    }
}

fn runs_with_threads(mut model: team::Model<Sum>) {
    fn shareable(_: &(impl Send + Sync)) {}
    shareable(&model);
    assert_eq!(run!(model, 3, true, 5), Err(team::Error::EXTERN));
    model.externs().works = true;
    for run in 0..2000 {
        assert_eq!(run!(model, 3, true, run), Ok((4 + 11 + 6 * run) as f32));
    }
}

static TRACE: Mutex<String> = Mutex::new(String::new());

fn profile_begin(call: usize) {
    TRACE.lock().unwrap().push((b'a' + call as u8).into());
}

fn profile_end(call: usize) {
    TRACE.lock().unwrap().push((b'A' + call as u8).into());
}

fn main() {
    describes_itself();
    runs_in_every_arena();
    runs_with_threads(team::Model::new(Sum::default()));
    runs_with_threads(team::Model::with_pool(Careless, Sum::default()));
    assert_eq!(FORKS.load(Relaxed), 2 * 2001);
    assert_eq!(bare::Model::new().run(), Ok(()));
    assert_eq!(run!(foreign::Model::new(), 3, true, 6), Err(foreign::Error::CPU));
    assert_eq!(run!(timed::Model::new(), 3, false, 7), Ok(4.0 + 105.0));
    assert_eq!(*TRACE.lock().unwrap(), "aAbBaAbBcCeEfF");
}
