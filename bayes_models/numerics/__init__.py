"""Compiled array routines, with no PyMC in them."""
