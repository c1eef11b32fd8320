#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(modelc_fuzz::model(bytes)));
