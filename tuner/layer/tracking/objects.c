#include "tracking/objects.h"

#include "common/queries.h"
#include "common/table.h"
#include "tracking/settings.h"

static Table objects;

const Object *object_find(Handle handle) {
    return table_find(&objects, HANDLE_KEY(handle));
}

// It mirrors lwstune/opencl/overlaps.py.
static Span span_of(Handle memory, bool is_buffer) {
    Handle parent = query_handle(driver.clGetMemObjectInfo, memory, CL_MEM_ASSOCIATED_MEMOBJECT);
    if (parent && !is_buffer) { // an image may touch all that it was made from
        cl_uint type = 0;
        driver.clGetMemObjectInfo(parent, CL_MEM_TYPE, sizeof type, &type, NULL);
        return span_of(parent, type == CL_MEM_OBJECT_BUFFER);
    }
    Span span = {.owner = parent ? parent : memory};
    cl_ulong flags = 0;
    driver.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof span.length, &span.length, NULL);
    driver.clGetMemObjectInfo(span.owner, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    span.length += span.length == 0;
    if (parent) {
        driver.clGetMemObjectInfo(memory, CL_MEM_OFFSET, sizeof span.start, &span.start, NULL);
    }
    if (flags & CL_MEM_USE_HOST_PTR) {
        span.start += (uintptr_t)query_handle(driver.clGetMemObjectInfo, span.owner, CL_MEM_HOST_PTR);
        span.owner = NULL;
    }
    return span;
}

static Handle add(Handle handle, Signature (*describe)(Handle)) {
    if (!handle) {
        return NULL;
    }
    Signature signature = describe(handle);
    bool is_memory = signature.kind == BUFFER || signature.kind == IMAGE;
    Span span = is_memory ? span_of(handle, signature.kind == BUFFER) : (Span){0};
    lock();
    Object *object = table_find(&objects, HANDLE_KEY(handle));
    object = object ? object : table_add(&objects, HANDLE_KEY(handle), sizeof *object);
    if (object) {
        *object = (Object){signature, span, 1};
    }
    unlock();
    return handle;
}

static Handle count_reference(Handle handle, int change) {
    lock();
    Object *object = table_find(&objects, HANDLE_KEY(handle));
    if (object && (object->references += change) == 0) {
        table_remove(&objects, HANDLE_KEY(handle));
    }
    unlock();
    return handle;
}

static cl_int retain_memory(Handle handle) {
    return driver.clRetainMemObject(count_reference(handle, 1));
}

static cl_int release_memory(Handle handle) {
    return driver.clReleaseMemObject(count_reference(handle, -1));
}

static cl_int retain_sampler(Handle handle) {
    return driver.clRetainSampler(count_reference(handle, 1));
}

static cl_int release_sampler(Handle handle) {
    return driver.clReleaseSampler(count_reference(handle, -1));
}

static Handle create_buffer(Handle context, cl_ulong flags, size_t size, Pointer host, Pointer error) {
    return add(driver.clCreateBuffer(context, flags, size, host, error), describe_buffer);
}

static Handle create_buffer_with(Handle context, Input properties, cl_ulong flags, size_t size, Pointer host,
                                 Pointer error) {
    return add(driver.clCreateBufferWithProperties(context, properties, flags, size, host, error), describe_buffer);
}

static Handle create_sub_buffer(Handle parent, cl_ulong flags, cl_uint type, Input region, Pointer error) {
    return add(driver.clCreateSubBuffer(parent, flags, type, region, error), describe_buffer);
}

static Handle create_image(Handle context, cl_ulong flags, Input format, Input shape, Pointer host, Pointer error) {
    return add(driver.clCreateImage(context, flags, format, shape, host, error), describe_image);
}

static Handle create_image_with(Handle context, Input properties, cl_ulong flags, Input format, Input shape,
                                Pointer host, Pointer error) {
    Handle image = driver.clCreateImageWithProperties(context, properties, flags, format, shape, host, error);
    return add(image, describe_image);
}

static Handle create_image_2d(Handle context, cl_ulong flags, Input format, size_t width, size_t height, size_t pitch,
                              Pointer host, Pointer error) {
    return add(driver.clCreateImage2D(context, flags, format, width, height, pitch, host, error), describe_image);
}

static Handle create_image_3d(Handle context, cl_ulong flags, Input format, size_t width, size_t height, size_t depth,
                              size_t row_pitch, size_t slice_pitch, Pointer host, Pointer error) {
    Handle image =
        driver.clCreateImage3D(context, flags, format, width, height, depth, row_pitch, slice_pitch, host, error);
    return add(image, describe_image);
}

static Handle create_sampler(Handle context, cl_uint normalized, cl_uint addressing, cl_uint filter, Pointer error) {
    return add(driver.clCreateSampler(context, normalized, addressing, filter, error), describe_sampler);
}

static Handle create_sampler_with(Handle context, Input properties, Pointer error) {
    return add(driver.clCreateSamplerWithProperties(context, properties, error), describe_sampler);
}

void objects_intercept(Dispatch *table) {
    INTERCEPT(table, clCreateBuffer, create_buffer);
    INTERCEPT(table, clCreateBufferWithProperties, create_buffer_with);
    INTERCEPT(table, clCreateSubBuffer, create_sub_buffer);
    INTERCEPT(table, clCreateImage, create_image);
    INTERCEPT(table, clCreateImageWithProperties, create_image_with);
    INTERCEPT(table, clCreateImage2D, create_image_2d);
    INTERCEPT(table, clCreateImage3D, create_image_3d);
    INTERCEPT(table, clRetainMemObject, retain_memory);
    INTERCEPT(table, clReleaseMemObject, release_memory);
    INTERCEPT(table, clCreateSampler, create_sampler);
    INTERCEPT(table, clCreateSamplerWithProperties, create_sampler_with);
    INTERCEPT(table, clRetainSampler, retain_sampler);
    INTERCEPT(table, clReleaseSampler, release_sampler);
}
