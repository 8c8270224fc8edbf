"""Constraint propagation over a lattice, with conflicts and the evidence for each result."""

from warplift.infer.solver import Clash, Seed, Solution, Solver

__all__ = ["Clash", "Seed", "Solution", "Solver"]
