// A hash table whose keys are arrays of words. A value keeps its address until it is removed.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct Node Node;

typedef struct {
    Node **buckets;
    size_t bucket_count;
    size_t count;
} Table;

typedef struct {
    const uint64_t *words;
    size_t length;
} Key;

#define HANDLE_KEY(handle) ((Key){&(uint64_t){(uintptr_t)(handle)}, 1})

// Of 32 bits.
uint64_t key_hash(Key key);
void *table_find(const Table *table, Key key);
// A zeroed value for a key that is not there yet, or NULL if memory ran out.
void *table_add(Table *table, Key key, size_t value_size);
void table_remove(Table *table, Key key);
void table_clear(Table *table);
