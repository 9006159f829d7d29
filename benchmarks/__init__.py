"""Scripts behind the figures in docs/performance.md. Run them as `python -m benchmarks.NAME`."""
