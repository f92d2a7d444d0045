// The plan file. After `plan_parse`, every index and offset in it is in range.
//
// Numbers are unsigned, little-endian and 32 bits wide unless said otherwise. The header is the bytes LWSTPLAN, the
// version, zlib's CRC-32 of all that follows it, the file's length and the number of sections. Each section then has a
// tag of 4 letters, an offset (a multiple of 4) and a length. A reader skips an unknown section whose tag starts in
// lower case, and refuses a plan with any other, so optional sections need no new version.
//
//   STRS  UTF-8 strings that end in a zero byte. A string elsewhere is an offset into these
//   DEVS  PlanDevice
//   KERN  PlanKernel, sorted by name. `options` is the key's JSON list without its brackets. `kinds` has a letter for
//         each argument: s for a scalar, l for local memory, o for any other
//   ROWS  PlanRow, sorted by key within a kernel. lwstune/workload/key.py defines the key and the code
//   CHEK  PlanCheck        PINS  PlanPin        BNDS  PlanBound        vars  PlanVariant
//   WARR  PlanVerdict. `access` has a character for each argument: - if it is never touched, . if it is only read, and
//         * if it is written. A letter means that each work-item touches only elements of its own, in upper case if it
//         writes them. Two arguments with the same letter may start at the same byte
//
// A verdict holds on its own device and driver and, if the kernel is blind, wherever the compiler meets its premise.
// A row applies if its key, device and pins match, its size is legal, and it has a warrant. Every row has one if the
// kernel is blind and cannot race in this launch. Otherwise the launch must have the row's driver and sharing, and the
// row needs ROW_REORDERED if the kernel is blind, and ROW_DECLARED if not. The first such row of the running driver is
// used, or else the one with the least fallback rank. tests/fixtures/choice-vectors.jsonl has examples.
#pragma once

#include <stdbool.h>

#include "common/digest.h"
#include "key/signatures.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a plan is read in place, and is little-endian");

enum { PLAN_VERSION = 2, MAX_PLAN_BYTES = 256 << 20 };
enum { ROW_IS_MODEL = 1, ROW_KEEPS_DEFAULT = 2, ROW_HAS_VARIANT = 4, ROW_DECLARED = 32, ROW_REORDERED = 64 };
enum { ROW_SPECIALIZED = 128 }; // no variant is to be sought for it
enum { VERDICT_BLIND = 1, VERDICT_MAY_RACE = 2, VERDICT_SEES_EXTENT = 4 };
enum { VERDICT_GROUPED = 32 }; // it is not blind, and may have variants to which its groups look the same
// Flags of rows and verdicts: the ways in which the build options ask for non-uniform work-groups.
enum { NON_UNIFORM_STANDARD = 8, NON_UNIFORM_ARM = 16 };
enum { BOUND_GLOBAL_X = 1 << 16 };
#define PLAN_NONE UINT32_MAX
#define VARIANT_KERNEL "lwstune_variant"

typedef struct {
    uint32_t platform, model, driver; // strings
    uint32_t compute_units;
} PlanDevice;

typedef struct {
    Digest code;
    uint32_t name, options, kinds; // strings
    uint32_t first_row, row_count;
} PlanKernel;

typedef struct {
    Digest key;
    uint32_t global[3]; // 0 past the last dimension
    uint32_t local[3];  // all 0: the driver chooses
    uint32_t device;
    uint32_t flags;
    uint32_t fallback_rank; // the least is served on a driver that has no row of its own
    uint32_t first_pin, pin_count;
} PlanRow;

// What a row's size was checked with, and how it did. There is one for each row.
typedef struct {
    uint32_t sharing; // a string, as sharing_as_text writes it
    uint32_t time_ns, default_ns;
} PlanCheck;

// What the analysis found in a kernel. lwstune/source/facts.py explains the parts.
typedef struct {
    uint32_t kernel;
    uint32_t flags;
    uint32_t reason, access; // strings
    uint32_t integers; // a string: 'i' for integers, 'I' if they may steer a race, 'F' for another scalar that may
    uint32_t noise;    // a string: 'h', 'f' or 'd' where a check may put such floats, 'x' for an input that must stay
    uint32_t premise;  // a string: a condition for #if, on which all this rests; or empty
    uint32_t options;  // a string: those under which to ask a compiler about the premise
    uint32_t device;   // whose compiler is known to meet the premise, or PLAN_NONE
    uint32_t private_bytes;
    uint32_t first_bound, bound_count;
} PlanVerdict;

// Along this axis, offset and global size together may reach a limit. Past it, the kernel may race.
typedef struct {
    uint32_t axis;
    uint32_t argument; // that holds the limit, or PLAN_NONE, or BOUND_GLOBAL_X plus the axis whose global size does
    uint32_t constant;
} PlanBound;

// Bytes that a scalar argument must hold for a row to apply.
typedef struct {
    uint16_t argument;
    uint16_t length;
    uint32_t offset;
    uint8_t bytes[8];
} PlanPin;

// Another kernel that does the work of a row's launch, with the same arguments and offset.
typedef struct {
    Digest binary; // its name in the cache
    Digest key;    // that its launch would have if it passed no local size
    uint32_t row;
    uint32_t source, options; // strings
    uint32_t disjoint;        // a string, with an 'm' for each argument that may share no memory with another such
    uint32_t about;           // in an offer: JSON for the note of a site that it wins
    uint32_t global[3];       // the work-items that have work
    uint32_t local[3];
    uint32_t is_padded; // the global size is rounded up, so any local size fits
    uint32_t time_ns;
} PlanVariant;

typedef struct {
    const char *strings;
    const PlanDevice *devices;
    const PlanKernel *kernels;
    const PlanRow *rows;
    const PlanCheck *checks;
    const PlanPin *pins;
    const PlanVerdict *verdicts; // in the order of their kernels
    const PlanBound *bounds;
    const PlanVariant *variants; // in the order of their rows
    uint32_t string_bytes, device_count, kernel_count, row_count, check_count, pin_count;
    uint32_t verdict_count, bound_count, variant_count;
    uint32_t declared; // the flag of rows that may be served as they were checked, with no proof
} Plan;

// Returns what is wrong, or NULL. The plan points into `data`, which must be aligned as malloc aligns.
const char *plan_parse(Plan *plan, const void *data, size_t length);
// The kernels of one name stand together. Returns the first and, in `count`, how many.
const PlanKernel *plan_kernels_named(const Plan *plan, const char *name, uint32_t *count);
// The same for a kernel's rows with one key, which stand in the order to prefer them.
const PlanRow *plan_rows_keyed(const Plan *plan, const PlanKernel *kernel, Digest key, uint32_t *count);
// The same for a kernel's verdicts.
const PlanVerdict *plan_verdicts_on(const Plan *plan, const PlanKernel *kernel, uint32_t *count);
PlanCheck plan_check_of(const Plan *plan, const PlanRow *row);
// NULL if the row has none.
const PlanVariant *plan_variant_of(const Plan *plan, const PlanRow *row);
