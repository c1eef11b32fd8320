//! Writes each page to the swap file, and has its steps read their constants from the page.

use super::weights::{place_after, reach};
use crate::Options;
use crate::program::{BagId, GlobalData, Home, Program, Step, Transfer, View};
use modelc_ir::Result;
use modelc_kernels::Packing;
use modelc_loops::{Module, Swap, TransferKind};
use std::collections::HashMap;
use std::ops::Range;

struct Filler<'a> {
    program: &'a mut Program,
    file: GlobalData,
    /// Where each table is in the file, by its bag, its start and its packing.
    tables: HashMap<(BagId, usize, Option<Packing>), usize>,
}

pub fn run(program: &mut Program, options: &Options) -> Result<()> {
    if options.memory.swap.is_some() {
        let mut steps = std::mem::take(&mut program.run);
        let mut filler = Filler { program, file: GlobalData::default(), tables: HashMap::new() };
        filler.sequence(&mut steps);
        program.swapped.file = filler.file;
        program.run = steps;
    }
    Ok(())
}

fn contents<'a>(program: &'a Program, (bag, range): &(BagId, Range<usize>)) -> &'a [u8] {
    let Home::Constant(tensor) = &program.bags[bag].home else { unreachable!("only constants are reached") };
    &tensor.bytes()[range.clone()]
}

impl Filler<'_> {
    fn sequence(&mut self, steps: &mut [Step]) {
        let mut started = None;
        for number in 0..steps.len() {
            let (earlier, later) = steps.split_at_mut(number + 1);
            match &mut earlier[number] {
                Step::Transfer(Transfer { kind: TransferKind::Start, .. }) => started = Some(number),
                Step::Transfer(Transfer { kind: TransferKind::Load | TransferKind::Wait, memory, .. }) => {
                    let end = later.iter().position(|step| matches!(step, Step::Release(_))).expect("a page ends");
                    let place = self.page(memory.bag, &mut later[..end]);
                    if let Step::Transfer(load) = &mut earlier[started.take().unwrap_or(number)] {
                        (load.offset, load.bytes) = place;
                    }
                }
                Step::Transfer(transfer) => {
                    if let Some(table) = transfer.table.take() {
                        transfer.offset = self.table(&table.0, table.1);
                    }
                }
                step => step.sequences_mut().into_iter().for_each(|inner| self.sequence(inner)),
            }
        }
    }

    /// Gives its offset in the file, and its size.
    fn page(&mut self, page: BagId, steps: &mut [Step]) -> (usize, usize) {
        let (mut image, mut places) = (Vec::new(), HashMap::new());
        let mut relocate = |view: &mut View| {
            let Some(source) = reach(self.program, view) else { return };
            let start = source.1.start;
            let place = *places.entry(source).or_insert_with_key(|source| {
                let place = place_after(image.len(), source.1.len());
                image.resize(place, 0);
                image.extend_from_slice(contents(self.program, source));
                place
            });
            view.at.offset += (place as isize - start as isize) / view.ty.bytes() as isize;
            view.bag = page;
        };
        steps.iter_mut().for_each(|step| step.views_mut(&mut relocate));
        let room = self.program.bags.get_mut(&page).expect("a page has a bag");
        room.bytes = room.bytes.max(image.len());
        (Swap::HEADER_BYTES + self.file.add(&room.name, "page", &image, Module::ALIGNMENT), image.len())
    }

    fn table(&mut self, view: &View, packing: Option<Packing>) -> usize {
        let key = (view.bag, view.at.span().start as usize, packing);
        *self.tables.entry(key).or_insert_with_key(|(bag, start, packing)| {
            let tensor = self.program.constant(view).expect("a table is a constant");
            let packed = packing.as_ref().map(|packing| packing.apply(tensor, *start));
            let bytes =
                packed.as_ref().map_or_else(|| &tensor.bytes()[start * view.ty.bytes()..], |packed| packed.bytes());
            let offset = self.file.add(&self.program.bags[bag].name, "table", bytes, Module::ALIGNMENT);
            if packed.is_some() {
                let bytes = bytes.len();
                self.program.narrowed.float_bytes += view.bytes();
                self.program.narrowed.bytes += bytes;
            }
            Swap::HEADER_BYTES + offset
        })
    }
}
