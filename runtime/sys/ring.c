/* SPDX-License-Identifier: MIT */
/* See ring.h. */
#include "sys/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sys/futex.h"
#include "sys/proc_files.h"
#include "sys/thread.h"

/* The kernel's values, which liburing 2.3 and Debian 12's headers lack. */
#define RING_OP_FUTEX_WAIT 51
#define RING_FUTEX_PRIVATE_U32 130
#define RING_FUTEX_ANY_BIT 0xffffffffU
#define RING_FEAT_NO_IOWAIT (1U << 17)
#define RING_ENTER_NO_IOWAIT (1U << 7)

/* A removal, a wait and a timeout. No more: some kernels count a ring against RLIMIT_MEMLOCK. */
#define RING_ENTRIES 3

/* What a completion is for. Timeouts count up from the last. */
enum {
	TAG_WAIT,
	TAG_REMOVAL,
	TAG_TIMEOUT
};

/* ---- Opening and closing ---- */

/* If the file cannot be read, as in a chroot, there may still be a time namespace. */
static bool clocks_may_be_offset(void)
{
	char text[128];

	read_start_of("/proc/self/timens_offsets", text, sizeof(text));
	return !text[0] || strpbrk(text, "123456789");
}

bool ring_is_risky(void)
{
	return _vgnU_freeres || prctl(PR_GET_SECCOMP, 0UL, 0UL, 0UL, 0UL) != 0;
}

/*
 * liburing maps and unmaps by bare system calls, so ThreadSanitizer would take the next ring at an
 * address for the last. @note is its acquire or its release, and null in a program without it.
 */
static void note_mappings(struct io_uring *uring, void (*note)(void *key))
{
	if (note) {
		note(uring->sq.ring_ptr);
		note(uring->sq.sqes);
	}
}

/* Registers the ring with this thread, which then enters it with no descriptor. */
static int give_up_descriptor(struct io_uring *uring)
{
	int result = io_uring_register_ring_fd(uring);

	if (result != 1)
		return result < 0 ? result : -EOPNOTSUPP;
	syscall(SYS_close, uring->ring_fd);
	/* Or io_uring_queue_exit() would close whatever has that number by then. */
	uring->ring_fd = -1;
	return 0;
}

int ring_open(struct ring *ring)
{
	int err;

	*ring = (struct ring){
		.timeout = { .deadline = CHIME_FOREVER, .tag = TAG_TIMEOUT },
		.enter_flags = IORING_ENTER_GETEVENTS | IORING_ENTER_REGISTERED_RING,
	};
	err = io_uring_queue_init(RING_ENTRIES, &ring->uring,
				  IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);
	if (err)
		return err;
	note_mappings(&ring->uring, __tsan_acquire);
	io_uring_ring_dontfork(&ring->uring);
	err = give_up_descriptor(&ring->uring);
	if (err) {
		io_uring_queue_exit(&ring->uring);
		return err;
	}
	if (ring->uring.features & RING_FEAT_NO_IOWAIT)
		ring->enter_flags |= RING_ENTER_NO_IOWAIT;
	ring->relative = clocks_may_be_offset();
	return 0;
}

void ring_close(struct ring *ring)
{
	/*
	 * A wait that outlived its word would swallow a wake for whatever has that address next.
	 * Unlike a cancel, a wake takes it off the futex even if the ring cannot be entered.
	 */
	if (ring->waits_on)
		futex_wake(ring->waits_on, INT_MAX);
	note_mappings(&ring->uring, __tsan_release);
	/*
	 * Have liburing forget that the ring is registered, so that it lasts until the thread
	 * exits. Else its teardown would fail a hook's or destructor's blocking call with EINTR.
	 */
	ring->uring.int_flags = 0;
	io_uring_queue_exit(&ring->uring);
}

/* ---- Sleeping ---- */

static void add_wait(struct ring *ring, _Atomic uint32_t *word, uint32_t seen)
{
	ring->waits_on = word;
	*io_uring_get_sqe(&ring->uring) = (struct io_uring_sqe){
		.opcode = RING_OP_FUTEX_WAIT,
		.fd = RING_FUTEX_PRIVATE_U32,
		.addr = (uintptr_t)word,
		.off = seen,
		.addr3 = RING_FUTEX_ANY_BIT,
		.user_data = TAG_WAIT,
	};
}

static void add_timeout(struct ring *ring, clockid_t clock, int64_t deadline)
{
	struct ring_timeout *timeout = &ring->timeout;
	unsigned int flags = clock == CLOCK_BOOTTIME   ? IORING_TIMEOUT_BOOTTIME
			     : clock == CLOCK_REALTIME ? IORING_TIMEOUT_REALTIME
						       : 0;

	timeout->clock = clock;
	timeout->deadline = deadline;
	if (ring->relative && clock != CLOCK_REALTIME)
		deadline = time_max(deadline - clock_read(clock), 0);
	else
		flags |= IORING_TIMEOUT_ABS;
	timeout->time.tv_sec = deadline / CHIME_SEC;
	timeout->time.tv_nsec = deadline % CHIME_SEC;
	*io_uring_get_sqe(&ring->uring) = (struct io_uring_sqe){
		.opcode = IORING_OP_TIMEOUT,
		.fd = -1,
		.addr = (uintptr_t)&timeout->time,
		.len = 1,
		.timeout_flags = flags,
		.user_data = timeout->tag,
	};
}

