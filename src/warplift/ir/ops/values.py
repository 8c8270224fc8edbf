"""Ops that move a value, or show the same bits as another type."""

from warplift.ir import core
from warplift.ir.op import Op

CONST, UNDEF, ARGUMENT, SYMBOL, PHI = core.CONST, core.UNDEF, core.ARGUMENT, core.SYMBOL, core.PHI

BITCAST = Op("bitcast", "T -> U", "The same bits as another type, which is no pointer.")
PTRTOINT = Op("ptrtoint", "P -> i64", "The address as a number.")
INTTOPTR = Op("inttoptr", "i64 -> P", "The number as an address.")
SPACECAST = Op("spacecast", "P -> Q", "The same place, to or from the generic space.")
SELECT = Op("select", "i1 T T -> T", "The second operand if the first is true, else the third.")
VECTOR = Op("vector", "T ... -> U", "A vector of these elements.")
EXTRACT = Op("extract", "T -> U", "One element of a vector.", attr=int)

# An op with several results is void, and each result is read from it.
OUTPUT = Op("output", "void -> T", "One of the results of its operand.", attr=int)
OUTPUTS = Op("outputs", "* -> void", "Its operands as results: what a lowered op becomes.")
