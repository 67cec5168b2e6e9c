# For CMU AN4: 40 minutes of spelled names, numbers and commands.
extends: small
model:
  num_rnn_layers: 3
  rnn_layer_size: 160
  dropout: 0.2
  drop_recurrent_weights: true
optimizer:
  weight_decay: 0.3
augment:
  steps:
    - {type: speed, params: {min_speed_rate: 0.88, max_speed_rate: 1.12}, prob: 0.9}
    - {type: colored_noise, params: {min_snr_dB: 15, max_snr_dB: 45}, prob: 0.2}
    - {type: tempo, params: {min_rate: 0.85, max_rate: 1.15}, prob: 0.5}
    - {type: frequency_warp, prob: 0.5}
    - {type: specaug, params: {time_masks_per_second: 2}}
training:
  num_passes: 80
