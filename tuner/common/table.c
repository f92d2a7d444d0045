#include "common/table.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct Node {
    Node *next;
    uint64_t hash;
    size_t length;
    uint64_t words[]; // the key, and then the value
};

uint64_t key_hash(Key key) {
    // Each word has a factor of its own, so that no multiplication waits for another.
    uint64_t sum = 0, factor = 0x9E3779B97F4A7C15U;
    for (size_t i = 0; i < key.length; i++, factor += 0xD6E8FEB86659FD92U) {
        sum ^= key.words[i] * factor;
    }
    return (sum ^ sum >> 32) * 0x9E3779B97F4A7C15U >> 32;
}

static bool has_key(const Node *node, uint64_t hash, Key key) {
    return node->hash == hash && node->length == key.length && node->words[0] == key.words[0] &&
           (key.length == 1 || memcmp(node->words, key.words, key.length * sizeof(uint64_t)) == 0);
}

// The link that points to the key's node, or to NULL.
static Node **link_to(const Table *table, Key key) {
    uint64_t hash = key_hash(key);
    Node **link = &table->buckets[hash & (table->bucket_count - 1)];
    while (*link && !has_key(*link, hash, key)) {
        link = &(*link)->next;
    }
    return link;
}

static void insert(Table *table, Node *node) {
    Node **bucket = &table->buckets[node->hash & (table->bucket_count - 1)];
    node->next = *bucket;
    *bucket = node;
}

static bool grow(Table *table) {
    Table grown = {.bucket_count = table->bucket_count ? 2 * table->bucket_count : 64, .count = table->count};
    grown.buckets = calloc(grown.bucket_count, sizeof(Node *));
    if (!grown.buckets) {
        return false;
    }
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (Node *node = table->buckets[i], *next; node; node = next) {
            next = node->next;
            insert(&grown, node);
        }
    }
    free(table->buckets);
    *table = grown;
    return true;
}

void *table_find(const Table *table, Key key) {
    Node *node = table->count ? *link_to(table, key) : NULL;
    return node ? node->words + node->length : NULL;
}

void *table_add(Table *table, Key key, size_t value_size) {
    if (2 * table->count >= table->bucket_count && !grow(table)) {
        return NULL;
    }
    Node *node = calloc(1, sizeof(Node) + key.length * sizeof(uint64_t) + value_size);
    if (!node) {
        return NULL;
    }
    node->hash = key_hash(key);
    node->length = key.length;
    memcpy(node->words, key.words, key.length * sizeof(uint64_t));
    insert(table, node);
    table->count++;
    return node->words + node->length;
}

void table_remove(Table *table, Key key) {
    Node **link = table->count ? link_to(table, key) : NULL;
    if (link && *link) {
        Node *node = *link;
        *link = node->next;
        free(node);
        table->count--;
    }
}

void table_clear(Table *table) {
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (Node *node = table->buckets[i], *next; node; node = next) {
            next = node->next;
            free(node);
        }
    }
    free(table->buckets);
    *table = (Table){0};
}
