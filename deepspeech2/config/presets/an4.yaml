# For CMU AN4: 40 minutes of spelled names, numbers and commands. Many epochs over so little need heavy augmentation.
extends: small
# The augmentation and the third convolution, which takes a quarter more time, have been tried on this corpus alone.
model:
  convolutions:
    - {channels: 32, kernel: [5, 5], stride: [2, 2]}
    - {channels: 48, kernel: [3, 3], stride: [1, 1]}
    - {channels: 48, kernel: [5, 3], stride: [2, 2]}
  num_rnn_layers: 4
  rnn_layer_size: 160
  dropout: 0.2
  drop_conv_output: true
  drop_recurrent_weights: true
optimizer:
  weight_decay: 0.3
augment:
  steps:
    - {type: speed, params: {min_speed_rate: 0.85, max_speed_rate: 1.15}, prob: 0.9}
    - {type: silence, prob: 0.25}
    - {type: colored_noise, params: {min_snr_dB: 10, max_snr_dB: 40}, prob: 0.3}
    - {type: tempo, params: {min_rate: 0.8, max_rate: 1.25}, prob: 0.8}
    - {type: time_warp, params: {rate_change: 0.5}}
    - {type: frequency_warp, prob: 0.9}
    - {type: contrast, params: {min_gain: 0.7, max_gain: 1.3}}
    - {type: reverse_mix, params: {share: 0.35}, prob: 0.8}
    - {type: specaug, params: {time_masks_per_second: 2}}
training:
  num_passes: 130
  plateau_passes: null
