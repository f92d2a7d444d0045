#include "learn/scratch.h"

#include <stdlib.h>
#include <string.h>

#include "learn/noise.h"

static bool absorb(Span *whole, Span span) {
    if (whole->owner != span.owner || whole->start >= span.start + span.length ||
        span.start >= whole->start + whole->length) {
        return false;
    }
    size_t end = (size_t)greatest(whole->start + whole->length, span.start + span.length);
    whole->start = (size_t)least(whole->start, span.start);
    whole->length = end - whole->start;
    return true;
}

// Moves a written argument, and all that it overlaps with, from `waiting` to the copies. False if it cannot be copied.
static bool add_group(Scratch *scratch, Copy *waiting, size_t count, Copy *written) {
    Copy *first = &scratch->copies[scratch->count++];
    *first = *written;
    first->group = first;
    first->whole = first->object.span;
    written->real = NULL;
    for (size_t before = 0; before != scratch->count;) {
        before = scratch->count;
        for (Copy *other = waiting; other < waiting + count; other++) {
            if (other->real && absorb(&first->whole, other->object.span)) {
                if ((is_image(first) || is_image(other)) && other->real != first->real) {
                    return false;
                }
                other->group = first;
                scratch->copies[scratch->count++] = *other;
                other->real = NULL;
            }
        }
    }
    scratch->bytes += first->whole.length;
    return true;
}

static char noise_for(const Scratch *scratch, cl_uint position) {
    return (char)(position < strlen(scratch->noise) && strchr("hfd", scratch->noise[position])
                      ? scratch->noise[position]
                      : 0);
}

Scratch *scratch_plan(const Situation *situation, bool with_noise) {
    const Kernel *kernel = situation->kernel;
    Verdict verdict = situation->code->verdict;
    const char *access = verdict.plan->strings + verdict.found->access;
    size_t room = kernel->argument_count, count = 0;
    Scratch *scratch = strlen(access) == room ? calloc(1, sizeof *scratch + 2 * room * sizeof(Copy)) : NULL;
    if (!scratch) {
        return NULL;
    }
    Copy *waiting = scratch->copies + room;
    scratch->noise = with_noise ? noise_marks(situation) : "";
    for (cl_uint i = 0; i < room; i++) {
        Kind kind = situation->signatures[i].kind;
        Handle handle = argument_handle(&kernel->arguments[i]);
        if ((kind == BUFFER || kind == IMAGE) && access[i] != '-') {
            waiting[count++] = (Copy){.position = i,
                                      .real = handle,
                                      .object = *object_find(handle),
                                      .noise = noise_for(scratch, i),
                                      .is_input = !access_writes(access[i])};
        }
    }
    for (size_t turn = 0; turn < 2 * count; turn++) { // first those that are written, as a group is like its first
        Copy *each = &waiting[turn % count];
        if (each->real && (turn < count ? !each->is_input : each->noise) && !add_group(scratch, waiting, count, each)) {
            free(scratch);
            return NULL;
        }
    }
    for (const Copy *each = scratch->copies; each < scratch->copies + scratch->count; each++) {
        scratch->has_image |= is_image(each);
        scratch->written += each->group == each && !each->is_input ? each->whole.length : 0;
    }
    return scratch;
}

static Handle image_like(Handle context, Copy *copy) {
    cl_image_format format = {0};
    cl_ulong flags = 0;
    size_t region[3];
    region_of(copy, region);
    driver.clGetImageInfo(copy->real, CL_IMAGE_FORMAT, sizeof format, &format, NULL);
    driver.clGetImageInfo(copy->real, CL_IMAGE_ELEMENT_SIZE, sizeof copy->pixel_bytes, &copy->pixel_bytes, NULL);
    driver.clGetMemObjectInfo(copy->real, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    if (copy->noise && format.image_channel_data_type == CL_HALF_FLOAT) {
        copy->noise = 'h';
    }
    copy->bytes = copy->pixel_bytes * region[0] * region[1] * region[2];
    cl_uint type = image_extent(copy->object.signature, 2) ? CL_MEM_OBJECT_IMAGE3D : CL_MEM_OBJECT_IMAGE2D;
    cl_image_desc shape = {
        .image_type = type, .image_width = region[0], .image_height = region[1], .image_depth = region[2]};
    flags &= CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
    return copy->bytes ? driver.clCreateImage(context, flags, &format, &shape, NULL, NULL) : NULL;
}

bool scratch_make(Scratch *scratch, Handle context) {
    scratch->written = 0;
    for (Copy *copy = scratch->copies; copy < scratch->copies + scratch->count; copy++) {
        if (copy->group == copy) {
            copy->bytes = copy->whole.length;
            copy->memory = is_image(copy) ? image_like(context, copy)
                                          : driver.clCreateBuffer(context, CL_MEM_READ_WRITE, copy->bytes, NULL, NULL);
            copy->bytes = copy->is_input ? 0 : copy->bytes;
            scratch->written += copy->bytes;
        }
        Handle memory = copy->group->memory;
        cl_buffer_region region = {offset_of(copy), copy->object.span.length};
        copy->scratch = memory && region.origin
                            ? driver.clCreateSubBuffer(memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL)
                            : memory;
        if (!copy->scratch) {
            return false;
        }
    }
    return true;
}

Handle scratch_kernel(const Scratch *scratch, const Kernel *kernel, Handle variant) {
    Handle ours = variant ? driver.clCreateKernel(variant, VARIANT_KERNEL, NULL)
                          : driver.clCreateKernel(kernel->program, kernel->name, NULL);
    bool is_set = ours && kernel_copy_arguments(kernel, ours);
    const char *kinds = kernel->code->kinds;
    for (cl_uint i = 0; is_set && kinds && i < kernel->argument_count; i++) {
        if (noise_for(scratch, i) && kinds[i] == KIND_SCALAR) {
            const void *value = noise_of(noise_for(scratch, i), i);
            is_set = value && driver.clSetKernelArg(ours, i, kernel->arguments[i].size, value) == CL_SUCCESS;
        }
    }
    for (const Copy *copy = scratch->copies; is_set && copy < scratch->copies + scratch->count; copy++) {
        is_set = driver.clSetKernelArg(ours, copy->position, sizeof(Handle), &copy->scratch) == CL_SUCCESS;
    }
    if (ours && !is_set) {
        driver.clReleaseKernel(ours);
    }
    return is_set ? ours : NULL;
}

void scratch_free(Scratch *scratch) {
    for (const Copy *copy = scratch->copies + scratch->count; copy-- > scratch->copies;) {
        if (copy->scratch && copy->scratch != copy->group->memory) {
            driver.clReleaseMemObject(copy->scratch);
        }
        if (copy->memory) {
            driver.clReleaseMemObject(copy->memory);
        }
    }
    free(scratch);
}
