#include "agent/queries.h"

#include "agent/devices.h"
#include "agent/objects.h"
#include "agent/programs.h"

typedef enum { OF_PLATFORM, OF_DEVICE, OF_PROGRAM, OF_BUILD, OF_KERNEL, OF_GROUP, OF_ARGUMENT, OF_MEMORY } Subject;

typedef struct {
    Subject subject;
    Handle handle;
    cl_uint name, index;
} Question;

static cl_int ask(Question q, size_t size, void *value, size_t *size_out) {
    switch (q.subject) {
    case OF_PLATFORM:
        return driver.clGetPlatformInfo(q.handle, q.name, size, value, size_out);
    case OF_DEVICE:
        return driver.clGetDeviceInfo(q.handle, q.name, size, value, size_out);
    case OF_PROGRAM:
        return driver.clGetProgramInfo(q.handle, q.name, size, value, size_out);
    case OF_BUILD:
        return driver.clGetProgramBuildInfo(q.handle, opened.device, q.name, size, value, size_out);
    case OF_KERNEL:
        return driver.clGetKernelInfo(q.handle, q.name, size, value, size_out);
    case OF_GROUP:
        return driver.clGetKernelWorkGroupInfo(q.handle, opened.device, q.name, size, value, size_out);
    case OF_ARGUMENT:
        return driver.clGetKernelArgInfo(q.handle, q.index, q.name, size, value, size_out);
    default:
        return driver.clGetMemObjectInfo(q.handle, q.name, size, value, size_out);
    }
}

// OpenCL takes a place for each device's binary, where any other query gives the value.
static cl_int read_binary(Handle program, Text *answer) {
    size_t size = 0;
    cl_int status = driver.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    void *binary = status ? NULL : answer_of_size(answer, size);
    return binary ? driver.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL)
                  : CL_INVALID_BINARY;
}

cl_int query(const Command *command, Text *answer) {
    size_t subject = command->words[0], number = command->words[1];
    Question question = {(Subject)subject, NULL, (cl_uint)command->words[2], (cl_uint)command->words[3]};
    const Device *device = listed_device(number);
    cl_int status = CL_SUCCESS;
    if (subject <= OF_DEVICE) {
        question.handle = !device ? NULL : subject == OF_DEVICE ? device->device : device->platform;
    } else if (subject <= OF_BUILD) {
        status = built_program(number, &question.handle);
        status = subject == OF_BUILD && question.handle ? CL_SUCCESS : status;
    } else if (subject <= OF_MEMORY) {
        question.handle = find_handle(number, subject == OF_MEMORY ? IMAGE : KERNEL);
    }
    if (status || !question.handle) {
        return status ? status : MALFORMED;
    }
    if (subject == OF_PROGRAM && question.name == CL_PROGRAM_BINARIES) {
        return read_binary(question.handle, answer);
    }
    size_t size = 0;
    if ((status = ask(question, 0, NULL, &size)) || !size) {
        return status;
    }
    void *value = answer_of_size(answer, size);
    return value ? ask(question, size, value, NULL) : CL_OUT_OF_HOST_MEMORY;
}
