# The default: for 20 minutes to many hours of speech on a laptop. Passes and batch length follow the corpus.
features:
  remove_mean: clip
augment:
  steps:
    - {type: speed, params: {min_speed_rate: 0.88, max_speed_rate: 1.12}, prob: 0.9}
    - {type: colored_noise, params: {min_snr_dB: 15, max_snr_dB: 45}, prob: 0.2}
    - {type: frequency_warp, prob: 0.5}
    - {type: specaug}
training:
  auxiliary_ctc_weight: 0.3
  average_decay: 0.998
