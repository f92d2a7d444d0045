#include "common/queries.h"

#include <stdlib.h>

void append_trimmed(Text *text, const char *string) {
    text_add(text, "");
    for (bool first = true; *string;) {
        size_t length = 0;
        while (string[length] && !is_space(string[length])) {
            length++;
        }
        if (length) {
            text_add(text, first ? "" : " ");
            text_append(text, string, length);
            first = false;
        }
        string += length ? length : 1;
    }
}

bool query_text(GetInfo get_info, Handle object, cl_uint name, Text *text) {
    size_t size = 0;
    char *value = get_info(object, name, 0, NULL, &size) == CL_SUCCESS ? calloc(size + 1, 1) : NULL;
    bool answered = value && get_info(object, name, size, value, NULL) == CL_SUCCESS;
    if (answered) {
        append_trimmed(text, value);
    }
    free(value);
    return answered && !text->failed;
}

Handle query_handle(GetInfo get_info, Handle object, cl_uint name) {
    Handle answer = NULL;
    return get_info(object, name, sizeof answer, &answer, NULL) == CL_SUCCESS ? answer : NULL;
}
