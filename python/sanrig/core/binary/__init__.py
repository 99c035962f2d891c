"""Facts about linked programs and libraries, in the same words for ELF, PE and Mach-O."""

from sanrig.core.binary.cuda import DELAY_LOAD_REASON, delay_load_refusal, is_cuda_dll
from sanrig.core.binary.facts import Binary, DamagedBinary, Image, Protection
from sanrig.core.binary.reader import looks_linked, read, read_images, symbol_address

__all__ = [
    "DELAY_LOAD_REASON",
    "Binary",
    "DamagedBinary",
    "Image",
    "Protection",
    "delay_load_refusal",
    "is_cuda_dll",
    "looks_linked",
    "read",
    "read_images",
    "symbol_address",
]
