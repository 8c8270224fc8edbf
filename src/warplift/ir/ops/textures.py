"""Textures and surfaces.

The first operand is the object, of which only the low word counts. A place in it is a layer, if it
has layers, and then a coordinate for each axis. A cube's coordinates are a direction.
"""

from typing import NamedTuple

from warplift.ir.op import Op, Option
from warplift.ir.ops.memory import Operation, Scope
from warplift.ir.types import F32, I1, I32, I64, INTEGERS, Type


class Geometry(Option):
    """Named as in PTX."""

    LINE, PLANE, VOLUME, CUBE = "1d", "2d", "3d", "cube"
    LINES, PLANES, CUBES = "a1d", "a2d", "acube"

    @property
    def is_layered(self) -> bool:
        return self.startswith("a")

    @property
    def is_cube(self) -> bool:
        return self.endswith("cube")

    @property
    def axes(self) -> int:
        return 3 if self.is_cube else int(self[-2])


class Sampling(Option):
    """A texel is named by integers. A gather gives one channel of the four texels round a point."""

    FILTER, TEXEL = "filter", "texel"
    GATHER_R, GATHER_G, GATHER_B, GATHER_A = "gather.r", "gather.g", "gather.b", "gather.a"

    @property
    def gathered(self) -> int | None:
        return "rgba".index(self[-1]) if self.startswith("gather") else None


class Detail(Option):
    """What chooses the level of a mipmap."""

    BASE, LEVEL, GRADIENTS = "base", "level", "gradients"


BASE_LEVEL = -32.0  # the level by which ptxas asks for the base, before sm_100


class Fetch(NamedTuple):
    geometry: Geometry
    sampling: Sampling = Sampling.FILTER
    detail: Detail = Detail.BASE
    mask: int = 0xF  # a bit for each component that is a result
    element: Type = I32  # the texture's format decides what a word holds; an f16 is an f32 rounded
    offset: bool = False  # in texels, for each axis: 4 signed bits count, or 6 in a gather
    compares: bool = False  # with a depth, which no texture of CUDA's heeds
    multisample: bool = False
    residency: bool = False  # a last result says whether the texels were in memory

    @property
    def operand_groups(self) -> dict[str, tuple[Type, ...]]:
        axes, number = self.geometry.axes, I32 if self.sampling is Sampling.TEXEL else F32
        gradient = (F32,) * axes * (self.detail is Detail.GRADIENTS)
        return {
            "handle": (I64,),
            "sample": (I32,) * self.multisample,
            "layer": (I32,) * self.geometry.is_layered,
            "coordinates": (number,) * axes,
            "level": (number,) * (self.detail is Detail.LEVEL),
            "dx": gradient,
            "dy": gradient,
            "offsets": (I32,) * axes * self.offset,
            "depth": (F32,) * self.compares,
        }

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return sum(self.operand_groups.values(), ())

    @property
    def components(self) -> list[int]:
        return [n for n in range(4) if self.mask >> n & 1]

    @property
    def result_types(self) -> tuple[Type, ...]:
        return (self.element,) * len(self.components) + (I1,) * self.residency


class Extent(Option):
    WIDTH, HEIGHT, DEPTH = "width", "height", "depth"


class Setting(Option):
    """Named as in PTX. A count is 0 for an object that has no such thing."""

    LAYERS, LEVELS, SAMPLES = "array_size", "num_mipmap_levels", "num_samples"
    NORMALIZED, FILTER = "normalized_coords", "filter_mode"


class Boundary(Option):
    """What an access outside a surface does. With `zero`, a store or a reduction is dropped."""

    TRAP, CLAMP, ZERO = "trap", "clamp", "zero"


def _surface_place(geometry: Geometry) -> tuple[Type, ...]:
    return I64, *(I32,) * (geometry.is_layered + geometry.axes)


def _surface_data(size: int) -> tuple[Type, ...]:
    return (INTEGERS[8 * min(size, 4)],) * max(size // 4, 1)


class SurfaceLoad(NamedTuple):
    """Its x counts bytes, and is a multiple of its size."""

    geometry: Geometry
    size: int  # 1, 2, 4, 8 or 16 bytes; more than 4 come as words
    boundary: Boundary
    scope: Scope = Scope.BLOCK
    streams: bool = False  # a hint that the data will not be used again

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return _surface_place(self.geometry)

    @property
    def result_types(self) -> tuple[Type, ...]:
        return _surface_data(self.size)


class SurfaceStore(NamedTuple):
    """As a load."""

    geometry: Geometry
    size: int
    boundary: Boundary
    scope: Scope = Scope.BLOCK
    streams: bool = False
    formatted: bool = False  # x counts texels, and each word is converted to a channel

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return _surface_place(self.geometry) + _surface_data(self.size)


class SurfaceReduction(NamedTuple):
    geometry: Geometry
    operation: Operation
    type: Type
    boundary: Boundary
    formatted: bool = False  # x counts texels, and the format says whether they have a sign

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return *_surface_place(self.geometry), self.type


TEXTURE_FETCH = Op(
    "texture_fetch",
    "* -> void",
    "Of (object, sample, place, level or gradients, offsets, depth), as far as it has them.",
    "reads",
    attr=Fetch,
)
TEXTURE_EXTENT = Op(
    "texture_extent", "i64 i32 -> i32", "Of a level of a texture or surface.", "reads", attr=Extent
)
TEXTURE_SETTING = Op("texture_setting", "i64 -> i32", "How it was made.", "reads", attr=Setting)
SURFACE_LAYERS = Op("surface_layers", "i64 -> i32", "Or 0, if it has none.", "reads")
SURFACE_LOAD = Op("surface_load", "* -> void", "From (object, place).", "reads", attr=SurfaceLoad)
SURFACE_STORE = Op(
    "surface_store", "* -> void", "Takes (object, place, data).", "writes", attr=SurfaceStore
)
SURFACE_REDUCE = Op(
    "surface_reduce", "* -> void", "The same, as an atomic.", "writes", attr=SurfaceReduction
)
