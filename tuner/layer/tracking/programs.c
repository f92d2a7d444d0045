#include "tracking/programs.h"

#include <stdlib.h>
#include <string.h>

#include "common/table.h"
#include "key/includes.h"
#include "tracking/binaries.h"
#include "tracking/devices.h"
#include "tracking/rebuilds.h"
#include "tracking/settings.h"

typedef struct {
    long references, own_references;                         // with and without those of its kernels
    bool is_kept;                                            // we hold the last of its own
    Text text;                                               // as given
    enum { FROM_SOURCE, FROM_UNKNOWN_BINARY, FIXED } origin; // FIXED: linked or recalled, so no build changes it
    Build *build;
    Handle built_for; // the first device that the last build named, if any
} Program;

enum { MAX_DEVICES = 256 };

static Table programs;
static void (*forget)(Handle);

// The caller's own reference keeps the entry alive after the lock is gone.
static Program *find(Handle handle) {
    lock();
    Program *program = table_find(&programs, HANDLE_KEY(handle));
    unlock();
    return program;
}

static void clear(Program *program) {
    text_free(&program->text);
    build_release(program->build);
}

// Takes over what `given` owns.
static Handle add(Handle handle, Program given) {
    given.references = given.own_references = 1;
    lock();
    Program *program = table_find(&programs, HANDLE_KEY(handle));
    if (program) {
        clear(program);
    } else if (handle) {
        program = table_add(&programs, HANDLE_KEY(handle), sizeof *program);
    }
    if (program) {
        *program = given;
    } else {
        clear(&given);
    }
    unlock();
    return handle;
}

static Build *build_of(Handle handle, int added_references) {
    lock();
    Program *program = table_find(&programs, HANDLE_KEY(handle));
    Build *build = NULL;
    if (program) {
        program->references += added_references;
        build = build_retain(program->build);
    }
    unlock();
    return build;
}

Build *program_hold(Handle handle) {
    return build_of(handle, 1);
}

void program_drop(Handle handle) {
    lock();
    Program *program = table_find(&programs, HANDLE_KEY(handle));
    bool is_gone = program && --program->references == 0, was_kept = is_gone && program->is_kept;
    if (is_gone) {
        clear(program);
        table_remove(&programs, HANDLE_KEY(handle));
    }
    unlock();
    if (is_gone) {
        forget(handle);
    }
    if (was_kept) {
        driver.clReleaseProgram(handle);
    }
}

static cl_int retain_program(Handle handle) {
    lock();
    Program *program = table_find(&programs, HANDLE_KEY(handle));
    if (program) {
        program->references++;
        program->own_references++;
    }
    unlock();
    return driver.clRetainProgram(handle);
}

// A check makes a kernel of its own, which Intel's runtime refuses once only kernels hold the program.
static cl_int release_program(Handle handle) {
    lock();
    Program *program = table_find(&programs, HANDLE_KEY(handle));
    bool keeps = program && --program->own_references == 0 && settings.learn && !program->is_kept;
    if (keeps) {
        program->is_kept = true;
    }
    unlock();
    program_drop(handle);
    return keeps ? CL_SUCCESS : driver.clReleaseProgram(handle);
}

// pyopencl appends a random constant, to get past the driver's cache.
static void cut_pyopencl_suffix(Text *source) {
    static const char start[] = "\n\n__constant int pyopencl_defeat_cache_";
    size_t length = strlen(start) + 2 * sizeof(Digest) + strlen(" = 0;");
    if (source->length >= length && starts_with(source->data + source->length - length, start)) {
        text_cut(source, source->length - length);
    }
}

static Handle create_with_source(Handle context, cl_uint count, Pointer strings, Input lengths, Pointer error) {
    Handle handle = driver.clCreateProgramWithSource(context, count, strings, lengths, error);
    Program program = {.origin = FROM_SOURCE};
    for (cl_uint i = 0; handle && i < count; i++) {
        const char *string = ((const char **)strings)[i];
        size_t length = lengths ? ((const size_t *)lengths)[i] : 0;
        text_append(&program.text, string, length ? strnlen(string, length) : strlen(string));
    }
    cut_pyopencl_suffix(&program.text);
    return add(handle, program);
}

static Handle refuse_binaries(cl_uint count, cl_int *statuses, cl_int *error) {
    for (cl_uint i = 0; statuses && i < count; i++) {
        statuses[i] = CL_INVALID_BINARY;
    }
    if (error) {
        *error = CL_INVALID_BINARY;
    }
    return NULL;
}

