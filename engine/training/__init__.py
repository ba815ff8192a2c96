"""Training: the loop, its data loading and optimisers, and fine-tuning."""
