/* SPDX-License-Identifier: MIT */
/* See thread.h. */
#include "sys/thread.h"

#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sys/proc_files.h"

THREAD_LOCAL uint32_t thread_number_if_any;
THREAD_LOCAL struct cancellation cancellation;

/* ---- Numbers ---- */

/* [any] A bit for each number in use. It hands what a number owns from one thread to the next. */
static _Atomic uint64_t taken[THREAD_NUMBERS / 64];
static _Atomic uint32_t overflow; /* [any] spreads the threads that get no number of their own */

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key; /* written under once */
static bool has_exit_key;      /* written under once */

static void give_number_back(void *unused)
{
	uint32_t bit = thread_number_if_any - 1;

	(void)unused;
	thread_number_if_any = 0;
	atomic_fetch_and(&taken[bit / 64], ~BIT(bit % 64));
}

static void make_exit_key(void)
{
	has_exit_key = !pthread_key_create(&exit_key, give_number_back);
}

uint32_t thread_take_number(void)
{
	uint32_t number = (uint32_t)(bitmap_take_lowest(taken, THREAD_NUMBERS / 64) + 1);

	pthread_once(&once, make_exit_key);
	if (!number)
		number = THREAD_NUMBERS + 1 + atomic_fetch_add(&overflow, 1) % THREAD_NUMBERS;
	else if (has_exit_key) /* If this fails, the number is merely never reused. */
		pthread_setspecific(exit_key, taken);
	thread_number_if_any = number;
	return number;
}

/* ---- Starting and joining ---- */

/* Every signal but those of faults, for which the program's crash handler must get through. */
static void thread_fill_asynchronous(sigset_t *signals)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };

	sigfillset(signals);
	for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++)
		sigdelset(signals, faults[i]);
}

static int add_module_tls(struct dl_phdr_info *module, size_t size, void *sum)
{
	(void)size;
	for (int i = 0; i < module->dlpi_phnum; i++)
		if (module->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)sum +=
				module->dlpi_phdr[i].p_memsz + module->dlpi_phdr[i].p_align;
	return 0;
}

/* glibc takes static thread-local data out of each stack. Its size is settled at start-up. */
static size_t tls_size(void)
{
	static _Atomic size_t known; /* [any] zero until it has been added up */
	size_t sum = atomic_load(&known);

	if (!sum) {
		dl_iterate_phdr(add_module_tls, &sum);
		atomic_store(&known, sum);
	}
	return sum;
}

static int set_stack_size(pthread_attr_t *attributes, size_t size)
{
	if (!size) {
		pthread_attr_getstacksize(attributes, &size);
		if (tls_size() < size / 4)
			return 0;
	}
	return pthread_attr_setstacksize(attributes, size + tls_size());
}

int thread_start(pthread_t *thread, size_t stack_size, void *(*body)(void *arg), void *arg)
{
	sigset_t blocked, before;
	pthread_attr_t attributes;
	int err = pthread_attr_init(&attributes);

	if (err)
		return -err;
	err = set_stack_size(&attributes, stack_size);
	if (!err) {
		thread_fill_asynchronous(&blocked);
		pthread_sigmask(SIG_BLOCK, &blocked, &before);
		err = pthread_create(thread, &attributes, body, arg);
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	}
	pthread_attr_destroy(&attributes);
	return -err;
}

void thread_join(pthread_t thread)
{
	cancellation_hold();
	pthread_join(thread, NULL);
	cancellation_release();
}

static THREAD_LOCAL uintptr_t top, half;

size_t stack_default_size(void)
{
	pthread_attr_t attributes;
	size_t size = 0;

	if (!pthread_attr_init(&attributes)) {
		pthread_attr_getstacksize(&attributes, &size);
		pthread_attr_destroy(&attributes);
	}
	return size;
}

void stack_note_top(size_t size)
{
	top = (uintptr_t)__builtin_frame_address(0);
	half = size / 2;
}

static void learn_own_stack(void)
{
	pthread_attr_t attributes;
	size_t size;
	void *bottom;

	if (pthread_getattr_np(pthread_self(), &attributes))
		return;
	pthread_attr_getstack(&attributes, &bottom, &size);
	pthread_attr_destroy(&attributes);
	top = (uintptr_t)bottom + size;
	half = size / 2;
}

bool stack_is_half_free(const void *base)
{
	const uintptr_t here = (uintptr_t)__builtin_frame_address(0), shallow = 8192;

	if (!top && (uintptr_t)base + shallow - here < 2 * shallow)
		return true;
	if (!top)
		learn_own_stack();
	return top - here < half;
}

/* ---- What another thread is doing ---- */

int32_t thread_proc_id(void)
{
	char text[16];

	read_start_of("/proc/thread-self/stat", text, sizeof(text));
	/* The shortage of descriptors may pass, and the two differ only across PID namespaces. */
	return text[0] ? (int32_t)strtol(text, NULL, 10) : thread_id_of(thread_clock());
}

/* "ID (NAME) STATE ...", where the name has up to 15 bytes of any kind. */
bool thread_is_asleep(int32_t proc_id)
{
	char path[48], text[48];
	const char *name_end;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", proc_id);
	read_start_of(path, text, sizeof(text));
	name_end = strrchr(text, ')');
	return name_end && name_end[1] && (name_end[2] == 'S' || name_end[2] == 'D');
}

void thread_set_name(const char *prefix, const char *suffix)
{
	char name[32];

	snprintf(name, sizeof(name), "%.*s-%s", 14 - (int)strlen(suffix), prefix, suffix);
	prctl(PR_SET_NAME, name);
}

/* ---- The creator's attributes ---- */

#define WEIGHT_OF_NICE_ZERO 20

