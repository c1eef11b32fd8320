//! What the templates of both languages need to know of the calls that take and give text.

use crate::Language;
use crate::template::{Template, indent};
use modelc_loops::{Module, Text, TextTask};

/// Where their buffers start, from the start of the tensors.
pub fn offset(module: &Module) -> usize {
    module.tensor_bytes.next_multiple_of(Module::ALIGNMENT)
}

/// The fields of the code's `Memory`, in order.
fn memory(module: &Module, text: &Text, language: Language, prefix: &str) -> String {
    let tables = text.tables.iter().map(|(name, range)| match (language, range.offset / 4, range.bytes / 4) {
        (Language::C, start, len) => {
            format!("memory->{name} = {prefix}text_u32s_of(data, {start}, {});\n", start + len)
        }
        (Language::Rust, start, len) => format!("{name}: &data[{start}..{}],\n", start + len),
    });
    let mut end = offset(module);
    let buffers = text.buffers.iter().map(|(name, ty, len)| {
        let start = end;
        end += ty.bytes() * len;
        match language {
            Language::C => format!("memory->{name} = {prefix}text_{ty}s_of(tensors + {start}, 0, {len});\n"),
            Language::Rust => format!("{name}: take(&mut rest, {len}),\n"),
        }
    });
    indent(&String::from_iter(tables.chain(buffers)), if language == Language::C { 1 } else { 4 })
}

pub fn describe(template: &mut Template, module: &Module, language: Language, prefix: &str) {
    template.flag("text", module.text.is_some());
    let task = module.text.as_ref().map_or(&TextTask::Tokenize, |text| &text.task);
    let (generates, transcribes) =
        (matches!(task, TextTask::Generate { .. }), matches!(task, TextTask::Transcribe { .. }));
    for (name, holds) in [
        ("runs_tokens", *task != TextTask::Tokenize),
        ("embeds", matches!(task, TextTask::Embed { .. })),
        ("classifies", matches!(task, TextTask::Classify { is_for_each_token: false, .. })),
        ("tags", matches!(task, TextTask::Classify { is_for_each_token: true, .. })),
        ("generates", generates),
        ("chats", matches!(task, TextTask::Generate { has_chat: true, .. })),
        ("transcribes", transcribes),
        ("replies", generates || transcribes),
    ] {
        template.flag(name, holds);
    }
    let Some(text) = &module.text else { return };
    match task {
        TextTask::Embed { len } => template.set("embedding_len", len),
        TextTask::Transcribe { sample_rate } => template.set("sample_rate", sample_rate),
        TextTask::Tokenize | TextTask::Classify { .. } | TextTask::Generate { .. } => {}
    }
    template.set("context", text.context);
    template.set("text_bytes", text.text_bytes);
    template.set("text_offset", offset(module));
    template.set("text_state_bytes", text.buffers[0].1.bytes() * text.buffers[0].2);
    template.set("text_memory", memory(module, text, language, prefix));
    let code = match language {
        Language::C => text.c.replace("@@", &prefix.to_uppercase()).replace('@', prefix),
        Language::Rust => indent(&text.rust, 1),
    };
    template.set("text_code", code);
    for dim in &module.sizes.dims {
        template.set(&format!("{}_offset", dim.dimension.symbol.name), dim.offset);
    }
    // Whisper's tokens go to its second entry point.
    template.set("token_entry_", format!("{prefix}{}", if transcribes { "decode_" } else { "" }));
    template.flag("takes_types", !generates && !transcribes);
}
