//! The labels of a classifier, and how its logits become scores.

use crate::config::{self, Config};
use crate::net::{Activation, Net};
use crate::{Result, Store, Task, sentences};
use modelc_frontend::Setting::Int;
use serde_json::Value;

const MOST_LABELS: usize = 1 << 20;
/// Classes whose encoder is of use by itself.
const HEADLESS: [&str; 4] = ["Model", "ForMaskedLM", "ForPreTraining", "LMHeadModel"];

pub(crate) struct Classes {
    pub labels: Vec<String>,
    pub is_for_each_token: bool,
    /// None for a softmax.
    activation: Option<Activation>,
}

impl Classes {
    /// None for an encoder that embeds.
    pub fn read(store: &Store, config: &Config) -> Result<Option<Self>> {
        let class = config.architecture();
        let is_for_each_token = class.ends_with("ForTokenClassification");
        if sentences::pools(store) || class.is_empty() || HEADLESS.iter().any(|end| class.ends_with(end)) {
            return Ok(None);
        }
        if !is_for_each_token && !class.ends_with("ForSequenceClassification") {
            let wanted = "a plain encoder, a ForMaskedLM, a ForSequenceClassification or a ForTokenClassification";
            return Err(config.refusal("architectures", wanted));
        }
        let names = |names: &Value| -> Option<Vec<_>> {
            let name = |number: usize| match names.get(number.to_string())? {
                Value::String(name) => Some(name.clone()),
                other => Some(other.to_string()),
            };
            (0..names.as_object()?.len().max(1)).map(name).collect()
        };
        let labels = match config.parse("id2label", "an object with a name for each number from 0 on", names)? {
            Some(labels) => labels,
            None => {
                (0..config.whole("num_labels", 1, MOST_LABELS)?.unwrap_or(2)).map(|n| format!("LABEL_{n}")).collect()
            }
        };
        let kinds = [
            ("regression", Some(Activation::Identity)),
            ("multi_label_classification", Some(Activation::Sigmoid)),
            ("single_label_classification", None),
        ];
        let stated = config.choice("problem_type", &kinds)?.flatten();
        let activation = stated.or((labels.len() == 1).then_some(Activation::Sigmoid));
        Ok(Some(Self { labels, is_for_each_token, activation }))
    }

    /// `most` is the longest text that the encoder can take.
    pub fn score(self, g: &mut Net, logits: &str, context: Option<usize>, most: usize) -> Result<Task> {
        let Self { labels, is_for_each_token, activation } = self;
        let count = labels.len() as i64;
        let logits = if is_for_each_token { g.reshape(logits, &[1, 0, count]) } else { g.reshape(logits, &[1, count]) };
        let scores = match activation {
            Some(activation) => g.activate(&logits, activation),
            None => g.op_with("Softmax", &[&logits], &[("axis", Int(-1))]),
        };
        g.output("scores", &scores);
        Ok(Task::Classify { context: config::context(context, None, most)?, labels, is_for_each_token })
    }
}
