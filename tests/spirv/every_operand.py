"""Text that uses every instruction, extended instruction and enumerant of a grammar."""

import re
from itertools import count

from warplift.spirv.grammar import Grammar

_PREAMBLE = ["%1 = OpTypeInt 64 1", "%2 = OpConstant %1 -5000000000"]
_LITERALS = {
    "IdResultType": "%1",
    "LiteralInteger": "7",
    "LiteralFloat": "-1.5",
    "LiteralString": '"a \\"b\\" é"',
    "LiteralContextDependentNumber": "-3",
    "LiteralSpecConstantOpInteger": "VectorShuffle %2 %2 1 0",
}


class Writer:
    def __init__(self, grammar: Grammar) -> None:
        self.grammar, self.kinds = grammar, {kind.name: kind for kind in grammar.kinds}
        self.ids = count(3)
        self.lines = list(_PREAMBLE)
        self.covered: set[str] = {"LiteralExtInstInteger"}

    def text(self, sets: str = ".*") -> str:
        for instruction in self.grammar.instructions:
            if not instruction.name.startswith("OpExtInst"):
                self.add(instruction.name, instruction.operands)
        for extended in self.grammar.sets:
            if re.fullmatch(sets, extended.name):
                imported = next(self.ids)
                self.lines.append(f'%{imported} = OpExtInstImport "{extended.name}"')
                for each in extended.instructions:
                    self.add(f"OpExtInst %1 %{imported} {each.name}", each.operands, result=True)
        return "\n".join(self.lines) + "\n"

    def add(self, head: str, operands, result: bool = False) -> None:
        result |= any(operand.kind == "IdResult" for operand in operands)
        for spelled in self.spellings(operands):
            if head == "OpTypeFloat":  # an encoding goes with one width only
                spelled = spelled.replace("7", "8" if "Float8" in spelled else "16")
            self.lines.append(f"%{next(self.ids)} = " * result + f"{head} {spelled}")

    def spellings(self, operands) -> list[str]:
        """With and without what is optional, and with each value of a kind not yet covered."""
        options = [self.values(operand.kind) for operand in operands]
        usual = [
            " ".join([values[0]] * (1 + (operand.quantifier == "*")))
            for operand, values in zip(operands, options)
        ]
        shortest = [text for operand, text in zip(operands, usual) if not operand.quantifier]
        others = [
            [*usual[:place], value, *usual[place + 1 :]]
            for place, values in enumerate(options)
            for value in values[1:]
        ]
        return list(dict.fromkeys(" ".join(each) for each in (usual, shortest, *others)))

    def values(self, name: str) -> list[str]:
        kind, is_new = self.kinds[name], name not in self.covered
        self.covered.add(name)
        if kind.category == "Composite":
            return [" ".join(self.values(base)[0] for base in kind.bases)]
        if not kind.enumerants:
            return ["" if name == "IdResult" else _LITERALS.get(name, "%2")]
        values = [
            f"{enumerant.name} {parameters}"
            for enumerant in kind.enumerants[: None if is_new else 1]
            for parameters in self.spellings(enumerant.parameters)
        ]
        if is_new and kind.category == "BitEnum":
            bits = [e for e in kind.enumerants if e.value.bit_count() == 1]
            parameters = (self.spellings(bit.parameters)[0] for bit in bits)
            values.append("|".join(bit.name for bit in bits[::-1]) + " " + " ".join(parameters))
        return values
