/* SPDX-License-Identifier: MIT */
/*
 * Threads: their numbers, how they are started, what they inherit, and fork(). chime changes
 * nothing for good on a thread of the program's. A worker is made to resemble the thread that
 * created its pool, whichever thread starts it.
 */
#pragma once

#include <pthread.h>
#include <sys/select.h> /* sigset_t, without all the names that <signal.h> brings */

#include "sys/base.h"
#include "sys/cpus.h"

/* ---- Numbers ---- */

/* Numbers up to this one are reused when their threads exit. Higher ones may be shared. */
#define THREAD_NUMBERS 1024U

/* This thread's number; zero until thread_number() is first called. */
extern THREAD_LOCAL uint32_t thread_number_if_any;

uint32_t thread_take_number(void);

/* The lowest number, from 1, that no other live thread had when this one first asked. */
static inline uint32_t thread_number(void)
{
	return likely(thread_number_if_any) ? thread_number_if_any : thread_take_number();
}

/* ---- Starting and joining ---- */

/*
 * Starts a thread with asynchronous signals blocked. A @stack_size of zero means the default. The
 * program's thread-local data comes on top, unless it is a small part of the default.
 */
int thread_start(pthread_t *thread, size_t stack_size, void *(*body)(void *arg), void *arg);

/* No cancellation point. */
void thread_join(pthread_t thread);

/* What a .stack_size of zero stands for. */
size_t stack_default_size(void);

/* Called first by a thread of ours, whose stack has this @size. */
void stack_note_top(size_t size);

/*
 * False on a stack that the program has switched to. A thread of the program's own is asked for its
 * stack's size only once it has gone some way past @base, as that can take system calls.
 */
bool stack_is_half_free(const void *base);

/* ---- What another thread is doing. A thread is known by its CPU-time clock. ---- */

static inline clockid_t thread_clock(void)
{
	clockid_t clock = 0;

	pthread_getcpuclockid(pthread_self(), &clock);
	return clock;
}

/* Its gettid(), which the kernel builds the clock's number from. */
static inline int32_t thread_id_of(clockid_t clock)
{
	return ~(clock >> 3);
}

/* This thread's id as /proc has it, which may be another pid namespace's; or else its own. */
int32_t thread_proc_id(void);

/* Whether it sleeps in the kernel, rather than runs or waits for a CPU. False if unknown. */
bool thread_is_asleep(int32_t proc_id);

/* "PREFIX-SUFFIX". The kernel keeps 15 bytes, and it is the prefix that gives way. */
void thread_set_name(const char *prefix, const char *suffix);

/* ---- The creator's attributes, for workers to have instead of their starter's ---- */

/* Each is negative if it could not be read. */
struct scheduling {
	int policy;
	int priority;
	int weight; /* 20 less the nice value, as the kernel returns it */
};

/* Every field is [fixed]. */
struct thread_attrs {
	struct affinity affinity;
	bool is_pinned; /* to fewer CPUs than its cpuset had */
	bool keeps_sigmask;
	struct scheduling scheduling;
	uint64_t float_mode;
	sigset_t blocked, blocked_in_children;
};

/* The calling thread's. Without @keep_sigmask, of its mask only the profiling signals count. */
void thread_attrs_capture(struct thread_attrs *attrs, bool keep_sigmask);

/*
 * The starter calls the first, and then the new thread the second. They change only what differs,
 * since sandboxes often forbid the calls that do, and what the kernel refuses stays as inherited.
 */
void thread_attrs_give(const struct thread_attrs *attrs, pthread_t thread);
void thread_attrs_adopt(const struct thread_attrs *attrs);

/* ---- Putting off pthread_cancel() during a callback or a cancellation point ---- */

/* Holds nest, and only the outermost costs a locked instruction each way. */
extern THREAD_LOCAL struct cancellation {
	int holds;
	int state; /* before the first */
} cancellation;

static inline void cancellation_hold(void)
{
	if (!cancellation.holds++)
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation.state);
}

static inline void cancellation_release(void)
{
	if (!--cancellation.holds)
		pthread_setcancelstate(cancellation.state, NULL);
}

/* ---- Telling a forked child from its parent ---- */

/* How many fork()s lie between the library's loading and this process. Written in a new child. */
extern __attribute__((visibility("hidden"))) unsigned int fork_depth;

/* Installs the handler, unless that was done at load time or by an earlier call. */
int fork_watch(void);
