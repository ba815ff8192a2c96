"""A script that reads a LAZ file from stdin and writes its uncompressed point records to stdout.

Arguments: the LASzip VLR in hexadecimal, the byte offset of the point data, and its uncompressed size in bytes.
"""

import io
import resource
import sys

import lazrs

MAX_MEMORY_BYTES = 2_000_000_000

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS rejects RLIMIT_AS
        _, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
        soft_limit = MAX_MEMORY_BYTES if hard_limit < 0 else min(MAX_MEMORY_BYTES, hard_limit)
        resource.setrlimit(resource.RLIMIT_AS, (soft_limit, hard_limit))
    laszip_vlr, offset, size = sys.argv[1:]
    file = io.BytesIO(sys.stdin.buffer.read())
    file.seek(int(offset))
    records = bytearray(int(size))
    lazrs.LasZipDecompressor(file, bytes.fromhex(laszip_vlr)).decompress_many(records)
    sys.stdout.buffer.write(records)