static Handle create_with_binary(Handle context, cl_uint count, Input devices, Input lengths, Input binaries,
                                 Pointer statuses, Pointer error) {
    Handle handle = driver.clCreateProgramWithBinary(context, count, devices, lengths, binaries, statuses, error);
    if (!handle) {
        return NULL;
    }
    Binary binary = {*(const uint8_t *const *)binaries, *(const size_t *)lengths};
    Digest digest = digest_of(binary.bytes, binary.length);
    Program program = {.origin = FIXED, .build = binary_recall(digest)};
    if (!program.build) {
        if (rebuild_should_refuse(handle, digest)) {
            rebuild_report_refusal();
            driver.clReleaseProgram(handle);
            return refuse_binaries(count, statuses, error);
        }
        program.origin = FROM_UNKNOWN_BINARY;
        binary_as_text(binary, &program.text);
    }
    return add(handle, program);
}

// What PoCL adds to every build, or NULL.
static const char *drivers_options(Handle handle) {
    const char *options = getenv("POCL_EXTRA_BUILD_FLAGS");
    Handle devices[MAX_DEVICES] = {0};
    if (!options || driver.clGetProgramInfo(handle, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL) != CL_SUCCESS) {
        return NULL;
    }
    const Device *device = device_find(devices[0]);
    return device && device_is_pocl(device) ? options : NULL;
}

static Build *identify(Handle handle, const char *options, const Header *headers, size_t header_count) {
    const Program *program = find(handle);
    Build *build = build_new();
    if (!build) {
        return NULL;
    }
    build->is_binary = program->origin == FROM_UNKNOWN_BINARY;
    const char *forced = drivers_options(handle);
    options_parse(&build->options, options);
    options_parse_forced(&build->options, forced);
    IncludePath path = {&build->options.folders, headers, header_count};
    bool whole = inline_includes(&program->text, path, &build->source, &build->files);
    // Again, now that the text is known which the forced options may affect.
    options_free(&build->options);
    build->options = (Options){.source = text_string(&build->source)};
    options_parse(&build->options, options);
    options_parse_forced(&build->options, forced);
    build->options.source = NULL;
    return build_finish(build, whole);
}

static bool same_options(const Build *one, const Build *other) {
    return strcmp(text_string(&one->options.words), text_string(&other->options.words)) == 0;
}

// Set before the driver builds, whose callback may already make kernels. Returns the Build before.
static Build *begin_build(Program *program, Build *build, const Handle *devices) {
    lock();
    Build *previous = program->build;
    Handle device = devices ? devices[0] : NULL;
    bool differs_by_device = device && device != program->built_for && (previous || program->built_for) &&
                             !(previous && build && same_options(previous, build));
    if (differs_by_device) {
        build_release(build);
        build = NULL;
    }
    program->build = build;
    program->built_for = device;
    unlock();
    return previous;
}

static cl_int end_build(Program *program, Build *previous, cl_int status) {
    if (status != CL_SUCCESS) {
        lock();
        Build *refused = program->build;
        program->build = previous;
        previous = refused;
        unlock();
    }
    build_release(previous);
    return status;
}

static cl_int build_program(Handle handle, cl_uint count, Input devices, Input options, Pointer notify, Pointer data) {
    Program *program = find(handle);
    if (!program || program->origin == FIXED) {
        return driver.clBuildProgram(handle, count, devices, options, notify, data);
    }
    build_release(program_hold(handle)); // the callback may release the program
    Build *previous = begin_build(program, identify(handle, options, NULL, 0), count ? devices : NULL);
    cl_int status = end_build(program, previous, driver.clBuildProgram(handle, count, devices, options, notify, data));
    rebuild_finished(handle, status == CL_SUCCESS && !notify ? program->build : NULL);
    program_drop(handle);
    return status;
}

static Build *identify_unit(Handle handle, const char *options, cl_uint count, const Handle *handles,
                            const char *const *names) {
    Header *headers = calloc(count + 1, sizeof *headers);
    bool known = headers && (count == 0 || (handles && names));
    for (cl_uint i = 0; known && i < count; i++) {
        const Program *header = find(handles[i]);
        known = header && names[i];
        headers[i] = (Header){names[i], known ? &header->text : NULL};
    }
    Build *build = known ? identify(handle, options, headers, count) : NULL;
    free(headers);
    return build;
}

