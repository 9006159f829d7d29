"""Compiled kernels. Importing one loads numba, so only code that holds rows does."""
