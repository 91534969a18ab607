/* SPDX-License-Identifier: MIT */
/*
 * The linker's --wrap sends the runtime's requests here, where they may fail, and where what they
 * hand out is noted until it comes back.
 */
#include "faults.h"

#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

/* Declares both names, with the type of the function itself. */
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name

/* ---- The heap ------------------------------------------------------------ */

static _Atomic(void *) blocks[256]; /* [any] those in use, and nulls */

static bool swap_block(void *from, void *to)
{
	for (int i = 0; i < COUNT_OF(blocks); i++) {
		void *expected = from;

		if (atomic_compare_exchange_strong(&blocks[i], &expected, to))
			return true;
	}
	return false;
}

static void *noted(void *block)
{
	ASSERT_EQ(swap_block(NULL, block), true);
	return block;
}

WRAPPED(malloc);
void *__wrap_malloc(size_t size)
{
	return must_fail("malloc", ENOMEM) ? NULL : noted(__real_malloc(size));
}

WRAPPED(calloc);
void *__wrap_calloc(size_t count, size_t size)
{
	return must_fail("calloc", ENOMEM) ? NULL : noted(__real_calloc(count, size));
}

WRAPPED(aligned_alloc);
void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
	return must_fail("aligned_alloc", ENOMEM) ? NULL
						  : noted(__real_aligned_alloc(alignment, size));
}

/* A block may also be one that the C library made, for getline(). */
WRAPPED(free);
void __wrap_free(void *block)
{
	swap_block(block, NULL);
	__real_free(block);
}

/* ---- Mappings ------------------------------------------------------------ */

static _Atomic int64_t mapped; /* [any] bytes */

WRAPPED(mmap64);
void *__wrap_mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
	if (must_fail("mmap", ENOMEM))
		return MAP_FAILED;
	mapped += (int64_t)size;
	return __real_mmap64(address, size, protection, flags, fd, offset);
}

WRAPPED(munmap);
int __wrap_munmap(void *address, size_t size)
{
	mapped -= (int64_t)size;
	return __real_munmap(address, size);
}

/* As with strict overcommit, where making a mapping writable is what takes the memory. */
WRAPPED(mprotect);
int __wrap_mprotect(void *address, size_t size, int protection)
{
	return must_fail("mprotect", ENOMEM) ? -1 : __real_mprotect(address, size, protection);
}

/* As after mlockall(), when pages that were given back keep their contents. */
WRAPPED(madvise);
int __wrap_madvise(void *address, size_t size, int advice)
{
	return must_fail("madvise", EINVAL) ? -1 : __real_madvise(address, size, advice);
}

/* ---- Threads ------------------------------------------------------------- */

static atomic_int unjoined; /* [any] */

WRAPPED(pthread_create);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
			  void *(*body)(void *), void *arg)
{
	if (must_fail("pthread_create", EAGAIN))
		return EAGAIN;
	unjoined++;
	return __real_pthread_create(thread, attributes, body, arg);
}

WRAPPED(pthread_join);
int __wrap_pthread_join(pthread_t thread, void **result)
{
	unjoined--;
	return __real_pthread_join(thread, result);
}

WRAPPED(pthread_attr_init);
int __wrap_pthread_attr_init(pthread_attr_t *attributes)
{
	return must_fail("pthread_attr_init", ENOMEM) ? ENOMEM
						      : __real_pthread_attr_init(attributes);
}

WRAPPED(pthread_key_create);
int __wrap_pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
{
	return must_fail("pthread_key_create", EAGAIN) ? EAGAIN
						       : __real_pthread_key_create(key, destructor);
}

WRAPPED(pthread_setspecific);
int __wrap_pthread_setspecific(pthread_key_t key, const void *value)
{
	return must_fail("pthread_setspecific", ENOMEM) ? ENOMEM
							: __real_pthread_setspecific(key, value);
}

WRAPPED(pthread_atfork);
int __wrap_pthread_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
	return must_fail("pthread_atfork", ENOMEM)
		       ? ENOMEM
		       : __real_pthread_atfork(before, in_parent, in_child);
}

/* ---- Descriptors and rings, which the injector counts in /proc ----------- */

WRAPPED(fopen64);
FILE *__wrap_fopen64(const char *path, const char *mode)
{
	return must_fail("fopen", EMFILE) ? NULL : __real_fopen64(path, mode);
}

WRAPPED(eventfd);
int __wrap_eventfd(unsigned int count, int flags)
{
	return must_fail("eventfd", EMFILE) ? -1 : __real_eventfd(count, flags);
}

WRAPPED(timerfd_create);
int __wrap_timerfd_create(clockid_t clock, int flags)
{
	return must_fail("timerfd_create", EMFILE) ? -1 : __real_timerfd_create(clock, flags);
}

WRAPPED(epoll_create1);
int __wrap_epoll_create1(int flags)
{
	return must_fail("epoll_create1", EMFILE) ? -1 : __real_epoll_create1(flags);
}

WRAPPED(epoll_ctl);
int __wrap_epoll_ctl(int epoll, int operation, int fd, struct epoll_event *event)
{
	return must_fail("epoll_ctl", ENOMEM) ? -1 : __real_epoll_ctl(epoll, operation, fd, event);
}

WRAPPED(io_uring_queue_init);
int __wrap_io_uring_queue_init(unsigned int entries, struct io_uring *ring, unsigned int flags)
{
	return must_fail("io_uring_queue_init", ENOMEM)
		       ? -ENOMEM
		       : __real_io_uring_queue_init(entries, ring, flags);
}

WRAPPED(io_uring_register_ring_fd);
int __wrap_io_uring_register_ring_fd(struct io_uring *ring)
{
	return must_fail("io_uring_register_ring_fd", ENOMEM)
		       ? -ENOMEM
		       : __real_io_uring_register_ring_fd(ring);
}

void start_accounts(void)
{
	mapped = 0;
}

void assert_all_is_returned(void)
{
	for (int i = 0; i < COUNT_OF(blocks); i++)
		ASSERT_EQ((uintptr_t)blocks[i], 0);
	ASSERT_EQ(mapped, 0);
	ASSERT_EQ(unjoined, 0);
}
