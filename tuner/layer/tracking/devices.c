#include "tracking/devices.h"

#include <stdlib.h>
#include <string.h>

#include "common/queries.h"
#include "common/table.h"
#include "tracking/settings.h"

static Table devices;

static bool is_version(const char *at) {
    if (starts_with(at, "LLVM") || starts_with(at, "DRM") || starts_with(at, "Mesa") || starts_with(at, "Linux")) {
        return true;
    }
    if (starts_with(at, "ACO")) {
        return !is_word(at[3]);
    }
    for (int part = 0; part < 3; part++) {
        size_t digits = strspn(at, "0123456789");
        if (!digits || (part < 2 && at[digits] != '.')) {
            return false;
        }
        at += digits + (part < 2);
    }
    return true;
}

static void remove_versions(const char *name, Text *text) {
    text_add(text, "");
    for (const char *at = name; *at;) {
        if (at > name && strchr("(,/", at[-1]) && is_version(at + strspn(at, " "))) {
            at += strcspn(at, ",/)");
            at += *at == ',' || *at == '/';
        } else {
            text_append(text, at++, 1);
        }
    }
}

// Removes empty brackets, and separators before a closing one.
static void tidy(const char *at, Text *text) {
    text_add(text, "");
    while (*at) {
        const char *opening = at + strspn(at, " ");
        const char *closing = *opening == '(' ? opening + 1 + strspn(opening + 1, " ") : "";
        size_t separators = strspn(at, ",/ ");
        if (*closing == ')') {
            at = closing + 1;
        } else if (separators && at[separators] == ')') {
            at += separators;
        } else {
            text_append(text, at++, 1);
        }
    }
}

void device_model(const char *name, Text *model) {
    Text bare = {0};
    remove_versions(name, &bare);
    if (strcmp(text_string(&bare), name) == 0) {
        text_add(model, name);
    } else {
        tidy(text_string(&bare), model);
    }
    text_free(&bare);
}

// Qualcomm gives the model only in the version: "OpenCL 2.0 Adreno(TM) 640".
static void add_adreno_model(const Text *name, const char *version, Text *model) {
    static const char bare[] = "Adreno(TM)";
    const char *at = strstr(version, "Adreno");
    if (!at || name->length < strlen(bare) || strcmp(name->data + name->length - strlen(bare), bare) != 0) {
        return;
    }
    at += strlen("Adreno");
    at += strspn(at, " ");
    at += starts_with(at, "(TM)") ? strlen("(TM)") : 0;
    at += strspn(at, " ");
    int length = 0;
    while (is_word(at[length]) || (length && at[length] == '-')) {
        length++;
    }
    if (length) {
        text_cut(model, 0);
        text_format(model, "%s %.*s", name->data, length, at);
    }
}

static void add_version(Text *versions, const char *version) {
    if (version && *version) {
        text_add(versions, versions->length ? " | " : "");
        append_trimmed(versions, version);
    }
}

static bool identify(Handle handle, Device *device) {
    Handle platform = query_handle(driver.clGetDeviceInfo, handle, CL_DEVICE_PLATFORM);
    Text name = {0}, platform_version = {0}, version = {0};
    bool known = platform && query_text(driver.clGetPlatformInfo, platform, CL_PLATFORM_NAME, &device->platform) &&
                 query_text(driver.clGetPlatformInfo, platform, CL_PLATFORM_VERSION, &platform_version) &&
                 query_text(driver.clGetDeviceInfo, handle, CL_DEVICE_NAME, &name) &&
                 query_text(driver.clGetDeviceInfo, handle, CL_DEVICE_VERSION, &version) &&
                 query_text(driver.clGetDeviceInfo, handle, CL_DRIVER_VERSION, &device->driver);
    if (known) {
        device_model(name.data, &device->model);
        add_version(&device->driver, platform_version.data);
        add_version(&device->driver, version.data);
        add_version(&device->driver, strcmp(text_string(&device->model), name.data) != 0 ? name.data : NULL);
        add_version(&device->driver, getenv("PYOPENCL_BUILD_OPTIONS"));
        add_adreno_model(&name, version.data, &device->model);
    }
    text_free(&name);
    text_free(&platform_version);
    text_free(&version);
    return known && !device->model.failed && !device->driver.failed;
}

