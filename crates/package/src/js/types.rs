//! The TypeScript types of a model: its tensors by name, and only the calls that it has.

use crate::Generated;
use crate::interface::{list, stem, word};
use serde_json::Value;

/// Each C function, and what it becomes.
const MEMBERS: [(&str, &str); 13] = [
    ("seed", "seed(seed: number | bigint): void"),
    ("self_test", "selfTest(): void"),
    ("set_dim", "dim(name: string): number;\n  setDim(name: string, size: number): void"),
    ("label", "readonly labels: string[]"),
    ("category", "category(feature: string, text: string): number"),
    ("tokenize", "tokenize(text: string): Int32Array"),
    ("detokenize", "detokenize(ids: Int32Array | readonly number[]): string"),
    ("embed", "embed(text: string): Float32Array"),
    ("classify", "classify(text: string): Float32Array;\n  classify(first: string, second: string): Float32Array"),
    ("tag", "tag(text: string): Tensor<Float32Array>"),
    ("generate", "generate(text: string, settings?: Sampling): string"),
    ("chat", "chat(message: string, settings?: Sampling): string"),
    (
        "transcribe",
        "readonly sampleRate: number;\n  \
         transcribe(samples: Float32Array, settings?: {language?: string; onText?: OnText}): string",
    ),
];

pub(super) fn declarations(generated: &Generated) -> String {
    let mut members = Vec::new();
    for entry in generated.interface.entries() {
        let inputs = fields(&entry["inputs"], |ty| format!("Input<{}>", accepted(ty)));
        let outputs = fields(&entry["outputs"], |ty| format!("Tensor<{}>", array(ty)));
        members.push(format!("{}(inputs: {inputs}): {outputs}", camel_case(&format!("{}run", stem(entry)))));
        if generated.has_call("net", "flush") {
            members.push(format!("flush(lastSteps?: Partial<{inputs}>): {outputs}"));
            members.push("readonly streamDelay: Record<string, number>".into());
        }
    }
    for state in list(&generated.interface.0["states"]) {
        let (name, ty) = (&state["name"], word(&state["type"]));
        members.push(format!("state(name: {name}): Tensor<{}>", array(ty)));
        members.push(format!("setState(name: {name}, values: Input<{}>): void", accepted(ty)));
    }
    members.extend(MEMBERS.iter().filter(|(call, _)| generated.has_call("net", call)).map(|(_, own)| own.to_string()));
    let members: String = members.iter().map(|member| format!("  {member};\n")).collect();
    include_str!("index.d.ts.in").replace("{{members}}", &members)
}

/// A name is written as JSON has it.
fn fields(tensors: &Value, of_type: impl Fn(&str) -> String) -> String {
    let field = |tensor: &Value| format!("\n    {}: {};", tensor["name"], of_type(word(&tensor["type"])));
    format!("{{{}\n  }}", list(tensors).iter().map(field).collect::<String>())
}

fn array(ty: &str) -> String {
    match (ty, ty.split_at(1)) {
        ("bool", _) => "Uint8Array".into(),
        ("f16" | "bf16", _) => "Uint16Array".into(),
        (_, ("f", bits)) => format!("Float{bits}Array"),
        (_, (sign, bits)) => {
            format!("{}{}{bits}Array", if bits == "64" { "Big" } else { "" }, if sign == "u" { "Uint" } else { "Int" })
        }
    }
}

fn accepted(ty: &str) -> String {
    array(ty)
        + match ty {
            "f16" | "bf16" => "",
            "u8" => " | Uint8ClampedArray | readonly number[]",
            "bool" => " | readonly (boolean | number)[]",
            "i64" | "u64" => " | readonly (bigint | number)[]",
            _ => " | readonly number[]",
        }
}

fn camel_case(name: &str) -> String {
    let capital =
        |(place, word): (usize, &str)| if place == 0 { word.into() } else { word[..1].to_uppercase() + &word[1..] };
    name.split('_').enumerate().map(capital).collect()
}
