"""The vertex server: one shard, and its part in training."""
