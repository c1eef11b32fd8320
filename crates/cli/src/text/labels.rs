//! A classifier's answer: the labels of a text, best first, or the best label of each token.

use super::{Session, floats, json_number};
use anyhow::Result;
use modelc_harness::TextCall;
use serde_json::{Value, json};

pub struct Scored {
    label: String,
    score: f32,
    /// With its position among the text's tokens.
    token: Option<(usize, String)>,
}

impl Scored {
    pub fn json(&self) -> Value {
        let mut object = json!({"label": self.label, "score": json_number(self.score)});
        if let Some((position, text)) = &self.token {
            (object["index"], object["token"]) = (json!(position), json!(text));
        }
        object
    }
}

pub fn of(session: &mut Session, text: &[u8], second: Option<&[u8]>) -> Result<Vec<Scored>> {
    let call = if second.is_some() { TextCall::EncodePair } else { TextCall::Encode };
    let scores = floats(&session.call(call, text, second.unwrap_or_default())?);
    let names: Vec<String> = serde_json::from_value(session.about["labels"].clone())?;
    let ranked = |scores: &[f32]| {
        let mut all = Vec::from_iter(names.iter().zip(scores).map(|(label, &score)| Scored {
            label: label.clone(),
            score,
            token: None,
        }));
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all
    };
    if session.task() == "classify" {
        return Ok(ranked(&scores));
    }
    let (ids, mut tagged) = (session.call(TextCall::Tokenize, text, &[])?.numbers, Vec::new());
    for (position, (id, scores)) in ids.into_iter().zip(scores.chunks(names.len())).enumerate() {
        let token = session.call(TextCall::Detokenize, &id.to_le_bytes(), &[])?.text;
        // A special token has no text.
        if !token.is_empty() {
            tagged.push(Scored { token: Some((position, token)), ..ranked(scores).swap_remove(0) });
        }
    }
    Ok(tagged)
}

pub fn table(labels: &[Scored]) -> String {
    let row = |Scored { label, score, token }: &Scored| {
        let texts = [label].into_iter().chain(token.iter().map(|(_, text)| text));
        Vec::from_iter([format!("{score:.4}")].into_iter().chain(texts.map(|text| modelc_ir::printable_line(text))))
    };
    crate::display::table(&Vec::from_iter(labels.iter().map(row)), 1).trim_end().into()
}
