//! A device that counts what it is asked, ends started reads as late as it may, and fails on request.

include!("frames.rs");
use net::Error;

#[derive(Default)]
struct Seen {
    calls: usize,
    failing_call: Option<usize>,
    ranges: Vec<std::ops::Range<usize>>,
    writes: Vec<usize>,
    reads: Vec<usize>,
    starts: usize,
}

struct Counter {
    file: Vec<u8>,
    spill: Vec<u8>,
    started: Option<(u64, *mut [u8])>,
    seen: Seen,
}

impl Counter {
    fn call(&mut self) -> Result<(), Error> {
        assert!(self.started.is_none());
        self.seen.calls += 1;
        if self.seen.failing_call == Some(self.seen.calls - 1) { Err(Error::CPU) } else { Ok(()) }
    }
}

impl net::Device for Counter {
    fn read(&mut self, offset: u64, to: &mut [u8]) -> Result<(), Error> {
        let range = offset as usize..offset as usize + to.len();
        self.seen.ranges.push(range.clone());
        self.call().map(|()| to.copy_from_slice(&self.file[range]))
    }

    unsafe fn start_read(&mut self, offset: u64, to: *mut [u8]) -> Result<(), Error> {
        self.call()?;
        unsafe { (*to).fill(0xff) };
        (self.started, self.seen.starts) = (Some((offset, to)), self.seen.starts + 1);
        Ok(())
    }

    fn wait(&mut self) -> Result<(), Error> {
        let (offset, to) = self.started.take().unwrap();
        let to = unsafe { &mut *to };
        assert!(to.iter().all(|&byte| byte == 0xff));
        self.read(offset, to)
    }

    fn read_spill(&mut self, offset: u64, to: &mut [u8]) -> Result<(), Error> {
        self.seen.reads.push(to.len());
        self.call().map(|()| to.copy_from_slice(&self.spill[offset as usize..][..to.len()]))
    }

    fn write_spill(&mut self, offset: u64, from: &[u8]) -> Result<(), Error> {
        self.seen.writes.push(from.len());
        self.call().map(|()| self.spill[offset as usize..][..from.len()].copy_from_slice(from))
    }
}

fn main() {
    let (file, spill) = (std::fs::read("net.swap").unwrap(), vec![0; net::SPILL_BYTES as usize]);
    let mut device = Counter { file, spill, started: None, seen: Seen::default() };
    let mut arena = vec![std::mem::MaybeUninit::new(0xff); net::ARENA_BYTES];
    assert_eq!(net::Model::with_arena_and_device(&mut arena[1..], &mut device).unwrap_err(), Error::ARENA);
    let (mut model, mut plain) = (net::Model::with_arena_and_device(&mut arena, device).unwrap(), plain::Model::new());

    for run in 1..=2 {
        model.device().seen = Seen::default();
        compare_a_frame(&mut model, &mut plain);
        let Seen { ranges, writes, reads, .. } = &mut model.device().seen;
        ranges.sort_by_key(|range| range.start);
        let twice: usize = ranges.windows(2).map(|pair| pair[0].end.saturating_sub(pair[1].start)).sum();
        let bytes: usize = ranges.iter().map(|range| range.len()).sum();
        let ([written, read], [writes, reads]) = ([&writes, &reads].map(|all| all.iter().sum::<usize>()), [writes.len(), reads.len()]);
        println!("run {run}: {bytes} weight bytes, {twice} twice; {writes} writes of {written} bytes, {reads} reads of {read}");
    }
    println!("the state is {}", if model.state::<f32>(0).is_some() { "here" } else { "away" });
    if model.device().seen.starts > 0 {
        println!("some loads were started ahead");
    }

    for call in 0..model.device().seen.calls {
        model.device().seen = Seen { failing_call: Some(call), ..Seen::default() };
        assert_eq!(model.run(&IDS, &mut [0.0; 512]), Err(Error::IO));
        assert!(model.device().started.is_none());
        model.reset();
        compare_a_frame(&mut model, &mut plain::Model::new());
    }
    assert_eq!(model.run(&[1, 500, 0, 0, 0, 0, 0, 0], &mut [0.0; 512]), Err(Error::INDEX));
}
