"""Follows the results of a warpgroup's products to their uses, which must come after a wait.

A product gives a *ticket*, which goes with its first and last results through casts and phis.
"""

from collections import defaultdict

from warplift.ir import ops
from warplift.ir.core import ZERO64, Function, Value
from warplift.ir.ops import GroupProduct
from warplift.ir.types import I64

_PASSING_ON = frozenset({ops.PHI, ops.BITCAST, ops.GROUP_MMA, ops.SELECT, ops.OUTPUT})


def tickets_of_uses(kernel: Function, tickets: dict[Value, Value]) -> dict[Value, list[Value]]:
    """Takes each product's ticket, and adds phis. Gives each use, with its tickets."""
    users: dict[Value, list[Value]] = defaultdict(list)
    carried: dict[Value, Value] = {}
    for value in kernel.values():
        for arg in value.args:
            users[arg].append(value)
        if value.op is ops.OUTPUT and (product := value.args[0]) in tickets:
            if value.imm in (0, len(product.attr_as(GroupProduct).result_types) - 1):
                carried[value] = tickets[product]
    uses: dict[Value, list[Value]] = defaultdict(list)
    carriers = list(carried)
    for carrier in carriers:
        for user in users[carrier]:
            if user.op not in _PASSING_ON:
                uses[user].append(carried[carrier])
            elif user.op in (ops.PHI, ops.BITCAST) and user not in carried and user.block:
                is_phi = user.op is ops.PHI
                carried[user] = user.block.add_phi(I64, ()) if is_phi else carried[carrier]
                carriers.append(user)
    for phi in (carrier for carrier in carriers if carrier.op is ops.PHI):
        carried[phi].args = [carried.get(arg, ZERO64) for arg in phi.args]
    return uses
