"""The ops that loads and stores of matrices are lowered to. The CPU does them out of line."""

from warplift.ir.op import Op
from warplift.ir.ops import Tiles

# A lane moves the row whose address it has. These steps are the rest of a load and of a store.
FROM_ROWS = Op("from_rows", "i32 ... -> void", "A row a lane, as fragments.", "reads", attr=Tiles)
TO_ROWS = Op("to_rows", "i32 ... -> void", "Fragments, as a row a lane.", "reads", attr=Tiles)
