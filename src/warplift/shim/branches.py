"""Gives a stream a graph's nodes so that the sanitizer sees only the graph's edges order them."""

from __future__ import annotations

from collections.abc import Sequence

from warplift.runtime.ordering import Ordering, Step
from warplift.runtime.streams import Stream
from warplift.shim.graph import Child, Graph, Node


class Branches:
    """A timeline for each chain of nodes. A graph's launches never overlap, so they share those."""

    def __init__(self) -> None:
        self._timelines: list[int] = []
        self._tails: dict[int, Step | None] = {}  # of those that this launch has begun

    def submit(self, graph: Graph, stream: Stream, ordering: Ordering) -> None:
        self._tails = {}
        stream.come_after(self._submit(graph, stream, ordering, stream.frontier().steps))

    def _submit(
        self, graph: Graph, stream: Stream, ordering: Ordering, start: Sequence[Step]
    ) -> list[Step]:
        """Gives the steps with which it ends."""
        ends: dict[Node, Sequence[Step]] = {}
        for node in graph.in_order():
            after = list({step for each in node.dependencies for step in ends[each]} or start)
            if isinstance(node.operation, Child):
                after = self._submit(node.operation.bodies[0], stream, ordering, after)
            elif node.enabled:
                timeline = self._timeline(ordering, after)
                with stream.branch(timeline, f"node {node.id} of graph {graph.id}", after):
                    node.operation.submit(stream)
                    after = list(stream.end.steps)
                self._tails |= {x.timeline: x for x in after if x.timeline == timeline}
            ends[node] = after
        inner = {each for node in graph.nodes for each in node.dependencies}
        return [step for node in ends if node not in inner for step in ends[node]] or list(start)

    def _timeline(self, ordering: Ordering, after: Sequence[Step]) -> int:
        for step in after:
            if self._tails.get(step.timeline) is step:
                return step.timeline
        if len(self._timelines) == len(self._tails):
            self._timelines.append(ordering.new_timeline())
        self._tails[timeline := self._timelines[len(self._tails)]] = None
        return timeline
