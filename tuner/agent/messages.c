#include "agent/messages.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/devices.h"
#include "agent/launches.h"
#include "agent/machine.h"
#include "agent/memory.h"
#include "agent/objects.h"
#include "agent/programs.h"
#include "agent/progress.h"
#include "agent/queries.h"
#include "agent/scratch.h"

typedef enum { NOTHING, CONTEXT, QUEUE } Need;

// In the order of Op, in lwstune/device/wire.py.
static const struct {
    Action *action;
    Need need;
} ACTIONS[] = {
    {tell_of_machine, NOTHING},
    {lock_device, NOTHING},
    {list_devices, NOTHING},
    {open_device, NOTHING},
    {query, NOTHING},
    {release_object, NOTHING},
    {build_program, CONTEXT},
    {make_kernel, CONTEXT},
    {set_argument, CONTEXT},
    {make_buffer, CONTEXT},
    {make_sub_buffer, CONTEXT},
    {make_image, CONTEXT},
    {make_sampler, CONTEXT},
    {keep_bytes, NOTHING},
    {write_buffer, QUEUE},
    {read_buffer, QUEUE},
    {copy_memory, QUEUE},
    {fill_buffer, QUEUE},
    {launch, QUEUE},
    {await_batch, QUEUE},
    {finish_queue, QUEUE},
    {list_files, NOTHING},
    {get_file, NOTHING},
    {put_file, NOTHING},
    {change_setting, NOTHING},
};

typedef struct {
    uint8_t op, wants_answer;
    uint16_t word_count;
    uint32_t length;
} Head;

typedef struct {
    const char *at;
    size_t left;
} Reader;

static const char *take(Reader *reader, size_t size) {
    if (size > reader->left) {
        return NULL;
    }
    reader->at += size;
    reader->left -= size;
    return reader->at - size;
}

static bool take_into(Reader *reader, void *value, size_t size) {
    const char *bytes = take(reader, size);
    return bytes && memcpy(value, bytes, size);
}

static bool read_command(Reader *reader, Head *head, Command *command) {
    if (!take_into(reader, head, sizeof *head) || head->op >= sizeof ACTIONS / sizeof *ACTIONS ||
        head->word_count > MOST_WORDS) {
        return false;
    }
    for (size_t i = 0; i < head->word_count; i++) {
        uint64_t word = 0;
        if (!take_into(reader, &word, sizeof word) || (command->words[i] = (size_t)word) != word) {
            return false;
        }
    }
    command->length = head->length;
    return (command->bytes = take(reader, head->length));
}

static cl_int run_command(uint8_t op, const Command *command, Text *answer) {
    if ((ACTIONS[op].need == CONTEXT && !opened.context) || (ACTIONS[op].need == QUEUE && !opened.queue)) {
        return MALFORMED;
    }
    cl_int status = ACTIONS[op].action(command, answer);
    return answer->failed ? CL_OUT_OF_HOST_MEMORY : status;
}

void run_message(const char *message, size_t length, Text *reply) {
    Reader reader = {message, length};
    uint32_t limit_ms = 0;
    take_into(&reader, &limit_ms, sizeof limit_ms);
    progress->trial_limit_ms = limit_ms;
    message_start_ns = now_ns();
    mark(SETTING_UP);
    struct {
        int64_t busy_ns;
        int32_t status, trial; // of a command that failed, and whose answer was not wanted
        uint32_t op, unused;
    } ending = {0};
    size_t start = reply->length;
    text_append(reply, &ending, sizeof ending);
    for (bool goes_on = true; goes_on && reader.left;) {
        Head head = {0};
        Command command = {0};
        Text answer = {0};
        bool is_whole = read_command(&reader, &head, &command);
        cl_int status = is_whole ? run_command(head.op, &command, &answer) : MALFORMED;
        goes_on = status != SKIP_THE_REST;
        status = goes_on ? status : CL_SUCCESS;
        bool fits = reply->length + answer.length < MOST_BYTES;
        // After a launch that failed, nothing can be trusted.
        if (is_whole && fits && head.wants_answer && !(status && ACTIONS[head.op].action == await_batch)) {
            text_append(reply, (int32_t[]){status, (int32_t)answer.length}, 2 * sizeof(int32_t));
            text_append(reply, text_string(&answer), answer.length);
        } else if (status || !fits) {
            ending.status = status ? status : CL_OUT_OF_HOST_MEMORY;
            ending.trial = progress->trial;
            ending.op = head.op;
            goes_on = false;
        }
        text_free(&answer);
    }
    ending.busy_ns = now_ns() - message_start_ns;
    if (!reply->failed) {
        memcpy(reply->data + start, &ending, sizeof ending);
    }
}

static bool read_all(int file, char *bytes, size_t length, int state) {
    while (length) {
        mark(state);
        ssize_t got = read(file, bytes, length);
        if (got <= 0 && !(got < 0 && errno == EINTR)) {
            return false;
        }
        bytes += got < 0 ? 0 : got;
        length -= got < 0 ? 0 : (size_t)got;
    }
    return true;
}

bool write_all(int file, const void *bytes, size_t length) {
    for (const char *at = bytes, *end = at + length; at < end;) {
        ssize_t written = write(file, at, (size_t)(end - at));
        if (written <= 0 && !(written < 0 && errno == EINTR)) {
            return false;
        }
        at += written < 0 ? 0 : written;
    }
    return true;
}

// A message runs only once all of it is here, so that the link's pace is in no timing.
void serve(int input, int output) {
    uint32_t length = 0;
    for (bool is_open = true; is_open && read_all(input, (char *)&length, sizeof length, IDLE);) {
        if (!length) {
            continue; // the host is still there
        }
        char *message = length <= MOST_BYTES ? malloc(length) : NULL;
        Text reply = {0};
        text_append(&reply, &length, sizeof length);
        is_open = message && read_all(input, message, length, RECEIVING);
        if (is_open) {
            run_message(message, length, &reply);
            length = (uint32_t)(reply.length - sizeof length);
            is_open = !reply.failed && write_all(output, memcpy(reply.data, &length, sizeof length), reply.length);
        }
        free(message);
        text_free(&reply);
    }
}
