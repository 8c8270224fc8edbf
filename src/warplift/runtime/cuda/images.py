"""The copy that a GPU holds of a texture or a surface, for one launch."""

from contextlib import ExitStack
from typing import Any

from warplift.numerics.texture_descriptor import Kind, Level, Sampler
from warplift.runtime.cuda.driver import Gpu
from warplift.runtime.images import TEXTURE_ALIGNMENT
from warplift.runtime.textures import Image


class ImageCopy:
    def __init__(self, gpu: Gpu, image: Image, cleanup: ExitStack) -> None:
        self._gpu, self._api, self._image, self._cleanup = gpu, gpu.api, image, cleanup
        self._descriptor = descriptor = image.descriptor
        kind, bits, _ = descriptor.format
        name = f"{kind.name}_INT{bits}" if kind != Kind.FLOAT else "HALF" if bits < 32 else "FLOAT"
        self._format = getattr(gpu.api.CUarray_format, f"CU_AD_FORMAT_{name}")
        self._resource = resource = gpu.api.CUDA_RESOURCE_DESC()
        type = self._upload_linear() if image.is_linear else self._upload_arrays()
        resource.resType = getattr(gpu.api.CUresourcetype, f"CU_RESOURCE_TYPE_{type}")
        if descriptor.sampler:
            made = self._make("cuTexObject", resource, self._sampling(descriptor.sampler), None)
        else:
            made = self._make("cuSurfObject", resource)
        self.handle = int(made)

    def download(self) -> None:
        if not self._descriptor.sampler:
            self._copy(self._descriptor.levels[0], self._resource.res.array.hArray, "dst", "src")

    def _make(self, kind: str, *args: object) -> Any:
        made = self._gpu.call(f"{kind}Create", *args)
        self._cleanup.callback(self._gpu.release, f"{kind.removesuffix('3D')}Destroy", made)
        return made

    def _upload_linear(self) -> str:
        (level,), gpu, is_flat = self._descriptor.levels, self._gpu, self._image.shape.rank == 1
        pitch = level.row_pitch + -level.row_pitch % TEXTURE_ALIGNMENT
        address = gpu.allocate(pitch * level.height)
        self._cleanup.callback(gpu.free, address)
        for row in range(level.height):
            gpu.upload(
                address + row * pitch, level.address + row * level.row_pitch, level.row_pitch
            )
        place = self._resource.res.linear if is_flat else self._resource.res.pitch2D
        place.devPtr, place.format = address, self._format
        place.numChannels = self._descriptor.format.channels
        if is_flat:
            place.sizeInBytes = level.row_pitch
            return "LINEAR"
        place.width, place.height, place.pitchInBytes = level.width, level.height, pitch
        return "PITCH2D"

    def _upload_arrays(self) -> str:
        api, shape, descriptor = self._api, self._image.shape, self._descriptor
        wanted = api.CUDA_ARRAY3D_DESCRIPTOR()
        wanted.Width, wanted.Height, wanted.Depth = shape[:3]
        wanted.Format, wanted.NumChannels = self._format, descriptor.format.channels
        flags = shape.layered * api.CUDA_ARRAY3D_LAYERED | shape.cube * api.CUDA_ARRAY3D_CUBEMAP
        if not descriptor.sampler:
            flags |= api.CUDA_ARRAY3D_SURFACE_LDST
        elif shape.rank == 2 and not (flags or descriptor.mipmapped):
            flags |= api.CUDA_ARRAY3D_TEXTURE_GATHER * shape.fits("Texture", "Gather")
        wanted.Flags = flags
        if descriptor.mipmapped:
            count = len(descriptor.levels)
            mipmap = self._make("cuMipmappedArray", wanted, count)
            arrays = [self._gpu.call("cuMipmappedArrayGetLevel", mipmap, n) for n in range(count)]
            self._resource.res.mipmap.hMipmappedArray = mipmap
        else:
            arrays = [self._make("cuArray3D", wanted)]
            self._resource.res.array.hArray = arrays[0]
        for level, array in zip(descriptor.levels, arrays):
            self._copy(level, array, "src", "dst")
        return "MIPMAPPED_ARRAY" if descriptor.mipmapped else "ARRAY"

    def _copy(self, level: Level, array: Any, host: str, device: str) -> None:
        """`host` and `device` say which side of the copy each is."""
        copy, types = self._api.CUDA_MEMCPY3D(), self._api.CUmemorytype
        copy.WidthInBytes, copy.Height, copy.Depth = level.row_pitch, level.height, level.slices
        for field, value in {
            f"{host}MemoryType": types.CU_MEMORYTYPE_HOST,
            f"{host}Host": level.address,
            f"{host}Pitch": level.row_pitch,
            f"{host}Height": level.height,
            f"{device}MemoryType": types.CU_MEMORYTYPE_ARRAY,
            f"{device}Array": array,
        }.items():
            setattr(copy, field, value)
        self._gpu.call("cuMemcpy3D", copy)

    def _sampling(self, sampler: Sampler) -> Any:
        api, made = self._api, self._api.CUDA_TEXTURE_DESC()
        made.addressMode = [api.CUaddress_mode(mode) for mode in sampler.address_modes]
        made.filterMode = api.CUfilter_mode(sampler.filter)
        made.mipmapFilterMode = api.CUfilter_mode(sampler.level_filter)
        made.flags = (
            api.CU_TRSF_READ_AS_INTEGER * (not sampler.normalized_reads)
            | api.CU_TRSF_NORMALIZED_COORDINATES * sampler.normalized_coordinates
            | api.CU_TRSF_SRGB * sampler.srgb
            | api.CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION
        )
        made.maxAnisotropy, made.mipmapLevelBias = sampler.anisotropy, sampler.level_bias
        made.minMipmapLevelClamp = sampler.least_level
        made.maxMipmapLevelClamp = sampler.greatest_level
        made.borderColor = list(sampler.border)
        return made
