/* SPDX-License-Identifier: MIT */
#include "sys/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "sys/thread.h"

/* The kernel's values, which liburing 2.3 and Debian 12's headers lack. */
#define RING_OP_FUTEX_WAIT 51
#define RING_FUTEX_PRIVATE_U32 130
#define RING_FUTEX_ANY_BIT 0xffffffffU
#define RING_FEAT_NO_IOWAIT (1U << 17)
#define RING_ENTER_NO_IOWAIT (1U << 7)

enum {
	IS_WAIT = 1,
	IS_TIMEOUT
};

static bool clocks_are_offset(void)
{
	char text[128];
	int fd = open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
	ssize_t length;

	if (fd < 0)
		return errno != ENOENT;
	length = read(fd, text, sizeof(text) - 1);
	close(fd);
	if (length < 0)
		return true;
	text[length] = '\0';
	return strpbrk(text, "123456789");
}

int ring_open(struct ring *ring)
{
	/* As small as can be: some kernels count a ring against RLIMIT_MEMLOCK. */
	int err = io_uring_queue_init(2, &ring->uring,
				      IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);

	if (err)
		return err;
	io_uring_ring_dontfork(&ring->uring);
	ring->enter_flags = IORING_ENTER_GETEVENTS;
	if (ring->uring.features & RING_FEAT_NO_IOWAIT)
		ring->enter_flags |= RING_ENTER_NO_IOWAIT;
	ring->relative = clocks_are_offset();
	ring->broken = false;
	return 0;
}

void ring_close(struct ring *ring)
{
	io_uring_queue_exit(&ring->uring);
}

static struct io_uring_sqe *prepare_wait(struct ring *ring, _Atomic uint32_t *word, uint32_t seen)
{
	struct io_uring_sqe *wait = io_uring_get_sqe(&ring->uring);

	*wait = (struct io_uring_sqe){
		.opcode = RING_OP_FUTEX_WAIT,
		.fd = RING_FUTEX_PRIVATE_U32,
		.addr = (uintptr_t)word,
		.off = seen,
		.addr3 = RING_FUTEX_ANY_BIT,
		.user_data = IS_WAIT,
	};
	return wait;
}

/* The kernel reads @time at submission, so it must last until then. */
static void prepare_timeout(struct ring *ring, struct __kernel_timespec *time, clockid_t clock,
			    int64_t deadline)
{
	unsigned int flags = clock == CLOCK_BOOTTIME   ? IORING_TIMEOUT_BOOTTIME
			     : clock == CLOCK_REALTIME ? IORING_TIMEOUT_REALTIME
						       : 0;

	if (ring->relative && clock != CLOCK_REALTIME)
		deadline = time_max(deadline - clock_read(clock), 0);
	else
		flags |= IORING_TIMEOUT_ABS;
	time->tv_sec = deadline / CHIME_SEC;
	time->tv_nsec = deadline % CHIME_SEC;
	*io_uring_get_sqe(&ring->uring) = (struct io_uring_sqe){
		.opcode = IORING_OP_LINK_TIMEOUT,
		.fd = -1,
		.addr = (uintptr_t)time,
		.len = 1,
		.timeout_flags = flags,
		.user_data = IS_TIMEOUT,
	};
}

/* By hand, as liburing 2.3's submit calls cannot pass RING_ENTER_NO_IOWAIT. */
static bool submit_and_wait(struct ring *ring, unsigned int count)
{
	struct io_uring *uring = &ring->uring;

	uring->sq.sqe_head = uring->sq.sqe_tail;
	/* Pairs with the kernel's read of the tail. */
	atomic_store_explicit((_Atomic unsigned int *)uring->sq.ktail, uring->sq.sqe_tail,
			      memory_order_release);
	while (io_uring_cq_ready(uring) < count) {
		int result = io_uring_enter((unsigned int)uring->ring_fd, io_uring_sq_ready(uring),
					    count, ring->enter_flags, NULL);

		if (result < 0 && result != -EINTR)
			return false;
	}
	return true;
}

/* The wait was woken, found the word changed, or was cancelled by its timeout. */
static bool reap(struct ring *ring, unsigned int count)
{
	struct io_uring_cqe *done[2];
	bool sound = true;

	count = io_uring_peek_batch_cqe(&ring->uring, done, count);
	for (unsigned int i = 0; i < count; i++) {
		int result = done[i]->res;

		if (done[i]->user_data == IS_WAIT)
			sound = result == 0 || result == -EAGAIN || result == -ECANCELED;
	}
	io_uring_cq_advance(&ring->uring, count);
	return sound;
}

/* The two are linked, so that no wait outlives the sleep and swallows a later wake. */
bool ring_wait(struct ring *ring, _Atomic uint32_t *word, uint32_t seen, clockid_t clock,
	       int64_t deadline)
{
	struct __kernel_timespec time;
	struct io_uring_sqe *wait;
	unsigned int count = 1;

	if (ring->broken)
		return false;
	wait = prepare_wait(ring, word, seen);
	if (deadline != CHIME_FOREVER) {
		wait->flags = IOSQE_IO_LINK;
		prepare_timeout(ring, &time, clock, deadline);
		count++;
	}
	ring->broken = !submit_and_wait(ring, count) || !reap(ring, count);
	return !ring->broken;
}

/* A real wait, for a value that the word does not have, tests the opcode and any seccomp filter. */
static void *try_a_wait(void *works)
{
	_Atomic uint32_t word = 0;
	struct ring ring;

	if (!ring_open(&ring)) {
		*(bool *)works = ring_wait(&ring, &word, 1, CLOCK_MONOTONIC, CHIME_FOREVER);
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
	pthread_join(thread, NULL);
	return works ? 0 : -EOPNOTSUPP;
}
