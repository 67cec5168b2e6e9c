# The default: for 20 minutes to many hours of speech on a laptop. Its settings are the defaults in schema.py.

# On AN4's dev set, layer norm beat batch norm, LSTM beat GRU, and frames of 40 ms beat 30 ms while training faster.
