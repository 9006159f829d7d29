"""Arrays in, arrays out: hash functions, trainers, scan kernels and metrics."""
