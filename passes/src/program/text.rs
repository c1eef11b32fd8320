//! The text form of a program, for `--dump-after` and snapshots.

use super::{BagId, Compute, DataEntry, Home, Overlay, Program, Step, Transfer, Trips, View};
use modelc_ir::Origin;
use modelc_loops::{Atom, Comparison, Index, SizeAction, Space, TransferKind};
use std::fmt::{self, Display, Formatter};

impl Display for BagId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "bag{}", self.0)
    }
}

impl Program {
    fn index_text(&self, index: &Index) -> String {
        let terms = index.terms.iter().map(|(atom, by)| {
            let atom = match atom {
                Atom::Var(counter) => self.counters[counter.0].clone(),
                Atom::Div(index, by) => format!("({})/{by}", self.index_text(index)),
                Atom::Rem(index, by) => format!("({})%{by}", self.index_text(index)),
                Atom::Min(a, b) => format!("min({}, {})", self.index_text(a), self.index_text(b)),
                Atom::Product(a, b) => format!("({})*({})", self.index_text(a), self.index_text(b)),
                Atom::Max(a, b) => format!("max({}, {})", self.index_text(a), self.index_text(b)),
            };
            if *by == 1 { atom } else { format!("{by}*{atom}") }
        });
        let constant = (index.constant != 0 || index.terms.is_empty()).then(|| index.constant.to_string());
        terms.chain(constant).collect::<Vec<_>>().join("+").replace("+-", "-")
    }

    fn comparison_text(&self, Comparison { left, right, exact }: &Comparison) -> String {
        format!("{} {} {}", self.index_text(left), if *exact { "==" } else { "<=" }, self.index_text(right))
    }

    fn size_text(&self, action: &SizeAction<View>) -> String {
        match action {
            SizeAction::Load { var, from, least, most } => {
                format!("{} = {} in {least}..{most}", self.counters[var.0].escape_debug(), self.views_text([from]))
            }
            SizeAction::Store { size, to } => format!("{} = {}", self.views_text([to]), self.index_text(size)),
            SizeAction::Require(comparison) => format!("require {}", self.comparison_text(comparison)),
            SizeAction::Expect { port, bytes } => format!("expect {} bytes in {}", self.index_text(bytes), port.bag),
        }
    }

    fn views_text<'a>(&self, views: impl IntoIterator<Item = &'a View>) -> String {
        let text = |view: &View| {
            let mut text = view.bag.to_string();
            let offset = &view.shift + view.at.offset;
            if offset != Index::ZERO {
                text += &format!("+{}", self.index_text(&offset));
            }
            text += &format!(":{}{:?}", view.ty, view.at.dims);
            if !view.at.is_row_major() {
                text += &format!("/{:?}", view.at.strides);
            }
            for open in &view.open {
                text += &format!("<{}:{}>", open.axis, self.index_text(&open.len));
            }
            view.ring.map_or(text.clone(), |rows| format!("{text} ring {rows}")).replace(", ", ",")
        };
        views.into_iter().map(text).collect::<Vec<_>>().join(", ")
    }

    fn block_text(&self, title: &str, steps: &[Step]) -> String {
        let body: String = steps.iter().map(|step| self.step_text(step)).collect();
        format!("{title} {{\n{}}}\n", String::from_iter(body.split_inclusive('\n').flat_map(|line| ["  ", line])))
    }

    fn compute_text(&self, compute: &Compute) -> String {
        let what = compute.kernel.map_or(compute.op.to_string(), |id| self.kernels[id].kernel.name.clone());
        let mut text = format!("{} = {what}({})", self.views_text(&compute.outputs), self.views_text(&compute.inputs));
        if let Some(epilogue) = &compute.epilogue {
            text += &format!(" then{{{epilogue}}}({})", self.views_text(&compute.extras));
        }
        if let Some(band) = &compute.band {
            text += &format!(" rows {}..{}", self.index_text(&band.start), self.index_text(&band.end));
        }
        text.extend(compute.workspace.iter().map(|workspace| format!(" in {}", workspace.bag)));
        text
    }

    fn step_text(&self, step: &Step) -> String {
        let remark = |origin: &Origin| if origin.0.is_empty() { String::new() } else { format!("  # {origin}") };
        match step {
            Step::Compute(compute) => format!("{}{}\n", self.compute_text(compute), remark(&compute.origin)),
            Step::Size(action) => self.size_text(action) + "\n",
            Step::Transfer(Transfer { kind, offset, bytes, memory, origin, .. }) => {
                let place = if *kind == TransferKind::Wait { "" } else { &format!(", {bytes} bytes at {offset}") };
                format!("{} {}{place}{}\n", kind.name(), memory.bag, remark(origin))
            }
            Step::Release(page) => format!("release {}\n", page.bag),
            Step::Count { counter, to } => format!("{} = {}\n", self.views_text([to]), self.counters[counter.0]),
            Step::Extern { call, inputs, outputs } => {
                let name = call.operator.escape_debug();
                format!("{} = extern{{{name}}}({})\n", self.views_text(outputs), self.views_text(inputs))
            }
            Step::If { condition, yes, no } => {
                self.block_text(&format!("if {}", self.views_text([condition])), yes) + &self.block_text("else", no)
            }
            Step::Loop { counter, trips, while_true, body } => {
                let trips = match trips {
                    Trips::Fixed(trips) => trips.to_string(),
                    Trips::At(view) => self.views_text([view]),
                    Trips::Counted(count) => self.index_text(count),
                    Trips::If(all) => {
                        format!("({})", Vec::from_iter(all.iter().map(|one| self.comparison_text(one))).join(" and "))
                    }
                };
                let condition: String =
                    while_true.iter().map(|view| format!(" while {}", self.views_text([view]))).collect();
                self.block_text(&format!("for {} in 0..{trips}{condition}", self.counters[counter.0]), body)
            }
            Step::Parallel(parts) => {
                (0..).zip(parts).map(|(n, part)| self.block_text(&format!("thread {n}"), part)).collect()
            }
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (id, bag) in &self.bags {
            let home = match (&bag.home, self.place(*id)) {
                (Home::Input(number), _) => format!("input {number}"),
                (Home::Output(number), _) => format!("output {number}"),
                (_, Some((Space::Scratch, offset))) => format!("scratch+{offset}"),
                (Home::Arena, place) => place.map_or("arena".into(), |(_, offset)| format!("arena+{offset}")),
                (Home::Constant(_), place) => place.map_or("constant".into(), |(_, offset)| format!("data+{offset}")),
            };
            writeln!(f, "{id}: {} bytes, {:?}, {home}  # {}", bag.bytes, bag.role, bag.name.escape_debug())?;
        }
        for Overlay { lower, upper, distance } in &self.overlays {
            writeln!(f, "{upper} may lie over {lower} from byte {distance} on")?;
        }
        for entry in self.kernels.entries() {
            writeln!(f, "kernel {}: {}", entry.kernel.name, entry.kernel.about)?;
        }
        for DataEntry { name, kind, offset, bytes } in &self.data.entries {
            writeln!(f, "data+{offset}: {bytes} bytes, {kind}  # {}", name.escape_debug())?;
        }
        if !self.reset.is_empty() {
            f.write_str(&self.block_text("reset", &self.reset))?;
        }
        f.write_str(&self.block_text("run", &self.run))
    }
}
