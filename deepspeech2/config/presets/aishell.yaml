# The 2017 Mandarin model's sizes.
extends: librispeech
data:
  batch_size: 64
model:
  rnn_type: gru
  rnn_layer_size: 1024
