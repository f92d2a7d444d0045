#include "agent/objects.h"

#include "common/table.h"

static Table objects;

Object *find_object(size_t number, Kind kind) {
    Object *object = table_find(&objects, HANDLE_KEY(number));
    return object && (kind == ANY || object->kind == kind) ? object : NULL;
}

Handle find_handle(size_t number, Kind kind) {
    const Object *object = find_object(number, kind);
    return object ? object->handle : NULL;
}

cl_int add_object(size_t number, Object object, cl_int status) {
    if (status || !object.handle) {
        return status ? status : CL_OUT_OF_HOST_MEMORY;
    }
    Object *place = find_object(number, ANY) ? NULL : table_add(&objects, HANDLE_KEY(number), sizeof *place);
    if (!place) {
        object.release(object.handle, object.extents[0]);
        return MALFORMED;
    }
    *place = object;
    return CL_SUCCESS;
}

// What could not be made needs no release, and the host may not know yet.
cl_int release_object(const Command *command, Text *answer) {
    (void)answer;
    const Object *object = find_object(command->words[0], ANY);
    if (object) {
        object->release(object->handle, object->extents[0]);
        table_remove(&objects, HANDLE_KEY(command->words[0]));
    }
    return CL_SUCCESS;
}
