// Hashes.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The first half of a SHA-256: what lwstune/workload/key.py calls a digest.
typedef struct {
    uint8_t bytes[16];
} Digest;

Digest digest_of(const void *data, size_t length);
// Many times quicker, and not proof against an adversary. It names recorded buffers.
Digest fingerprint_of(const void *data, size_t length);
// The bytes themselves if they fit, and otherwise a quick hash that is never stored.
uint64_t word_for(const void *data, size_t length);
// The CRC-32 of zlib.
uint32_t checksum_of(const void *data, size_t length);
