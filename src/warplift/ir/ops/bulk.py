"""Bulk and tensor copies (TMA)."""
