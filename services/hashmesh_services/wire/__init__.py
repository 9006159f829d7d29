"""Conversions between messages and plain values, as `x_to_proto` and `x_from_proto` pairs."""
