"""Ask the operating system about memory that an array has borrowed, such as that of a mapped file."""

import ctypes
import mmap
import os


def is_writable(start: int, size: int) -> bool:
    """Whether the bytes from an address on can be written. Trying it directly would end the process if they cannot.

    One byte of each page goes through a pipe and back to its place, since a system call only fails with an error.
    """
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb", 0) as reader, os.fdopen(writing, "wb", 0) as writer:
        try:
            for address in (*range(start, start + size, mmap.PAGESIZE), start + size - 1):
                byte = ctypes.c_char.from_address(address)
                writer.write(byte)
                reader.readinto(byte)
        except OSError:
            return False
    return True
