"""Figures of the measures."""
