"""Features to log-probabilities, in Paddle."""
