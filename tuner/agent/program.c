#include "agent/program.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/scratch.h"
#include "common/files.h"

enum { TICK_MS = 50, NOT_STARTED = 127 };

static volatile sig_atomic_t is_hung_up;

static void wake(int number) {
    is_hung_up |= number != SIGCHLD;
}

static void tell(const char *folder, const char *name, int number) {
    Text path = {0}, text = {0};
    text_format(&path, "%s/%s", folder, name);
    text_format(&text, "%d", number);
    write_file(text_string(&path), text_string(&text), text.length);
    text_free(&path);
    text_free(&text);
}

// Returns only if that fails.
static void become_program(const char *folder) {
    Text path = {0}, file = {0};
    text_format(&path, "%s/command", folder);
    char **words = read_file(text_string(&path), MOST_BYTES, &file) ? calloc(file.length + 1, sizeof *words) : NULL;
    char *at = file.data, *end = at + file.length;
    for (; words && at < end && *at; at += strlen(at) + 1) {
        putenv(at);
    }
    size_t count = 0;
    while (words && at < end && (at += strlen(at) + 1) < end) {
        words[count++] = at;
    }
    setpgid(0, 0);
    if (count) {
        execvp(words[0], words);
    }
    free(words);
}

int run_program(const char *folder) {
    if (!is_held(folder)) { // then it is not ours to write to, or to remove
        return NOT_STARTED;
    }
    const int signals[] = {SIGCHLD, SIGHUP, SIGTERM};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        sigaction(signals[i], &(struct sigaction){.sa_handler = wake}, NULL);
    }
    pid_t program = fork();
    if (program <= 0) {
        if (program == 0) {
            become_program(folder);
        }
        tell(folder, "errno", errno);
        return NOT_STARTED;
    }
    setpgid(program, program);
    Text path = {0};
    text_format(&path, "%s/signal", folder);
    int status = 0;
    while (waitpid(program, &status, WNOHANG) == 0) {
        Text number = {0};
        if (is_hung_up || !is_held(folder)) {
            kill(-program, SIGKILL);
        } else if (read_file(text_string(&path), 8, &number) && unlink(text_string(&path)) == 0) {
            kill(-program, (int)strtol(number.data, NULL, 10));
        }
        text_free(&number);
        poll(NULL, 0, TICK_MS);
    }
    text_free(&path);
    tell(folder, "status", WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
    if (!is_held(folder)) { // the agent has removed it, but each write since has made it anew
        remove_folder(folder);
    }
    return 0;
}
