"""Expansions of the asynchronous copies and mbarriers."""

from warplift.ir.identities import Rules

ASYNCHRONOUS = Rules()
