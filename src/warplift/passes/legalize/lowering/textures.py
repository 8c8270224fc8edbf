"""Expansions of textures and surfaces."""

from warplift.ir.builder import Rules

TEXTURES = Rules()
