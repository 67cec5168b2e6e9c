"""Training on several processes, over Paddle's gloo and NCCL collectives."""
