"""The shapes of CUDA's arrays, which hold the texels of textures and surfaces, and their limits."""

from __future__ import annotations

from typing import NamedTuple

from warplift.numerics.texture_descriptor import FACES, Format, Level

TEXTURE_ALIGNMENT, PITCH_ALIGNMENT = 512, 32  # of linear memory under a texture
# Those of every GPU: by the fields of cudaDeviceProp, and within each by the device's attributes.
LIMITS = {
    "maxTexture1D": {"TEXTURE1D_WIDTH": 131072},
    "maxTexture1DMipmap": {"TEXTURE1D_MIPMAPPED_WIDTH": 32768},
    "maxTexture1DLinear": {"TEXTURE1D_LINEAR_WIDTH": 1 << 28},
    "maxTexture2D": {"TEXTURE2D_WIDTH": 131072, "TEXTURE2D_HEIGHT": 65536},
    "maxTexture2DMipmap": {"TEXTURE2D_MIPMAPPED_WIDTH": 32768, "TEXTURE2D_MIPMAPPED_HEIGHT": 32768},
    "maxTexture2DLinear": {
        "TEXTURE2D_LINEAR_WIDTH": 131072, "TEXTURE2D_LINEAR_HEIGHT": 65000,
        "TEXTURE2D_LINEAR_PITCH": 2097120,
    },
    "maxTexture2DGather": {"TEXTURE2D_GATHER_WIDTH": 32768, "TEXTURE2D_GATHER_HEIGHT": 32768},
    "maxTexture3D": {"TEXTURE3D_WIDTH": 16384, "TEXTURE3D_HEIGHT": 16384, "TEXTURE3D_DEPTH": 16384},
    "maxTexture3DAlt": {
        "TEXTURE3D_WIDTH_ALTERNATE": 8192, "TEXTURE3D_HEIGHT_ALTERNATE": 8192,
        "TEXTURE3D_DEPTH_ALTERNATE": 32768,
    },
    "maxTextureCubemap": {"TEXTURECUBEMAP_WIDTH": 32768},
    "maxSurface1D": {"SURFACE1D_WIDTH": 32768},
    "maxSurface2D": {"SURFACE2D_WIDTH": 131072, "SURFACE2D_HEIGHT": 65536},
    "maxSurface3D": {"SURFACE3D_WIDTH": 16384, "SURFACE3D_HEIGHT": 16384, "SURFACE3D_DEPTH": 16384},
    "maxSurfaceCubemap": {"SURFACECUBEMAP_WIDTH": 32768},
    **{
        f"max{kind}{shape}Layered": {
            f"{kind}{shape}_LAYERED_{side}".upper(): size for side, size in sizes.items()
        }
        for kind in ("Texture", "Surface")
        for shape, sizes in {
            "1D": {"width": 32768, "layers": 2048},
            "2D": {"width": 32768, "height": 32768, "layers": 2048},
            "Cubemap": {"width": 32768, "layers": 2046},
        }.items()
    },
}  # fmt: skip


def limits(use: str) -> tuple[int, ...]:
    """For a use such as "Texture2DLinear"."""
    return tuple(LIMITS[f"max{use}"].values())


class Shape(NamedTuple):
    """As CUDA gives it: a size that it lacks is 0, and the depth also counts layers and faces."""

    width: int
    height: int = 0
    depth: int = 0
    layered: bool = False
    cube: bool = False

    @property
    def rank(self) -> int:
        """That of one layer or face."""
        return 3 if self.depth and not (self.layered or self.cube) else 2 if self.height else 1

    @property
    def is_possible(self) -> bool:
        width, height, depth, layered, cube = self
        if cube:
            return width == height > 0 < depth and (
                not depth % FACES if layered else depth == FACES
            )
        return width > 0 and (depth > 0 if layered else height > 0 or not depth)

    def fits(self, use: str = "Texture", variant: str = "") -> bool:
        """Within the limits of a Texture or a Surface. Only plain 1D and 2D ones have variants."""
        width, height, depth, layered, cube = self
        name = use + ("Cubemap" if cube else f"{self.rank}D") + "Layered" * layered
        name += variant * (f"max{name}{variant}" in LIMITS)
        sizes = (width, depth // FACES) if cube else tuple(filter(None, (width, height, depth)))
        return any(
            all(size <= most for size, most in zip(sizes, limits(each)))
            for each in (name, name + "Alt")
            if f"max{each}" in LIMITS
        )

    @property
    def most_levels(self) -> int:
        return max(self[: self.rank]).bit_length()

    def at_level(self, number: int) -> Shape:
        width, height, depth = (size and max(size >> number, 1) for size in self[:3])
        return Shape(width, height, depth if self.rank == 3 else self.depth, *self[3:])

    def dense(self, address: int, format: Format) -> Level:
        """Its texels, with no gap between rows or slices."""
        row, rows = self.width * format.size, self.height or 1
        return Level(address, self.width, rows, self.depth or 1, row, row * rows)
