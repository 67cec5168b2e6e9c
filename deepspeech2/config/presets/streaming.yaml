# Forward only, with causal features, so that it can transcribe while someone speaks.
extends: small
features:
  target_db: null
  remove_mean: running
model:
  bidirectional: false
  rnn_layer_size: 320
  lookahead_frames: 10