static cl_int compile_program(Handle handle, cl_uint count, Input devices, Input options, cl_uint header_count,
                              Input headers, Pointer names, Pointer notify, Pointer data) {
    Program *program = find(handle);
    if (!program || program->origin == FIXED) {
        return driver.clCompileProgram(handle, count, devices, options, header_count, headers, names, notify, data);
    }
    build_release(program_hold(handle));
    Build *unit = identify_unit(handle, options, header_count, headers, names);
    Build *previous = begin_build(program, unit, count ? devices : NULL);
    cl_int status =
        driver.clCompileProgram(handle, count, devices, options, header_count, headers, names, notify, data);
    end_build(program, previous, status);
    program_drop(handle);
    return status;
}

// Several units are hashed by their codes and options, since the one text that stands for them depends on both.
static void add_unit(Build *linked, const Build *unit, bool is_alone) {
    if (is_alone) {
        text_add(&linked->source, text_string(&unit->source));
    } else {
        text_add_hex(&linked->source, &unit->code, sizeof unit->code);
        text_format(&linked->source, " [%s]\n", text_string(&unit->options.words));
    }
    if (unit->files.length) {
        text_add(&linked->files, unit->files.data);
    } else if (!is_alone) {
        describe_file(&linked->files, "", &unit->source);
    }
}

// Linked sources become one, which can be built again only if they were compiled with the same options.
static Build *identify_linked(cl_uint count, const Handle *inputs, const char *options) {
    Build *build = build_new();
    if (!build) {
        return NULL;
    }
    bool whole = true;
    for (cl_uint i = 0; whole && i < count; i++) {
        Build *unit = build_of(inputs[i], 0);
        whole = unit && !unit->is_binary && (i == 0 || same_options(unit, build));
        if (whole && i == 0) {
            text_add(&build->options.words, text_string(&unit->options.words));
        }
        if (whole) {
            add_unit(build, unit, count == 1);
        }
        build_release(unit);
    }
    options_parse_linkers(&build->options, options);
    return build_finish(build, whole);
}

static Handle link_program(Handle context, cl_uint count, Input devices, Input options, cl_uint input_count,
                           Input inputs, Pointer notify, Pointer data, Pointer error) {
    Build *build = inputs ? identify_linked(input_count, inputs, options) : NULL;
    Handle handle = driver.clLinkProgram(context, count, devices, options, input_count, inputs, notify, data, error);
    return add(handle, (Program){.origin = FIXED, .build = build});
}

static void note_binaries(Handle handle, const uint8_t *const *binaries, size_t count) {
    Build *build = build_of(handle, 0);
    size_t *sizes = calloc(count + 1, sizeof *sizes);
    if (build && !build->is_binary && sizes &&
        driver.clGetProgramInfo(handle, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL) == CL_SUCCESS) {
        for (size_t i = 0; i < count; i++) {
            if (sizes[i] && binaries[i]) {
                binary_note(digest_of(binaries[i], sizes[i]), build);
            }
        }
    }
    free(sizes);
    build_release(build);
}

static cl_int get_program_info(Handle handle, cl_uint name, size_t size, Pointer value, Pointer size_out) {
    cl_int status = driver.clGetProgramInfo(handle, name, size, value, size_out);
    size_t needed = 0;
    // Some programs give the binary's length as `size`, so it cannot say how many there are.
    if (status == CL_SUCCESS && name == CL_PROGRAM_BINARIES && value &&
        driver.clGetProgramInfo(handle, CL_PROGRAM_BINARY_SIZES, 0, NULL, &needed) == CL_SUCCESS && needed <= size) {
        note_binaries(handle, value, needed / sizeof(size_t));
    }
    return status;
}

void programs_intercept(Dispatch *table, void (*when_gone)(Handle program)) {
    forget = when_gone;
    INTERCEPT(table, clCreateProgramWithSource, create_with_source);
    INTERCEPT(table, clCreateProgramWithBinary, create_with_binary);
    INTERCEPT(table, clRetainProgram, retain_program);
    INTERCEPT(table, clReleaseProgram, release_program);
    INTERCEPT(table, clBuildProgram, build_program);
    INTERCEPT(table, clCompileProgram, compile_program);
    INTERCEPT(table, clLinkProgram, link_program);
    INTERCEPT(table, clGetProgramInfo, get_program_info);
}
