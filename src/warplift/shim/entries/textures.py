"""Texture and surface objects."""

from warplift.errors import InputError
from warplift.numerics.texture_descriptor import Descriptor
from warplift.shim.caller import Caller
from warplift.shim.link import Pointer
from warplift.shim.objects import CudaContext
from warplift.shim.status import CudaError, require
from warplift.shim.table import entry
from warplift.shim.textures import ARRAY, ImageObject, Resource, Sampling


def _add(c: Caller, result: Pointer, made: ImageObject, descriptor: Descriptor) -> None:
    require(result)
    try:
        handle = c.driver.memory.textures.add(descriptor)
    except InputError as error:
        raise CudaError("OUT_OF_MEMORY", why=str(error)) from None
    c.current().images[handle] = made
    result.set(handle)


@entry("cuTexObjectCreate cudaCreateTextureObject")
def create_texture(
    c: Caller, result: Pointer, resource: Pointer, sampling: Pointer, view: Pointer
) -> None:
    c.check_context()
    whole, how = Resource.read(c, resource.get()), Sampling.read(sampling.get(), c.is_runtime)
    made = ImageObject(whole, how, view.get() if view else None)
    seen = whole.through(made.view) if view else whole
    _add(c, result, made, seen.descriptor(how.sampler(seen, c.is_runtime)))


@entry("cuSurfObjectCreate cudaCreateSurfaceObject")
def create_surface(c: Caller, result: Pointer, resource: Pointer) -> None:
    """NVIDIA's own samples make surfaces of arrays that lack the flag for it."""
    c.check_context()
    require((given := resource.get()).resType == ARRAY)
    whole = Resource.read(c, given)
    _add(c, result, ImageObject(whole), whole.descriptor())


def _find(c: Caller, handle: int) -> tuple[CudaContext, ImageObject]:
    """The function's name tells whether it must be a texture or a surface."""
    c.check_context()
    for context in c.driver.contexts:
        if found := context.images.get(handle):
            require(bool(found.sampling) == ("Tex" in c.declared.name))
            return context, found
    raise CudaError


@entry("cuTexObjectDestroy cudaDestroyTextureObject cuSurfObjectDestroy cudaDestroySurfaceObject")
def destroy(c: Caller, handle: int) -> None:
    """Kernels that have been launched may go on using it."""
    c.check_context()
    if handle:
        del _find(c, handle)[0].images[handle]
        c.driver.after_all_work(lambda: c.driver.memory.textures.remove(handle))


@entry("cuTexObjectGetResourceDesc cudaGetTextureObjectResourceDesc")
@entry("cuSurfObjectGetResourceDesc cudaGetSurfaceObjectResourceDesc")
def get_resource(c: Caller, result: Pointer, handle: int) -> None:
    _find(c, handle)[1].resource.write(record := result.type(), c.is_runtime)
    result.set(record)


@entry("cuTexObjectGetTextureDesc cudaGetTextureObjectTextureDesc")
def get_sampling(c: Caller, result: Pointer, handle: int) -> None:
    sampling = _find(c, handle)[1].sampling
    assert sampling
    sampling.write(record := result.type(), c.is_runtime)
    result.set(record)


@entry("cuTexObjectGetResourceViewDesc cudaGetTextureObjectResourceViewDesc")
def get_view(c: Caller, result: Pointer, handle: int) -> None:
    require((view := _find(c, handle)[1].view) is not None)
    fields = [name for name, _ in result.type._fields_ if name != "reserved"]
    result.fill(**{name: getattr(view, name) for name in fields})
