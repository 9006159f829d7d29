"""The hashing methods. Each registers a `Method` under the `hashmesh.methods` entry point."""
