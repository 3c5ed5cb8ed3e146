"""The kernels of ID3 and C4.5: many-way splits, and rows that are divided among branches."""
