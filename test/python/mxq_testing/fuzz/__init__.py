"""Generates random programs, and checks them against the scalar reference."""
