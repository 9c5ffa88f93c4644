"""Cuts as files for other programs. Workers make each tile, and the client writes it."""
