"""From recordings to transcripts, with a Paddle or ONNX model."""
