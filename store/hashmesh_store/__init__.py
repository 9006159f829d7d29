"""Shards and models on disk, and filters over items."""
