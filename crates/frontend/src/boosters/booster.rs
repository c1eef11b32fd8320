//! What both libraries' models come to: margins from trees or a plane, and a link function after them.

use crate::network::{Attribute, Call, DeclaredDim, Network, Trees};
use crate::operators::ML;
use crate::schema::{Columns, Schema};
use crate::{Draft, Setting};
use modelc_ir::{ElementType, Tensor};
use std::collections::BTreeMap;

const INPUT: &str = "input";
const MARGIN: &str = "margin";
const OUTPUT: &str = "output";
/// The least that XGBoost keeps between two expectiles.
pub(super) const LEAST_GAP: f32 = 1e-6;

pub(super) struct Booster {
    pub producer: String,
    pub features: usize,
    /// As in [`Columns`].
    pub names: Vec<String>,
    pub categories: BTreeMap<usize, Vec<String>>,
    pub thresholds: BTreeMap<usize, Vec<f64>>,
    pub learner: Learner,
    /// What the margins start from: one for all, one for each, or none.
    pub base: Vec<f64>,
    pub link: Link,
    pub notes: Vec<String>,
}

pub(super) enum Learner {
    Trees(Trees),
    /// `[features, outputs]`. A missing value counts as zero.
    Plane(Tensor),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    Identity,
    /// Of the margin times this.
    Sigmoid(f32),
    Softmax,
    Exp,
    Softplus,
    /// With the margin's sign.
    Square,
    /// One above zero, and else zero.
    Step,
    /// The position of the greatest margin.
    Best,
    /// The margins of a row, from the least up. There are so many.
    Sorted(usize),
    /// The first of so many margins, and then steps of the softplus of each other.
    Rising(usize),
}

impl Booster {
    pub fn network(self) -> Network {
        let mut draft = Draft::default();
        draft.input(
            INPUT,
            ElementType::F32,
            vec![DeclaredDim::Named("batch".into()), DeclaredDim::Fixed(self.features)],
        );
        draft.output(OUTPUT);
        draft.weight("zero", Tensor::scalar(0f32));
        let base = Vec::from_iter(self.base.iter().map(|&own| own as f32));
        draft.weight("base", Tensor::new([base.len()], base));
        let sums = if self.base.is_empty() { MARGIN } else { "sums" };
        match self.learner {
            Learner::Trees(trees) => draft.0.graph.nodes.push(Call {
                name: "trees".into(),
                domain: ML.into(),
                operator: "TreeEnsemble".into(),
                inputs: vec![INPUT.into()],
                outputs: vec![sums.into()],
                attributes: vec![(Trees::ATTRIBUTE.into(), Attribute::Trees(trees))],
                ..Call::default()
            }),
            Learner::Plane(weights) => {
                draft.weight("weights", weights);
                add(&mut draft, "IsNaN", &[INPUT], "is_missing", &[]);
                add(&mut draft, "Where", &["is_missing", "zero", INPUT], "filled", &[]);
                add(&mut draft, "MatMul", &["filled", "weights"], sums, &[]);
            }
        }
        if sums != MARGIN {
            add(&mut draft, "Add", &[sums, "base"], MARGIN, &[]);
        }
        self.link.add_to(&mut draft);
        let Draft(mut network) = draft;
        network.opsets.insert(ML.into(), 5);
        let inputs = vec![Columns {
            input: INPUT.into(),
            names: self.names,
            categories: self.categories,
            is_one_vocabulary: false,
            thresholds: self.thresholds,
        }];
        let (metadata, schema) =
            (vec![("producer".into(), self.producer)], Some(Schema { inputs, ..Schema::default() }));
        Network { may_be_empty: false, metadata, schema, notes: self.notes, ..network }
    }
}

fn add(draft: &mut Draft, operator: &str, inputs: &[&str], output: &str, settings: &[(&str, Setting)]) {
    draft.node(operator, inputs.iter().map(|&name| name.into()).collect(), vec![output.into()], settings);
}

impl Link {
    fn add_to(self, draft: &mut Draft) {
        let as_float = &[("to", Setting::Int(ElementType::F32.code().into()))];
        let (operator, inputs, settings): (_, &[&str], &[_]) = match self {
            Self::Identity => ("Identity", &[MARGIN], &[]),
            Self::Softmax => ("Softmax", &[MARGIN], &[]),
            Self::Exp => ("Exp", &[MARGIN], &[]),
            Self::Softplus => ("Softplus", &[MARGIN], &[]),
            Self::Sigmoid(slope) => {
                draft.weight("slope", Tensor::scalar(slope));
                add(draft, "Mul", &[MARGIN, "slope"], "logit", &[]);
                ("Sigmoid", &["logit"], &[])
            }
            Self::Square => {
                add(draft, "Abs", &[MARGIN], "size", &[]);
                ("Mul", &[MARGIN, "size"], &[])
            }
            Self::Step => {
                add(draft, "Greater", &[MARGIN, "zero"], "class", &[]);
                ("Cast", &["class"], as_float)
            }
            Self::Best => {
                add(draft, "ArgMax", &[MARGIN], "class", &[("axis", Setting::Int(1))]);
                ("Cast", &["class"], as_float)
            }
            Self::Sorted(outputs) => {
                draft.weight("count", Tensor::new([1], vec![outputs as i64]));
                ("TopK", &[MARGIN, "count"], &[("largest", Setting::Int(0))])
            }
            Self::Rising(outputs) => {
                draft.weight("is_first", Tensor::from_fn(ElementType::Bool, [outputs], |at| (at == 0).into()));
                draft.weight("least_gap", Tensor::scalar(LEAST_GAP));
                draft.weight("axis", Tensor::scalar(1i64));
                add(draft, "Softplus", &[MARGIN], "gap", &[]);
                add(draft, "Add", &["gap", "least_gap"], "later_step", &[]);
                add(draft, "Where", &["is_first", MARGIN, "later_step"], "step", &[]);
                ("CumSum", &["step", "axis"], &[])
            }
        };
        add(draft, operator, inputs, OUTPUT, settings);
    }
}