/*
 * Removes the timeout, unless it is the one that is wanted. If it returns true, at least one
 * completion will come of that at once: the timeout's, or that of a removal that failed.
 */
static bool remove_other_timeout(struct ring *ring, clockid_t clock, int64_t deadline)
{
	struct ring_timeout *timeout = &ring->timeout;

	if (timeout->deadline == CHIME_FOREVER ||
	    (timeout->deadline == deadline && timeout->clock == clock))
		return false;
	*io_uring_get_sqe(&ring->uring) = (struct io_uring_sqe){
		.opcode = IORING_OP_TIMEOUT_REMOVE,
		.flags = IOSQE_CQE_SKIP_SUCCESS,
		.fd = -1,
		.addr = timeout->tag,
		.user_data = TAG_REMOVAL,
	};
	timeout->tag++;
	timeout->deadline = CHIME_FOREVER;
	return true;
}

/* By hand, as liburing 2.3's submit calls cannot pass RING_ENTER_NO_IOWAIT. */
static void submit_and_wait(struct ring *ring, unsigned int count)
{
	struct io_uring *uring = &ring->uring;
	int result;

	uring->sq.sqe_head = uring->sq.sqe_tail;
	/* Pairs with the kernel's read of the tail. */
	atomic_store_explicit((_Atomic unsigned int *)uring->sq.ktail, uring->sq.sqe_tail,
			      memory_order_release);
	result = io_uring_enter((unsigned int)uring->enter_ring_fd, io_uring_sq_ready(uring), count,
				ring->enter_flags, NULL);
	/* A signal interrupts only the waiting: what was not submitted was refused. */
	ring->broken = (result < 0 && result != -EINTR) || io_uring_sq_ready(uring);
}

/* Returns whether it says that the deadline has come. */
static bool note_completion(struct ring *ring, const struct io_uring_cqe *done)
{
	if (done->user_data == TAG_WAIT) {
		ring->waits_on = NULL;
		ring->broken |= done->res != 0 && done->res != -EAGAIN;
	} else if (done->user_data == TAG_REMOVAL) {
		ring->broken |= done->res != -ENOENT && done->res != -EALREADY;
	} else if (done->user_data == ring->timeout.tag) {
		ring->timeout.deadline = CHIME_FOREVER;
		ring->broken |= done->res != -ETIME;
		return true;
	}
	return false;
}

/* Returns whether the deadline has come. */
static bool reap(struct ring *ring)
{
	struct io_uring_cqe *done;
	unsigned int head, count = 0;
	bool expired = false;

	io_uring_for_each_cqe(&ring->uring, head, done)
	{
		expired |= note_completion(ring, done);
		count++;
	}
	io_uring_cq_advance(&ring->uring, count);
	return expired;
}

/* Queues what the sleep needs and the ring lacks. Returns how many completions to wait for. */
static unsigned int prepare(struct ring *ring, _Atomic uint32_t *word, uint32_t seen,
			    clockid_t clock, int64_t deadline)
{
	bool removes = remove_other_timeout(ring, clock, deadline);

	if (!ring->waits_on)
		add_wait(ring, word, seen);
	if (ring->timeout.deadline != deadline)
		add_timeout(ring, clock, deadline);
	return 1U + removes;
}

/*
 * The kernel compared the word only when the wait was added, so it is compared again here. That
 * pairs with parker_wake(): we see the new word, or the wake comes later and finds the wait. A wake
 * that was meant for an earlier sleep only costs another iteration.
 */
bool ring_wait(struct ring *ring, _Atomic uint32_t *word, uint32_t seen, clockid_t clock,
	       int64_t deadline)
{
	ASSERT(!ring->waits_on || ring->waits_on == word);
	while (!ring->broken && atomic_load(word) == seen) {
		racy_point();
		submit_and_wait(ring, prepare(ring, word, seen, clock, deadline));
		/* Interrupted. To enter again would be to spin, under a filter that gives EINTR. */
		if (!io_uring_cq_ready(&ring->uring))
			return false;
		if (reap(ring))
			break;
	}
	return !ring->broken;
}

/* ---- Probing ---- */

/* A real wait, whose deadline has passed, tests both opcodes and any seccomp filter. */
static void *try_a_wait(void *works)
{
	_Atomic uint32_t word = 0;
	struct ring ring;

	if (!ring_open(&ring)) {
		ring_wait(&ring, &word, 0, CLOCK_MONOTONIC, 0);
		*(bool *)works = !ring.broken;
		ring_close(&ring);
	}
	return NULL;
}

int ring_probe(void)
{
	bool works = false;
	pthread_t thread;

	if (thread_start(&thread, 0, try_a_wait, &works))
		return -EAGAIN;
	thread_join(thread);
	return works ? 0 : -EOPNOTSUPP;
}
