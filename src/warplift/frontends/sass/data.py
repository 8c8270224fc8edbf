"""A cubin's variables and constant banks, as IR globals."""

from warplift.binary.cubin import ADDRESS, GENERIC_ADDRESS, Cubin, Section, Symbol
from warplift.frontends.sass.syntax import Refusal
from warplift.ir.core import Global, Part

USER_BANK = ".nv.constant3"  # __constant__ variables, which the host may change
_FIRST_UNLINKED_BANK = 0x100


def code_address(section: Section, offset: int) -> int:
    """Code is not in memory here, so a function pointer is just a number that identifies it."""
    return section.index << 32 | offset


def bank_number(section: Section) -> int:
    """A section's bank. Until it is linked, each function has its own for its literals."""
    return 3 if section.name == USER_BANK else _FIRST_UNLINKED_BANK + section.index


class Data:
    """Makes the IR global for each variable and bank on first use. A cubin's kernels share them."""

    def __init__(self, cubin: Cubin) -> None:
        self.cubin = cubin
        self.symbols = {symbol.name: symbol for symbol in cubin.symbols}
        self._globals: dict[Symbol | Section, Global] = {}
        self._sources: dict[Global, Symbol | Section] = {}

    def number_of(self, variable: Global) -> int | None:
        """A number for a global that is the same in every process, or None if it is not ours."""
        source = self._sources.get(variable)
        if isinstance(source, Section):
            return ~list(self.cubin.sections.values()).index(source)
        return self.cubin.symbols.index(source) if source else None

    def global_numbered(self, number: int) -> Global:
        if number < 0:
            return self.bank_global(list(self.cubin.sections.values())[~number])
        return self.place(self.cubin.symbols[number])[0]

    def bank(self, number: int, kernel: str) -> Section:
        name, sections = f".nv.constant{number}", self.cubin.sections
        section = sections.get(f"{name}.{kernel}") or sections.get(name)
        if number >= _FIRST_UNLINKED_BANK:
            section = next((s for s in sections.values() if bank_number(s) == number), None)
        if section is None:
            raise Refusal(f"the cubin has no constant bank {number}")
        return section

    def bank_global(self, section: Section) -> Global:
        if section not in self._globals:
            name = section.name.removeprefix(".nv.").replace(".", "_")
            variable = Global(name, "constant", section.size, 16, fixed=section.name != USER_BANK)
            named = self.variables() if section.name == USER_BANK else ()
            variable.parts = tuple(
                Part(each.name, each.offset, each.size) for each in named if each.section is section
            )
            self._initialise(section, variable, section, 0)
        return self._globals[section]

    def place(self, symbol: Symbol) -> tuple[Global, int]:
        """The global that holds a variable, and the variable's offset in it."""
        section = symbol.section
        if section is None:
            raise Refusal(f"{symbol.name} is defined in another module")
        if section.name.startswith(".nv.constant"):
            return self.bank_global(section), symbol.offset
        if not section.name.startswith(".nv.global") or symbol.is_section:
            raise Refusal(f"the address of {symbol.name} in {section.name} is not known")
        if symbol not in self._globals:
            align = min(symbol.offset & -symbol.offset or section.align, section.align)
            variable = Global(symbol.name, "global", symbol.size, align, managed=symbol.is_managed)
            self._initialise(symbol, variable, section, symbol.offset)
        return self._globals[symbol], 0

    def _initialise(
        self, key: Symbol | Section, variable: Global, section: Section, start: int
    ) -> None:
        self._globals[key] = variable  # first, as its initial value may lead back to it
        self._sources[variable] = key
        data = bytearray(section.data[start : start + variable.size])
        try:
            for place, (kind, target, addend) in section.relocations.items():
                if not 0 <= (offset := place - start) < variable.size:
                    continue
                if offset + 8 > variable.size:
                    raise Refusal(f"{variable.name} ends within a pointer")
                if target.is_function and target.section:
                    address = code_address(target.section, target.offset + addend)
                elif kind in (ADDRESS, GENERIC_ADDRESS):
                    pointee, within = self.place(target)
                    variable.pointers[offset], address = (pointee, within + addend), 0
                else:
                    raise Refusal(f"{variable.name} has a relocation of the unknown kind {kind}")
                data[offset : offset + 8] = address.to_bytes(8, "little")
        except (Refusal, RecursionError):
            del self._globals[key]
            raise
        variable.data = bytes(data)

    def variables(self) -> list[Symbol]:
        """The symbols of the variables that the source declared `__device__` or `__constant__`."""
        return [
            symbol
            for symbol in self.cubin.symbols
            if symbol.size and symbol.section and not symbol.is_section
            if symbol.section.name in (".nv.global", ".nv.global.init", USER_BANK)
        ]