/* On a worker: the signal mask for a child that it forks. NULL leaves the mask alone. */
static THREAD_LOCAL const sigset_t *child_mask;

/* The control registers. Not by fegetenv(), for which every static link would need libm. */
static uint64_t read_float_mode(void)
{
	uint64_t mode = 0;

#if defined(__x86_64__)
	uint16_t x87;

	__asm__ volatile("fnstcw %0" : "=m"(x87));
	mode = (uint64_t)x87 << 32 | __builtin_ia32_stmxcsr();
#elif defined(__aarch64__)
	__asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
	return mode;
}

static void write_float_mode(uint64_t mode)
{
#if defined(__x86_64__)
	uint16_t x87 = (uint16_t)(mode >> 32);

	/* An exception that the starter left pending would trap once it was unmasked. */
	__asm__ volatile("fnclex; fldcw %0" : : "m"(x87));
	__builtin_ia32_ldmxcsr((uint32_t)mode);
#elif defined(__aarch64__)
	__asm__ volatile("msr fpcr, %0" : : "r"(mode));
#endif
	(void)mode;
}

/* By syscall(): glibc's pthread_getschedparam() can be stale, and musl lacks the sched_ calls. */
static struct scheduling read_scheduling(void)
{
	struct sched_param param = { .sched_priority = -1 };

	syscall(SYS_sched_getparam, 0, &param);
	return (struct scheduling){ .policy = (int)syscall(SYS_sched_getscheduler, 0),
				    .priority = param.sched_priority,
				    .weight = (int)syscall(SYS_getpriority, PRIO_PROCESS, 0) };
}

/* A thread with SCHED_RESET_ON_FORK has asked that no new thread get its privileges. */
static struct scheduling inheritable(struct scheduling own)
{
	if (own.policy < 0 || !(own.policy & SCHED_RESET_ON_FORK))
		return own;
	own.policy &= ~SCHED_RESET_ON_FORK;
	if (own.policy != SCHED_OTHER && own.policy != SCHED_BATCH && own.policy != SCHED_IDLE)
		return (struct scheduling){ SCHED_OTHER, 0, WEIGHT_OF_NICE_ZERO };
	if (own.weight > WEIGHT_OF_NICE_ZERO)
		own.weight = WEIGHT_OF_NICE_ZERO;
	return own;
}

/* A profiler's signal that a busy worker blocks is charged to some other thread. */
static void block_all_but_profiling(sigset_t *blocked)
{
	const sigset_t own = *blocked;

	thread_fill_asynchronous(blocked);
	if (!sigismember(&own, SIGPROF))
		sigdelset(blocked, SIGPROF);
	if (!sigismember(&own, SIGVTALRM))
		sigdelset(blocked, SIGVTALRM);
}

void thread_attrs_capture(struct thread_attrs *attrs, bool keep_sigmask)
{
	attrs->is_pinned = cpus_is_pinned("", cpus_read_affinity(&attrs->affinity));
	attrs->keeps_sigmask = keep_sigmask;
	attrs->float_mode = read_float_mode();
	attrs->scheduling = inheritable(read_scheduling());
	pthread_sigmask(SIG_BLOCK, NULL, &attrs->blocked);
	attrs->blocked_in_children = child_mask ? *child_mask : attrs->blocked;
	if (!keep_sigmask)
		block_all_but_profiling(&attrs->blocked);
}

/*
 * Not left to the new thread, which a pinned and busy starter could keep from running at all. A
 * mask that was asked for outlives a change of cpuset. So for a creator that was not pinned it asks
 * for every CPU, which the kernel narrows to whatever the cpuset is at the time.
 */
void thread_attrs_give(const struct thread_attrs *attrs, pthread_t thread)
{
	struct affinity mask;

	cpus_read_affinity(&mask);
	if (memcmp(&mask, &attrs->affinity, sizeof(mask)) == 0)
		return;
	memset(&mask, 0xff, sizeof(mask));
	pthread_setaffinity_np(thread, sizeof(mask),
			       attrs->is_pinned ? attrs->affinity.sets : mask.sets);
}

/* Policy and nice value are set apart, as the kernel may allow one and refuse the other. */
void thread_attrs_adopt(const struct thread_attrs *attrs)
{
	const struct scheduling inherited = read_scheduling(), wanted = attrs->scheduling;

	if (wanted.policy >= 0 &&
	    (wanted.policy != inherited.policy || wanted.priority != inherited.priority))
		pthread_setschedparam(pthread_self(), wanted.policy,
				      &(struct sched_param){ .sched_priority = wanted.priority });
	if (wanted.weight > 0 && wanted.weight != inherited.weight)
		setpriority(PRIO_PROCESS, 0, WEIGHT_OF_NICE_ZERO - wanted.weight);
	write_float_mode(attrs->float_mode);
	pthread_sigmask(SIG_SETMASK, &attrs->blocked, NULL);
	child_mask = attrs->keeps_sigmask ? NULL : &attrs->blocked_in_children;
}

/* ---- fork() ---- */

unsigned int fork_depth;

static void in_child(void)
{
	fork_depth++;
	if (child_mask)
		pthread_sigmask(SIG_SETMASK, child_mask, NULL);
	child_mask = NULL;
}

/* Threads that race here may each install the handler, which does no harm. */
int fork_watch(void)
{
	static _Atomic bool is_installed; /* [any] */
	int err = atomic_load(&is_installed) ? 0 : pthread_atfork(NULL, NULL, in_child);

	if (!err)
		atomic_store(&is_installed, true);
	return -err;
}

/*
 * Adding up the thread-local data takes the loader's lock, which a forked child may find held. And
 * a child must know that it is one even if its parent had no pool: see slots/index.c.
 */
__attribute__((constructor)) static void at_load(void)
{
	tls_size();
	fork_watch();
}
