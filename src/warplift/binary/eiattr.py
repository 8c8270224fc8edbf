"""How each attribute of a cubin's .nv.info sections is handled. Any other is refused.

The numbers and names are those that nvdisasm prints, less the prefix EIATTR_.
"""

from functools import cache

from warplift.handling import Handling, harmless, kept, refusal_reason, refused

_ROWS: list[tuple[Handling, dict[str, int]]] = [
    (
        kept("The layout of the parameters. A pointer to shared or local memory is refused"),
        {"PARAM_CBANK": 0x0A, "KPARAM_INFO": 0x17, "KPARAM_INFO_V2": 0x45},
    ),
    (kept("`.maxntid`, which a launch must obey"), {"MAX_THREADS": 0x05}),
    (kept("`.reqntid`, which a launch must obey"), {"REQNTID": 0x10}),
    (kept("`.maxnreg`"), {"MAXREG_COUNT": 0x1B}),
    (kept("`.maxnreg`, if warps trade registers"), {"REGCOUNT": 0x2F}),
    (
        kept("The cluster directives of PTX"),
        {"CTA_PER_CLUSTER": 0x3D, "EXPLICIT_CLUSTER": 0x3E, "MAX_CLUSTER_RANK": 0x3F,
         "BLOCKS_ARE_CLUSTERS": 0x5B},
    ),
    (kept("The size of the stack"), {"FRAME_SIZE": 0x11, "MIN_STACK_SIZE": 0x12}),
    (
        kept("The members of each collective"),
        {"COOP_GROUP_INSTR_OFFSETS": 0x28, "COOP_GROUP_MASK_REGIDS": 0x29},
    ),
    (kept("The targets of a switch"), {"INDIRECT_BRANCH_TARGETS": 0x34}),
    (kept("Which stores initialise an mbarrier"), {"MBARRIER_INSTR_OFFSETS": 0x39}),
    (kept("Texture instructions are then refused"), {"TEXMODE_INDEPENDENT": 0x4D}),
    (kept("Which accesses are spills, for `compare`"), {"ANNOTATIONS": 0x55}),
    (
        harmless("It sums up what the code does, which is lifted or refused by itself"),
        {"CTAIDZ_USED": 0x04, "EXTERNS": 0x0F, "CBANK_PARAM_SIZE": 0x19, "ISTYPEP_USED": 0x22,
         "SUQ_USED": 0x24, "WMMA_USED": 0x2B, "NUM_MBARRIERS": 0x38, "NUM_BARRIERS": 0x4C,
         "SPARSE_MMA_MASK": 0x50, "REG_RECONFIG": 0x54, "SYSCALLS_FALLBACK": 0x5D,
         "CLUSTER_LAUNCH_CONTROL_USED": 0x62, "PREEXIT_USED": 0x6D, "TCGEN05_1CTA_USED": 0x51,
         "TCGEN05_2CTA_USED": 0x52},
    ),
    (
        harmless("Two of its flags say that the code uses `multimem`. Any other is refused"),
        {"GRID_ATTRIBUTES": 0x68},
    ),
    (
        harmless("It lists instructions for tools, and the instructions are whole without it"),
        {"JUMPTABLE_RELOCS": 0x03, "EXIT_INSTR_OFFSETS": 0x1C, "S2RCTAID_INSTR_OFFSETS": 0x1D,
         "LD_CACHEMOD_INSTR_OFFSETS": 0x25, "ATOM_SYS_INSTR_OFFSETS": 0x27,
         "ATOMF16_EMUL_INSTR_OFFSETS": 0x2D, "ATOM16_EMUL_INSTR_REG_MAP": 0x2E,
         "INT_WARP_WIDE_INSTR_OFFSETS": 0x31, "INSTR_REG_MAP": 0x40,
         "UNUSED_LOAD_BYTE_OFFSET": 0x44, "SYSCALL_OFFSETS": 0x46,
         "STACK_CANARY_TRAP_OFFSETS": 0x57, "LOCAL_CTA_ASYNC_STORE_OFFSETS": 0x59,
         "INSTR_OFFSETS": 0x6C},
    ),
    (
        harmless("It sizes a resource of the original code; each target works out its own"),
        {"SYNC_STACK": 0x0D, "CRS_STACK_SIZE": 0x1E, "MAX_STACK_SIZE": 0x23, "SHARED_SCRATCH": 0x32,
         "RESERVED_SMEM_USED": 0x41, "RESERVED_SMEM_0_SIZE": 0x42, "VRC_CTA_INIT_COUNT": 0x4A},
    ),
    (
        harmless("It describes texture references, and code that uses one is refused"),
        {"IMAGE_SLOT": 0x02, "IMAGE_OFFSET": 0x06, "IMAGE_SIZE": 0x07, "TEXTURE_NORMALIZED": 0x08,
         "SAMPLER_INIT": 0x09, "TEXID_SAMPID_MAP": 0x0E, "SAMPLER_FORCE_UNNORMALIZED": 0x13,
         "BINDLESS_IMAGE_OFFSETS": 0x14, "BINDLESS_TEXTURE_BANK": 0x15,
         "BINDLESS_SURFACE_BANK": 0x16, "QUERY_NUMATTRIB": 0x1A},
    ),
    (
        harmless("It works round a fault of one GPU, as ptxas does again for the next"),
        {"SW1850030_WAR": 0x2A, "SW2393858_WAR": 0x30, "SW2861232_WAR": 0x35, "SW_WAR": 0x36,
         "SW_WAR_MEMBAR_SYS_INSTR_OFFSETS": 0x47, "GEN_ERRBAR_AT_EXIT": 0x53, "NVSAL_SW_WAR": 0x6B},
    ),
    (harmless("A choice of cache"), {"EXPLICIT_CACHING": 0x21, "LOAD_CACHE_REQUEST": 0x26}),
    (
        harmless("It says how the code was compiled, or nothing"),
        {"PAD": 0x01, "HAS_PRE_V10_OBJECT": 0x2C, "STATISTICS": 0x33, "CUDA_API_VERSION": 0x37,
         "PER_REG_TARGET_PERF_STATS": 0x3C, "PERF_STATISTICS": 0x4E,
         "MERCURY_FINALIZER_OPTIONS": 0x5A, "LANGUAGE": 0x66},
    ),
    (
        harmless("It has no name, and is on every kernel of a compiler or of an architecture"),
        {"0x5f": 0x5F, "0x67": 0x67},
    ),
    (
        refused("parameters that are passed in another way"),
        {"SMEM_PARAM_OFFSETS": 0x0B, "CBANK_PARAM_OFFSETS": 0x0C, "SMEM_PARAM_SIZE": 0x18},
    ),
    (refused("dynamic parallelism"), {"NEED_CNP_WRAPPER": 0x1F, "NEED_CNP_PATCH": 0x20}),
    (
        harmless("The driver's code that sets up tensor memory. Any other is refused"),
        {"AT_ENTRY_FRAGMENTS": 0x4F},
    ),
    (
        kept("The bulk copies whose ends may lie beyond their array"),
        {"IGNOREOOB_CP_ASYNC_BULK_INSTR_OFFSETS": 0x65},
    ),
    (
        refused("graphics and ray tracing"),
        {"COROUTINE_RESUME_ID_OFFSETS": 0x3A, "SAM_REGION_STACK_SIZE": 0x3B,
         "GRAPHICS_GLOBAL_CBANK": 0x48, "SHADER_TYPE": 0x49, "RTCORE_ENTRY": 0x61,
         "RT_LIVESTATE_SASS_MAP": 0x6A},
    ),
    (
        refused("code that a tool or the driver completes"),
        {"UCODE_SECTION_DATA": 0x43, "TOOLS_PATCH_FUNC": 0x4B, "STUB_FUNCTION_KIND": 0x58,
         "SANITIZE": 0x5C},
    ),
    (
        refused("a demand on the driver that is not documented"),
        {"CUDA_REQ": 0x5E, "MIN_PER_CTA_MEMORY_SIZE": 0x64, "STACK_OFFSET": 0x69},
    ),
]  # fmt: skip

NUMBERS = {name: number for _, names in _ROWS for name, number in names.items()}
ATTRIBUTES = {name: handling for handling, names in _ROWS for name in names}
_NAMES = {number: name for name, number in NUMBERS.items()}


@cache
def attribute_refusal(number: int) -> str:
    name = _NAMES.get(number, "")
    what = f"EIATTR_{name}" if name else f"{number:#x} of .nv.info"
    return refusal_reason(f"the attribute {what}", ATTRIBUTES.get(name))
