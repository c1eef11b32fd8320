//! The text form of a program, for `--dump-after` and snapshots.

use super::{BagId, Home, Overlay, Program, Step, Transfer, Trips, View};
use modelc_loops::{Atom, Comparison, Index, SizeAction};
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

    fn write_steps(&self, f: &mut Formatter<'_>, title: &str, steps: &[Step], outer: &str) -> fmt::Result {
        writeln!(f, "{outer}{title} {{")?;
        let indent = &format!("{outer}  ");
        for step in steps {
            match step {
                Step::Compute(compute) => {
                    let what = compute.kernel.map_or(compute.op.to_string(), |id| self.kernels[id].kernel.name.clone());
                    write!(
                        f,
                        "{indent}{} = {what}({})",
                        self.views_text(&compute.outputs),
                        self.views_text(&compute.inputs)
                    )?;
                    if let Some(epilogue) = &compute.epilogue {
                        write!(f, " then{{{epilogue}}}({})", self.views_text(&compute.extras))?;
                    }
                    if let Some(band) = &compute.band {
                        write!(f, " rows {}..{}", self.index_text(&band.start), self.index_text(&band.end))?;
                    }
                    if let Some(workspace) = &compute.workspace {
                        write!(f, " in {}", workspace.bag)?;
                    }
                    writeln!(f, "{}{}", if compute.origin.0.is_empty() { "" } else { "  # " }, compute.origin)?;
                }
                Step::Size(action) => writeln!(f, "{indent}{}", self.size_text(action))?,
                Step::Transfer(Transfer { kind, offset, bytes, memory, origin, .. }) => {
                    write!(f, "{indent}{} {}", kind.name(), memory.bag)?;
                    if *kind != modelc_loops::TransferKind::Wait {
                        write!(f, ", {bytes} bytes at {offset}")?;
                    }
                    writeln!(f, "{}{origin}", if origin.0.is_empty() { "" } else { "  # " })?;
                }
                Step::Release(page) => writeln!(f, "{indent}release {}", page.bag)?,
                Step::Count { counter, to } => {
                    writeln!(f, "{indent}{} = {}", self.views_text([to]), self.counters[counter.0])?
                }
                Step::Extern { call, inputs, outputs } => {
                    let name = call.operator.escape_debug();
                    writeln!(
                        f,
                        "{indent}{} = extern{{{name}}}({})",
                        self.views_text(outputs),
                        self.views_text(inputs)
                    )?;
                }
                Step::If { condition, yes, no } => {
                    self.write_steps(f, &format!("if {}", self.views_text([condition])), yes, indent)?;
                    self.write_steps(f, "else", no, indent)?;
                }
                Step::Loop { counter, trips, while_true, body } => {
                    let trips = match trips {
                        Trips::Fixed(trips) => trips.to_string(),
                        Trips::At(view) => self.views_text([view]),
                        Trips::Counted(count) => self.index_text(count),
                        Trips::If(all) => format!(
                            "({})",
                            all.iter().map(|one| self.comparison_text(one)).collect::<Vec<_>>().join(" and ")
                        ),
                    };
                    let condition = while_true.as_ref().map(|view| format!(" while {}", self.views_text([view])));
                    let title =
                        format!("for {} in 0..{trips}{}", self.counters[counter.0], condition.unwrap_or_default());
                    self.write_steps(f, &title, body, indent)?;
                }
                Step::Parallel(parts) => {
                    for (number, part) in parts.iter().enumerate() {
                        self.write_steps(f, &format!("thread {number}"), part, indent)?;
                    }
                }
            }
        }
        writeln!(f, "{outer}}}")
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (id, bag) in &self.bags {
            let home = match &bag.home {
                Home::Arena => match self.plan.scratch.as_ref().and_then(|scratch| scratch.offsets.get(id)) {
                    Some(offset) => format!("scratch+{offset}"),
                    None => self.plan.offsets.get(id).map_or("arena".into(), |offset| format!("arena+{offset}")),
                },
                Home::Constant(_) => {
                    self.data.offsets.get(id).map_or("constant".into(), |offset| format!("data+{offset}"))
                }
                Home::Input(number) => format!("input {number}"),
                Home::Output(number) => format!("output {number}"),
            };
            writeln!(f, "{id}: {} bytes, {:?}, {home}  # {}", bag.bytes, bag.role, bag.name.escape_debug())?;
        }
        for Overlay { lower, upper, distance } in &self.overlays {
            writeln!(f, "{upper} may lie over {lower} from byte {distance} on")?;
        }
        for entry in self.kernels.entries() {
            writeln!(f, "kernel {}: {}", entry.kernel.name, entry.kernel.about)?;
        }
        for entry in &self.data.entries {
            writeln!(
                f,
                "data+{}: {} bytes, {}  # {}",
                entry.offset,
                entry.bytes,
                entry.kind,
                entry.name.escape_debug()
            )?;
        }
        if !self.reset.is_empty() {
            self.write_steps(f, "reset", &self.reset, "")?;
        }
        self.write_steps(f, "run", &self.run, "")
    }
}
