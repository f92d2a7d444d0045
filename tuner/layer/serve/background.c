#include "serve/background.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { STACK_BYTES = 8 << 20 }; // compilers recurse deeply

static _Atomic pid_t running_in; // a forked child has no such thread to wait for
static void (*current_job)(void *);
static atomic_bool main_thread_waits;

// The C library's hook for the destructors of C++'s thread-local variables.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *) __attribute__((weak));

static void wait_for_job(void) {
    while (running_in == getpid()) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

static void wait_as_thread_ends(void *unused) {
    (void)unused;
    wait_for_job();
}

// A compiler crashes if `exit` destroys its static objects under it. Those that it makes during the job are destroyed
// before any handler that we could register with `atexit`, but after the exiting thread's own destructors have run.
static bool make_this_thread_wait(void) {
    static _Thread_local bool is_registered;
    if (!is_registered && __cxa_thread_atexit_impl) {
        is_registered = __cxa_thread_atexit_impl(wait_as_thread_ends, NULL, &main_thread_waits) == 0;
    }
    return is_registered;
}

// Only a thread itself can register its destructor, and the main one may never come back to the library.
__attribute__((constructor)) static void make_main_thread_wait(void) {
    if (syscall(SYS_gettid) == getpid() && make_this_thread_wait()) {
        main_thread_waits = true;
    }
}

bool background_is_safe(void) {
    make_main_thread_wait();
    return main_thread_waits;
}

static void *run(void *argument) {
    current_job(argument);
    running_in = 0;
    return NULL;
}

bool background_start(void (*job)(void *), void *argument) {
    pthread_attr_t attributes;
    if (running_in || !atomic_compare_exchange_strong(&running_in, &(pid_t){0}, getpid())) {
        return false;
    }
    current_job = job;
    make_this_thread_wait();
    (void)atexit(wait_for_job); // for any other thread; each time, so that it runs before all handlers so far
    bool started = false;
    if (pthread_attr_init(&attributes) == 0) {
        pthread_t thread;
        sigset_t all, before; // the program's signals must go to its own threads
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        started = pthread_create(&thread, &attributes, run, argument) == 0;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        pthread_attr_destroy(&attributes);
    }
    if (!started) {
        running_in = 0;
    }
    return started;
}
