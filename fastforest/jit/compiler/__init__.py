"""The only code that imports Numba. It is itself imported only when a kernel has to be compiled."""
