"""Which GPUs a machine has, and which of them each backend lists."""
