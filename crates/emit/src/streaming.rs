//! The part of the generated API that tells a streaming model's delays, and flushes it.

use crate::template::Template;
use crate::{Language, comments};
use modelc_ir::Streaming;
use modelc_loops::Module;

/// The names that `flush` has beside those of the inputs and outputs.
pub fn own_names(module: &Module) -> impl Iterator<Item = &'static str> {
    ["steps", "flushed", "numbers", "status"].into_iter().filter(|_| module.streaming.is_some())
}

/// For the comment that opens a file.
pub fn summary(module: &Module) -> Vec<String> {
    let Some(streaming) = &module.streaming else { return Vec::new() };
    let timed = module.outputs.iter().zip(&streaming.outputs).filter_map(|(port, track)| Some((port, track.as_ref()?)));
    timed
        .map(|(port, track)| {
            format!("\"{}\": {} steps along axis {}", comments::escape(&port.name), track.delay, track.axis)
        })
        .collect()
}

/// `prefix` is C's.
pub fn describe(template: &mut Template, module: &Module, language: Language, prefix: &str) {
    template.flag("streaming", module.streaming.is_some());
    template.flag("has_flush_grain", module.streaming.as_ref().is_some_and(|own| own.length_multiple > 1));
    let Some(streaming) = &module.streaming else { return };
    let steps = module.inputs[streaming.leader].dims[streaming.leading().axis];
    let mut constants = vec![
        ("STREAM_STEPS".into(), steps, format!("The most steps of input {} that a run takes", streaming.leader)),
        ("STREAM_GRAIN".into(), streaming.grain, "The steps of a run are a multiple of this".into()),
        ("FLUSH_GRAIN".into(), streaming.length_multiple, "The steps of a flush are a multiple of this".into()),
    ];
    for (number, track) in streaming.outputs.iter().enumerate() {
        let about = format!("How many steps of output {number} precede its first true one");
        constants.extend(track.as_ref().map(|track| (format!("OUTPUT_{number}_DELAY"), track.delay, about)));
    }
    let define = |(name, value, about): (String, usize, String)| match language {
        Language::C => format!("#define {}{name} {value} /* {about}. */\n", prefix.to_uppercase()),
        Language::Rust => format!("/// {about}.\n#[allow(dead_code)]\npub const {name}: usize = {value};\n"),
    };
    template.set("stream_constants", constants.into_iter().map(define).collect::<String>());
    template.flag("has_stream_grain", streaming.grain > 1);
    template.set("stream_outputs", module.outputs.len());
    let places = [
        ("clock_place", Streaming::CLOCK),
        ("end_place", Streaming::END),
        ("drained_place", Streaming::IS_DRAINED),
        ("given_place", Streaming::GIVEN),
    ];
    places.into_iter().for_each(|(key, place)| template.set(key, place));
}
