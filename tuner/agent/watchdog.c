#include "agent/watchdog.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "agent/machine.h"
#include "agent/messages.h"
#include "agent/progress.h"

#ifndef POLLRDHUP
#define POLLRDHUP 0
#endif

enum { REPLY, HEARTBEAT, ENDED };                                // frames
typedef enum { RUNNING, DIED, TIMED_OUT, HOST_IS_GONE } Outcome; // the host is told of the middle two
enum { TICK_MS = 50, HEARTBEAT_MS = 1000, SETUP_LIMIT_MS = 600000, CHUNK_BYTES = 1 << 20, LAST_WORDS_BYTES = 400 };

static const char GREETING[] = "\nlwstune-agent 1\n"; // a shell's start-up files may print before it

static pid_t worker;
static unsigned lease_s;
static volatile sig_atomic_t is_stopped;
static Text last_words;
static struct {
    uint32_t kind, length;
    char bytes[CHUNK_BYTES];
} frame;

// Once the host is gone, a write may never return. It then fails, as our output is closed under it.
static void stop(int number) {
    (void)number;
    is_stopped = true;
    close(STDOUT_FILENO);
}

static bool send_frame(uint32_t kind, size_t length) {
    frame.kind = kind;
    frame.length = (uint32_t)length;
    alarm(lease_s);
    bool sent = write_all(STDOUT_FILENO, &frame, 2 * sizeof(uint32_t) + length);
    alarm(0);
    return sent;
}

// Drivers print to standard output, and start programs that must not hold our pipes.
static void work(int replies, int log) {
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fcntl(replies, F_SETPIPE_SZ, CHUNK_BYTES);
#endif
    setpgid(0, 0);
    int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), output = fcntl(replies, F_DUPFD_CLOEXEC, 3);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    close(replies);
    close(log);
    serve(input, output);
    _exit(0);
}

static bool read_log(int log) {
    char bytes[4096];
    ssize_t got = read(log, bytes, sizeof bytes);
    text_append(&last_words, bytes, got > 0 ? (size_t)got : 0);
    if (last_words.length > LAST_WORDS_BYTES) {
        memmove(last_words.data, last_words.data + last_words.length - LAST_WORDS_BYTES, LAST_WORDS_BYTES);
        text_cut(&last_words, LAST_WORDS_BYTES);
    }
    return got > 0;
}

static Outcome check_progress(void) {
    static unsigned seen;
    static int64_t since_ms, beat_ms;
    int64_t now_ms = now_ns() / 1000000;
    int trial = progress->trial; // before the steps, which change first
    if (progress->steps != seen || !since_ms) {
        seen = progress->steps;
        since_ms = now_ms;
    }
    int64_t limit_ms = trial >= 0 ? progress->trial_limit_ms : trial == SETTING_UP ? SETUP_LIMIT_MS : 1000LL * lease_s;
    if (limit_ms && now_ms - since_ms > limit_ms) {
        return trial >= SETTING_UP ? TIMED_OUT : HOST_IS_GONE;
    }
    if (trial == IDLE || now_ms - beat_ms < HEARTBEAT_MS) {
        return RUNNING;
    }
    beat_ms = now_ms;
    return send_frame(HEARTBEAT, 0) ? RUNNING : HOST_IS_GONE;
}

static Outcome watch(int replies, int log) {
    struct pollfd files[] = {{STDIN_FILENO, POLLRDHUP, 0}, {replies, POLLIN, 0}, {log, POLLIN, 0}};
    Outcome outcome = RUNNING;
    while (outcome == RUNNING) {
        if (poll(files, 3, TICK_MS) < 0 && !is_stopped) {
            continue;
        }
        if (is_stopped || files[0].revents) {
            return HOST_IS_GONE;
        }
        if (files[2].revents && !read_log(log)) {
            files[2].fd = -1;
        }
        ssize_t got = files[1].revents ? read(replies, frame.bytes, sizeof frame.bytes) : -1;
        if (got == 0) {
            return DIED;
        }
        outcome = got > 0 && !send_frame(REPLY, (size_t)got) ? HOST_IS_GONE : check_progress();
    }
    return outcome;
}

static void tell_of_end(Outcome outcome, int status) {
    int32_t facts[] = {outcome == TIMED_OUT, WIFSIGNALED(status) ? WTERMSIG(status) : 0, progress->trial};
    Text text = {0};
    text_append(&text, facts, sizeof facts);
    name_full_folder(&text);
    text_append(&text, "", 1);
    text_append(&text, text_string(&last_words), last_words.length);
    if (!text.failed && text.length <= sizeof frame.bytes) {
        memcpy(frame.bytes, text.data, text.length);
        send_frame(ENDED, text.length);
    }
    text_free(&text);
}

void watch_a_worker(unsigned lease) {
    int replies[2], log[2], status = 0;
    lease_s = lease;
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    if (progress == MAP_FAILED || pipe(replies) || pipe(log)) {
        return;
    }
    mark(IDLE);
    if ((worker = fork()) == 0) {
        close(replies[0]);
        close(log[0]);
        work(replies[1], log[1]);
    }
    if (worker < 0) {
        return;
    }
    close(replies[1]);
    close(log[1]);
    const int signals[] = {SIGTERM, SIGHUP, SIGINT, SIGPIPE, SIGALRM};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        sigaction(signals[i], &(struct sigaction){.sa_handler = stop}, NULL);
    }
    fcntl(log[0], F_SETFL, O_NONBLOCK);
    Outcome outcome = write_all(STDOUT_FILENO, GREETING, strlen(GREETING)) ? watch(replies[0], log[0]) : HOST_IS_GONE;
    kill(worker, SIGKILL);
    kill(-worker, SIGKILL); // with any compiler or linker that the driver started
    while (waitpid(worker, &status, 0) < 0 && kill(worker, 0) == 0) {
    }
    while (read_log(log[0])) {
    }
    if (outcome != HOST_IS_GONE) {
        tell_of_end(outcome, status);
    }
}
