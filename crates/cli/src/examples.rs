//! The examples that end each command's help.

pub const MODELC: &str = "\
Examples:
  modelc inspect model.onnx
  modelc run model.onnx --input cat.jpg --top 5
  modelc run hf:HuggingFaceTB/SmolLM2-135M-Instruct --text \"Why is the sky blue?\"
  modelc check model.onnx
  modelc build model.onnx -o net.c";

pub const BUILD: &str = "\
Examples:
  modelc build encoder.onnx -o net.rs --dim seq=1..512
  modelc build all-MiniLM-L6-v2/ -o embed.rs
  modelc build ocr.onnx -o net.c --shape x=1x3x48x192 --input-format x=u8,nhwc,bgr,mean=127.5,std=127.5
  modelc build kws.tflite -o net.c --target cortex-m4 --no-std --ram-budget 40KiB --self-test
  modelc build model.onnx -o src/net.rs --check";

pub const PACKAGE: &str = "\
Examples:
  modelc package encoder.onnx --for python -o dist --dim seq=1..512
  modelc package model.onnx --for js -o my-model --name my-model
  modelc package kws.tflite --for arduino -o libraries/kws";

pub const RUN: &str = "\
Examples:
  modelc run encoder.onnx --input ids=ids.json --save outputs
  modelc run model.onnx --input cat.jpg --mean 0.5 --std 0.5 --top 5 --labels classes.txt
  modelc run chat/ --text \"Why is the sky blue?\" --temperature 0.7 --max-tokens 20
  modelc run hf:openai/whisper-tiny --input talk.wav";

pub const CHECK: &str = "\
Examples:
  modelc check model.onnx --layers
  modelc check model.onnx --weights int8
  modelc check cases --lang rust";

pub const BENCH: &str = "\
Examples:
  modelc bench model.onnx --profile
  modelc bench chat/ --prompt-tokens 32 --new-tokens 16
  modelc bench kws.tflite --board cortex-m4";

pub const INSPECT: &str = "\
Examples:
  modelc inspect model.onnx
  modelc inspect encoder.onnx --dim seq=128 --profile --html model.html";

pub const TUNE: &str = "\
Examples:
  modelc tune model.onnx -o tuned.json
  modelc build model.onnx -o net.c --tuning tuned.json";

pub const CONVERT: &str = "\
Examples:
  modelc convert encoder.onnx -o net.json --dim seq=128";

pub const OPS: &str = "\
Examples:
  modelc ops | grep Conv
  modelc ops --schema > net.schema.json";

pub const COMPLETIONS: &str = "\
Examples:
  modelc completions bash > ~/.local/share/bash-completion/completions/modelc
  modelc completions fish > ~/.config/fish/completions/modelc.fish";

pub const MAN: &str = "\
Examples:
  modelc man build | man -l -
  modelc man -o ~/.local/share/man/man1";

pub const CMAKE: &str = "\
Examples:
  modelc cmake > modelc.cmake";
