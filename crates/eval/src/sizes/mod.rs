//! Follows the arithmetic that models do on shapes, where some sizes are known only at run time.

mod element;
mod rounded;

use crate::{Folder, apply};
pub(crate) use element::Element;
use element::{binary, evaluate};
use modelc_ir::{Binary, Builder, Dim, Node, Op, Reduction, Tensor, ValueId, fixed_shape, shape_of};

/// A larger tensor is no shape.
const MOST_ELEMENTS: usize = 64;

fn is_small(builder: &Builder, value: ValueId) -> bool {
    !builder[value].is_open() && builder[value].elements() <= MOST_ELEMENTS
}

fn places(builder: &Builder, value: ValueId) -> impl Iterator<Item = Element> {
    (0..builder[value].elements()).map(move |place| Element::Computed(value, place))
}

impl Folder {
    /// The elements of a small tensor of whole numbers, if they follow from constants and sizes.
    pub fn sizes(&mut self, builder: &Builder, value: ValueId) -> Option<Vec<Dim>> {
        self.elements(builder, value)?.iter().map(Element::whole).collect()
    }

    /// The same one by one. For an element that no formula gives, the tensor and the place where a run computes it.
    pub fn each_size(&mut self, builder: &Builder, value: ValueId) -> Option<Vec<Result<Dim, (ValueId, usize)>>> {
        let size = |(place, element): (usize, &Element)| match *element {
            Element::Computed(source, place) => Err((source, place)),
            _ => element.whole().ok_or((value, place)),
        };
        Some(self.elements_or_places(builder, value)?.iter().enumerate().map(size).collect())
    }

    /// A folder that takes these tensors of one element to hold these sizes.
    pub fn supposing(sizes: impl IntoIterator<Item = (ValueId, Dim)>) -> Self {
        let mut folder = Self::new(0);
        folder.supposed = sizes.into_iter().collect();
        folder
    }

    /// The value of a tensor that is computed from run-time sizes and yet is the same for all of them.
    pub fn despite_sizes(&mut self, builder: &Builder, value: ValueId) -> Option<Tensor> {
        let known = |element| if let Element::Known(scalar) = element { Some(scalar) } else { None };
        let scalars = self.sized(builder, value)?.into_iter().map(known).collect::<Option<Vec<_>>>()?;
        Some(Tensor::from_fn(builder[value].ty, builder[value].extents(), |position| scalars[position]))
    }

    fn elements(&mut self, builder: &Builder, value: ValueId) -> Option<Vec<Element>> {
        self.sized(builder, value).or_else(|| {
            let tensor = (builder[value].elements() <= MOST_ELEMENTS).then(|| self.value(builder, value))?.ok()??;
            Some(tensor.iter().map(Element::Known).collect())
        })
    }

    fn elements_or_places(&mut self, builder: &Builder, value: ValueId) -> Option<Vec<Element>> {
        is_small(builder, value)
            .then(|| self.elements(builder, value).unwrap_or_else(|| places(builder, value).collect()))
    }

    /// None also for a value in which no run-time size has a part.
    fn sized(&mut self, builder: &Builder, value: ValueId) -> Option<Vec<Element>> {
        // In the order of their definition, since a chain may be too long for recursion.
        while self.sized.len() <= value.index() {
            let next = ValueId(self.sized.len() as u32);
            let supposed = self.supposed.get(&next).map(|size| vec![Element::Sized(size.clone(), 1)]);
            let node = builder.producer(next).filter(|_| is_small(builder, next));
            let elements = supposed.or_else(|| self.follow(builder, node?));
            self.sized.push(elements);
        }
        self.sized[value.index()].clone()
    }

    fn follow(&mut self, builder: &Builder, node: &Node) -> Option<Vec<Element>> {
        if let Op::Size(dim) = &node.op {
            return Some(vec![Element::Sized(dim.clone(), 1)]);
        }
        node.inputs.iter().find_map(|&input| self.sized(builder, input))?;
        let (ty, shape) = (builder[node.outputs[0]].ty, &builder[node.outputs[0]].shape);
        let inputs =
            node.inputs.iter().map(|&input| self.elements_or_places(builder, input)).collect::<Option<Vec<_>>>()?;
        // The interpreter moves the elements' numbers as it would move the elements.
        let (all, mut count) = (inputs.concat(), 0);
        let number = |&input: &ValueId| {
            count += builder[input].elements();
            Tensor::new(
                builder[input].extents(),
                (count - builder[input].elements()..count).map(|n| n as u64).collect(),
            )
        };
        let mut numbers: Vec<_> = node.inputs.iter().map(number).collect();
        let moved = |op: &Op, numbers: &[Tensor]| -> Option<Vec<Element>> {
            Some(apply(op, numbers).ok()?[0].iter().map(|number| all[number.bits() as usize].clone()).collect())
        };
        match &node.op {
            Op::Map { formula, .. } if !formula.uses_position() => {
                let spread = Op::Broadcast { shape: shape_of(&fixed_shape(shape).ok()?) };
                let operands = numbers.chunks(1).map(|one| moved(&spread, one)).collect::<Option<Vec<_>>>()?;
                let element = |(at, own)| {
                    evaluate(builder, formula, &|input| Element::clone(&operands[input][at])).unwrap_or(own)
                };
                Some(places(builder, node.outputs[0]).enumerate().map(element).collect())
            }
            Op::Reduce { reduction, .. } if Dim::product(shape) == 1 => {
                let op = match reduction {
                    Reduction::Sum => Binary::Add,
                    Reduction::Product => Binary::Mul,
                    Reduction::Max => Binary::Max,
                    Reduction::Min => Binary::Min,
                };
                let total =
                    all.get(1..)?.iter().try_fold(all[0].clone(), |sum, next| binary(builder, op, ty, &sum, next));
                Some(vec![total.unwrap_or(Element::Computed(node.outputs[0], 0))])
            }
            Op::Gather { .. } => {
                numbers[1] = self.value(builder, node.inputs[1]).ok()??;
                moved(&node.op, &numbers)
            }
            op if op.is_view() || matches!(op, Op::Concat { .. } | Op::Pad { .. }) => moved(op, &numbers),
            _ => None,
        }
    }
}
