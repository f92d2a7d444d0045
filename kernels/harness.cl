// The kernels that the tuner runs around a workload. The host defines CPU as 0 or 1.
// They use no 64-bit integers, which an embedded-profile device may lack.

#define BINS 64

// Adds a hash of every word and its position into `sums`, so outputs are compared without leaving the device.
// The count of words comes in two parts, as the largest buffers have more than a uint holds.
kernel void checksum(global const uint4 *data, uint count_high, uint count_low, global uint *sums)
{
    const size_t count = (size_t)count_high << 16 | count_low;
    const size_t id = get_global_id(0), items = get_global_size(0), share = (count + items - 1) / items;
    const size_t end = CPU ? min(count, (id + 1) * share) : count;
    uint4 sum = 0;
    for (size_t i = CPU ? id * share : id; i < end; i += CPU ? 1 : items) {
        uint4 word = (data[i] ^ (uint)i * 0x9e3779b9u) * 0x85ebca6bu;
        word = (word ^ word >> 15) * 0xc2b2ae35u;
        sum += word ^ word >> 13;
    }
    atomic_add(sums + id % BINS, sum.x + 3 * sum.y + 5 * sum.z + 7 * sum.w);
}

// Moves as many bytes as a workload does. Its time tracks the device's speed across runs.
kernel void yardstick(global const uint4 *src, global uint4 *dst)
{
    dst[get_global_id(0)] = src[get_global_id(0)];
}

// Keeps a GPU busy while the host fills its queue.
kernel void spin(global uint *state, uint turns)
{
    uint x = state[0];
    for (uint i = 0; i < turns; i++) x = x * x + i;
    state[0] = x;
}

// Fills local memory with a value that no kernel expects. On a CPU one thread could run every group before the others
// wake, so the first groups wait, for at most `patience` turns, until one has started on each of the `units`.
kernel void scrub(volatile local uint *memory, volatile global uint *started, uint words, uint units, uint patience)
{
    if (get_local_id(0) == 0) atomic_inc(started);
    for (uint i = get_local_id(0); i < words; i += get_local_size(0)) memory[i] = 0x4b3c614eu;
    for (uint turn = 0; turn < patience && *started < units; turn++) {}
}
