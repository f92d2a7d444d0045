// Dealing work out among however many work-items were launched.
//
// Every built-in kernel writes its whole output at any global size. So the global size alone says how many turns a
// work-item takes, and `tune` can search that without a build.

// The parameters that do need one. VECTOR takes the place of the usual number of lanes.
#ifdef VECTOR
#undef V
#define V VECTOR
#endif
#ifndef AT_ONCE
#define AT_ONCE 1
#endif

#define ROLLED _Pragma("unroll 1")
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

#if CPU
// A thread wants things that follow each other.
typedef struct {
    uint first, count;
} Share;

static inline Share share_of(uint count, uint axis, bool one_each)
{
    const uint id = get_global_id(axis), each = one_each ? 1 : CEIL_DIV(count, (uint)get_global_size(axis));
    const Share share = {id * each, one_each ? id < count : min(each, sub_sat(count, id * each))};
    return share;
}

#define FOR_SHARE(i, share) for (uint i = share.first, i##_left = share.count; i##_left; i++, i##_left--)

// Calls `take` with one more argument, `one_each`. Setting up loops would take several times as long as one small thing.
#define TAKE_SHARE(take, x, y, z)                                                                \
    if ((get_global_size(0) >= (x)) & (get_global_size(1) >= (y)) & (get_global_size(2) >= (z))) \
        take(true);                                                                              \
    else                                                                                         \
        take(false)

#else
// Neighbouring work-items take neighbouring things. This is one loop and not three, out of which a compiler would
// hoist enough to double the registers.
static inline uint3 next_turn(uint3 id, uint3 counts, uint3 first, uint3 step)
{
    const bool row_done = id.x + step.x >= counts.x, plane_done = row_done & (id.y + step.y >= counts.y);
    return (uint3)(row_done ? first.x : id.x + step.x, plane_done ? first.y : id.y + row_done * step.y, id.z + plane_done * step.z);
}

#define EACH_AXIS(get) ((uint3)((uint)get(0), (uint)get(1), (uint)get(2)))
#define FOR_TURNS(id, counts)                                                      \
    if (((uint)get_global_id(0) < counts.x) & ((uint)get_global_id(1) < counts.y)) \
        ROLLED for (uint3 id = EACH_AXIS(get_global_id); id.z < counts.z;          \
                    id = next_turn(id, counts, EACH_AXIS(get_global_id), EACH_AXIS(get_global_size)))
#endif
