#include "entry/layer_list.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"

static const char SETTING[] = "OPENCL_LAYERS=";

// The file shows the memory that the environment started in, and claims to be empty.
static void read_first_environment(Text *environment) {
    int file = open("/proc/self/environ", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        char bytes[4096];
        for (ssize_t got; (got = read(file, bytes, sizeof bytes)) > 0;) {
            text_append(environment, bytes, (size_t)got);
        }
        close(file);
    }
}

// The pieces that were cut off follow the setting, and do not look like variables.
static void join_pieces(const Text *environment, Text *setting) {
    for (size_t at = 0; at < environment->length; at += strlen(environment->data + at) + 1) {
        const char *piece = environment->data + at;
        if (!setting->length) {
            text_add(setting, starts_with(piece, SETTING) ? piece : "");
        } else if (piece[strcspn(piece, "=/")] == '=') {
            break;
        } else {
            text_format(setting, ":%s", piece);
        }
    }
}

void mend_layer_list(void) {
    const char *left = getenv("OPENCL_LAYERS");
    Text environment = {0}, setting = {0};
    read_first_environment(&environment);
    join_pieces(&environment, &setting);
    const char *whole = setting.data && !setting.failed && setting.length ? setting.data + strlen(SETTING) : NULL;
    bool was_cut = left && whole && starts_with(whole, left) && whole[strlen(left)] == ':';
    // The loader goes on with the old string. The new one is ours, not libc's, as the next loader may cut it too.
    if (!was_cut || putenv(setting.data) != 0) {
        text_free(&setting);
    }
    text_free(&environment);
}
