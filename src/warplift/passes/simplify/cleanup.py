"""Dead code elimination, of values, arguments and results, and simplification of the CFG."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import filterfalse

from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Module, Value
from warplift.ir.identities import complement_of
from warplift.ir.ops import Access, Cases
from warplift.passes.rewrite import forward_if_trivial


def clean_up(module: Module) -> None:
    for function in module.functions:
        _simplify_flow(function)
    if len(module.functions) > 1:
        _bypass_unchanged_results(module)
        _remove_unused_across_calls(module)
    else:
        remove_unused(module.kernel)


def _simplify_flow(function: Function) -> None:
    for block in function.blocks:
        _fold_branch(block)
    cfg.sort_blocks(function)
    if _remove_trivial_phis(function):
        function.resolve_operands()
    gone = set()
    for block in function.blocks:
        if block in gone:
            continue
        while block.body[-1].op is ops.JUMP and len((successor := block.succs[0]).preds) == 1:
            gone.add(successor)
            for value in successor.body:
                value.block = block
            block.body[-1:] = successor.body
            cfg.move_successors(successor, block)
        if len(block.body) == 1 and _skip_empty(block):
            gone.add(block)
    if gone:
        function.blocks = [block for block in function.blocks if block not in gone]


def _fold_branch(block: Block) -> None:
    end = block.body[-1]
    if end.op is not ops.BRANCH and end.op is not ops.SWITCH:
        return
    (selector,) = end.args
    if selector.op is ops.CONST or selector.op is ops.UNDEF:
        bits = selector.imm or 0
        side = 1 - bits if end.op is ops.BRANCH else dict(end.attr_as(Cases)).get(bits, 0)
        taken = block.succs[side]
        for successor in block.succs:
            if successor is not taken:
                cfg.remove_predecessor(successor, block)
        end.op, end.args, end.attr, block.succs = ops.JUMP, (), None, [taken]
    elif end.op is ops.BRANCH and (inverse := complement_of(selector)):
        end.args = (inverse,)
        block.succs.reverse()


def _remove_trivial_phis(function: Function) -> bool:
    joins, removed, changed = [block for block in function.blocks if block.phis], False, True
    while changed:
        changed = False
        for block in joins:
            kept = [phi for phi in block.phis if not forward_if_trivial(phi)]
            if len(kept) < len(block.phis):
                block.phis, removed, changed = kept, True, True
        joins.reverse()  # in nested loops, each phi waits for the one further in
    return removed


def _skip_empty(block: Block) -> bool:
    """Bypasses a block that has one predecessor and only jumps."""
    if block.terminator.op is not ops.JUMP or len(block.preds) != 1:
        return False
    (source,), (target,) = block.preds, block.succs
    if source in target.preds:
        return False
    source.succs[source.succs.index(block)] = target
    target.preds[target.preds.index(block)] = source
    return True


def returns(function: Function) -> list[Value]:
    return [block.terminator for block in function.blocks if block.terminator.op is ops.RETURN]


def _bypass_unchanged_results(module: Module) -> None:
    """Where a function always returns one of its arguments, its callers use that argument."""
    echoes: dict[tuple[Function, int], int] = {}
    for function in module.functions[1:]:
        position = {argument: index for index, argument in enumerate(function.arguments)}
        for index, values in enumerate(zip(*(end.args for end in returns(function)))):
            if values[0] in position and len(set(values)) == 1:
                echoes[function, index] = position[values[0]]
    for function in module.functions if echoes else ():
        for value in function.values():
            if value.op is ops.RESULT and (key := (value.args[0].callee, value.imm)) in echoes:
                value.forward = value.args[0].args[echoes[key]]
        function.resolve_operands()


def remove_unused(function: Function, pure_calls: Collection[Value] = ()) -> None:
    """Removes what no effect depends on. Blocks and signatures stay as they are."""
    live: set[Value] = set()
    passed_over = []
    for block in reversed(function.blocks):  # most users come before their operands, this way
        for value in reversed(block.phis + block.body):
            if value in live or (_is_effect(value) and value not in pure_calls):
                live.update(value.args)
            else:
                passed_over.append(value)
    _mark([arg for value in live.intersection(passed_over) for arg in value.args], live)
    if unused := set(passed_over) - live:
        for block in function.blocks:
            block.body = list(filterfalse(unused.__contains__, block.body))
            if block.phis:
                block.phis = list(filterfalse(unused.__contains__, block.phis))


def _is_effect(value: Value) -> bool:
    if value.op is ops.LOAD:
        return (load := value.attr_as(Access)).volatile or load.acquires
    return not value.op.removable


def _mark(roots: Iterable[Value], live: set[Value]) -> list[Value]:
    """Adds the roots and what they depend on. Gives those that were not live before."""
    fresh = list(set(roots) - live)
    live.update(fresh)
    for value in fresh:
        for arg in value.args:
            if arg not in live:
                live.add(arg)
                fresh.append(arg)
    return fresh


def _sweep(function: Function, live: set[Value]) -> None:
    is_live = live.__contains__
    for block in function.blocks:
        block.body = list(filter(is_live, block.body))
        if block.phis:
            block.phis = list(filter(is_live, block.phis))


def _remove_unused_across_calls(module: Module) -> None:
    """An argument is live if its callee uses it; a result, if a caller does."""
    live: set[Value] = set()
    roots: list[Value] = []
    calls: dict[Function, list[Value]] = defaultdict(list)
    module.functions = [module.kernel]
    for function in module.functions:
        for effect in filter(_is_effect, function.values()):
            if effect.op is ops.CALL:
                if effect.callee not in calls:
                    module.functions.append(effect.callee)
                calls[effect.callee].append(effect)
            if effect.op is ops.CALL or effect.op is ops.RETURN:
                live.add(effect)  # without its operands
            else:
                roots.append(effect)

    owners = {arg: (callee, n) for callee in calls for n, arg in enumerate(callee.arguments)}
    ends = {callee: returns(callee) for callee in calls}
    used_results: dict[Function, set[int]] = defaultdict(set)
    while roots:
        fresh, roots = _mark(roots, live), []
        for value in fresh:
            if value.op is ops.RESULT:
                callee = value.args[0].callee
                if value.imm not in used_results[callee]:
                    used_results[callee].add(value.imm)
                    roots += [end.args[value.imm] for end in ends[callee]]
            elif value.op is ops.ARGUMENT and value in owners:
                callee, index = owners[value]
                roots += [call.args[index] for call in calls[callee]]
    for function in module.functions:
        _sweep(function, live)
    _trim_signatures(module, calls, live, used_results)


def _trim_signatures(
    module: Module,
    calls: dict[Function, list[Value]],
    live: set[Value],
    used_results: dict[Function, set[int]],
) -> None:
    kept_results = {function: sorted(used_results[function]) for function in calls}
    renumbered = any(len(kept) < len(callee.results) for callee, kept in kept_results.items())
    for function, sites in calls.items():
        kept = [index for index, argument in enumerate(function.arguments) if argument in live]
        function.arguments = [function.arguments[index] for index in kept]
        for call in sites:
            call.args = [call.args[index] for index in kept]
        function.results = [function.results[index] for index in kept_results[function]]
        for end in returns(function):
            end.args = [end.args[index] for index in kept_results[function]]
    for function in module.functions if renumbered else ():
        for value in function.values():
            if value.op is ops.RESULT:
                value.attr = kept_results[value.args[0].callee].index(value.imm)
