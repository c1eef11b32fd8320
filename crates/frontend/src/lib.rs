//! Reads net.json and ONNX models for modelc.
