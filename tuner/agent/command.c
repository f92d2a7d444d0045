#include "agent/command.h"

#include <stdlib.h>

void *answer_of_size(Text *answer, size_t size) {
    text_free(answer);
    char *data = size < MOST_BYTES ? calloc(size + 1, 1) : NULL;
    if (data) {
        *answer = (Text){.data = data, .length = size, .capacity = size + 1};
    }
    return data;
}
