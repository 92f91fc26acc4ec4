//! Lossless ONNX reading and writing for regraft.