static bool read_limits(Handle handle, Device *device) {
    cl_ulong type = 0;
    size_t extents[16] = {0}; // a device may have more than three dimensions
    cl_int failed = driver.clGetDeviceInfo(handle, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    failed |= driver.clGetDeviceInfo(handle, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof extents, extents, NULL);
    failed |=
        driver.clGetDeviceInfo(handle, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof(cl_uint), &device->compute_units, NULL);
    failed |= driver.clGetDeviceInfo(handle, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(cl_ulong), &device->memory_bytes, NULL);
    device->is_cpu = type & CL_DEVICE_TYPE_CPU;
    memcpy(device->max_extents, extents, sizeof device->max_extents);
    return !failed;
}

static bool forces_uniform_groups(const char *variable) {
    const char *added = getenv(variable);
    return added && (strstr(added, "-cl-uniform-work-group-size") || strstr(added, "-cl-std=CL1"));
}

// It mirrors lwstune/workload/non_uniform.py. What the driver will not say counts as no.
static void read_non_uniform(Handle handle, Device *device) {
    if (forces_uniform_groups("PYOPENCL_BUILD_OPTIONS") || forces_uniform_groups("POCL_EXTRA_BUILD_FLAGS")) {
        return;
    }
    Text version = {0}, extensions = {0};
    if (query_text(driver.clGetDeviceInfo, handle, CL_DEVICE_VERSION, &version) &&
        !starts_with(version.data, "OpenCL 1.")) {
        cl_uint offered = starts_with(version.data, "OpenCL 2.");
        if (!offered) {
            driver.clGetDeviceInfo(handle, CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT, sizeof offered, &offered, NULL);
        }
        device->non_uniform_standard = offered;
    }
    device->non_uniform_arm = query_text(driver.clGetDeviceInfo, handle, CL_DEVICE_EXTENSIONS, &extensions) &&
                              strstr(extensions.data, "cl_arm_non_uniform_work_group_size");
    text_free(&version);
    text_free(&extensions);
}

void device_as_json(const Device *device, Text *json) {
    text_add(json, "[");
    text_add_json(json, text_string(&device->platform), device->platform.length);
    text_add(json, ",");
    text_add_json(json, text_string(&device->model), device->model.length);
    text_format(json, ",%u,", device->compute_units);
    text_add_json(json, text_string(&device->driver), device->driver.length);
    text_add(json, "]");
}

bool device_is_pocl(const Device *device) {
    return strcmp(text_string(&device->platform), "Portable Computing Language") == 0;
}

static bool compiles_each_size(const Device *device) {
    const char *setting = getenv("POCL_WORK_GROUP_SPECIALIZATION");
    return device_is_pocl(device) ? !setting || strcmp(setting, "0") != 0
                                  : strcmp(text_string(&device->platform), "clvk") == 0;
}

const Device *device_find(Handle handle) {
    lock();
    Device *device = table_find(&devices, HANDLE_KEY(handle));
    unlock();
    if (device || !handle) {
        return device;
    }
    Device found = {0};
    bool known = identify(handle, &found) && read_limits(handle, &found);
    read_non_uniform(handle, &found);
    found.compiles_each_size = compiles_each_size(&found);
    lock();
    device = table_find(&devices, HANDLE_KEY(handle));
    bool added = known && !device && (device = table_add(&devices, HANDLE_KEY(handle), sizeof *device));
    if (added) {
        *device = found;
    }
    unlock();
    if (!added) {
        text_free(&found.platform);
        text_free(&found.model);
        text_free(&found.driver);
    }
    return device;
}
