/* SPDX-License-Identifier: MIT */
/* A ring keeps its wait and its timeout between sleeps, and may be refused in any part. */
#include "host/host.h"
#include "sys/futex.h"
#include "sys/ring.h"

#include <sys/syscall.h>
#include <unistd.h>

/* From <linux/futex.h>, which clashes with a liburing that was built on older kernel headers. */
#ifndef FUTEX_WAKE_PRIVATE
#define FUTEX_WAKE_PRIVATE 129
#endif

TestSuite(rings, .timeout = TEST_SECONDS, .init = skip_unless_uring);

__typeof__(io_uring_enter) __real_io_uring_enter, __wrap_io_uring_enter;

/* Belong to the test's thread. */
static struct ring ring;
static int refused_opcode = -1;

static _Atomic uint32_t word;  /* [any] */
static atomic_int enters;      /* [any] */
static atomic_bool interrupts; /* [any] every enter fails with -EINTR */

int __wrap_io_uring_enter(unsigned int fd, unsigned int count, unsigned int wanted,
			  unsigned int flags, sigset_t *mask)
{
	enters++;
	if (interrupts)
		return -EINTR;
	/* The kernel refuses an opcode that it does not know as it does one that is forbidden. */
	for (unsigned int i = 0; refused_opcode >= 0 && i < ring.uring.sq.ring_entries; i++)
		if (ring.uring.sq.sqes[i].opcode == refused_opcode)
			ring.uring.sq.sqes[i].opcode = UINT8_MAX;
	return __real_io_uring_enter(fd, count, wanted, flags, mask);
}

static void *do_no_more(void *arg)
{
	return arg;
}

/* Some kernels lose a wait that was added before the process had a second thread. */
static void open_ring(void)
{
	join_thread(start_thread(do_no_more, NULL));
	ASSERT_EQ(ring_open(&ring), 0);
}

static bool sleep_for(int64_t duration)
{
	return ring_wait(&ring, &word, word, CLOCK_MONOTONIC, until_after(duration));
}

static void assert_sleeps_for(int64_t duration)
{
	const int64_t start = real_now();

	ASSERT_EQ(sleep_for(duration), true);
	ASSERT_THAT(real_now() - start, >=, duration);
}

static int count_woken(void)
{
	return (int)syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void *change_and_wake(void *enters_before)
{
	while (enters == *(int *)enters_before)
		pause_for(100 * CHIME_US);
	word++;
	count_woken();
	return NULL;
}

static void be_woken_before(int64_t deadline)
{
	const uint32_t seen = word;
	int enters_before = enters;
	const pthread_t waker = start_thread(change_and_wake, &enters_before);

	ASSERT_EQ(ring_wait(&ring, &word, seen, CLOCK_MONOTONIC, deadline), true);
	ASSERT_EQ(word, seen + 1);
	join_thread(waker);
}

Test(rings, one_wait_serves_many_sleeps_and_goes_with_the_ring)
{
	open_ring();
	for (int i = 0; i < 5; i++)
		assert_sleeps_for(100 * CHIME_US);
	ASSERT_EQ(count_woken(), 1);
	assert_sleeps_for(100 * CHIME_US);
	ring_close(&ring);
	ASSERT_EQ(count_woken(), 0);
}

Test(rings, a_wait_that_was_left_serves_any_value)
{
	open_ring();
	assert_sleeps_for(100 * CHIME_US);
	word = 1;
	ASSERT_EQ(ring_wait(&ring, &word, 0, CLOCK_MONOTONIC, CHIME_FOREVER), true);
	be_woken_before(CHIME_FOREVER);
	ring_close(&ring);
}

Test(rings, a_late_wake_does_not_cut_the_next_sleep_short)
{
	open_ring();
	for (int i = 0; i < 3; i++) {
		assert_sleeps_for(2 * CHIME_MS);
		count_woken();
		count_woken();
	}
	be_woken_before(CHIME_FOREVER);
	ring_close(&ring);
}

Test(rings, nor_does_a_timeout_that_was_left)
{
	const int64_t far = until_after(HOUR);

	open_ring();
	be_woken_before(far);
	be_woken_before(far);
	assert_sleeps_for(CHIME_MS);
	for (int expired = 0; expired <= 1; expired++) {
		/* Whether the wake or the timeout comes first, the next sleep must be whole. */
		int enters_before = enters;
		const uint32_t seen = word;
		const pthread_t waker = start_thread(change_and_wake, &enters_before);

		ring_wait(&ring, &word, seen, CLOCK_MONOTONIC, until_after(5 * CHIME_MS));
		join_thread(waker);
		pause_for(expired * 10 * CHIME_MS);
		assert_sleeps_for(10 * CHIME_MS);
	}
	ring_close(&ring);
}

Test(rings, one_that_refuses_timeouts_is_given_up)
{
	open_ring();
	refused_opcode = IORING_OP_TIMEOUT;
	ASSERT_EQ(sleep_for(HOUR), false);
	ASSERT_EQ(sleep_for(HOUR), false);
	ASSERT_EQ(enters, 1);
	ring_close(&ring);
	ASSERT_EQ(count_woken(), 0);
}

Test(rings, so_is_one_that_refuses_to_remove_them)
{
	open_ring();
	be_woken_before(until_after(HOUR));
	refused_opcode = IORING_OP_TIMEOUT_REMOVE;
	ASSERT_EQ(sleep_for(2 * HOUR), false);
	ring_close(&ring);
}

static void interrupt_for_ever(void)
{
	struct chime_pool *pool = POOL(.max_workers = 2);

	exercise(pool);
	interrupts = true;
	enters = 0;
	assert_sleeps_soundly(pool);
	ASSERT_THAT(enters, <, 100);
	finish_pool(pool);
}

Test(rings, workers_sleep_though_every_enter_is_interrupted)
{
	in_child(interrupt_for_ever);
}

static void open_without_proc(void)
{
	filter_one_call("openat", SCMP_ACT_ERRNO(ENOENT));
	open_ring();
	ASSERT_EQ(ring.relative, true);
	assert_sleeps_for(CHIME_MS);
	ring_close(&ring);
}

Test(rings, without_proc_a_time_namespace_is_assumed)
{
	in_child(open_without_proc);
}
