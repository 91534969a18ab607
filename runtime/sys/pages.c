/* SPDX-License-Identifier: MIT */
/* See pages.h. */
#include "sys/pages.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's values, which musl's headers and those of older glibcs lack. */
#define PAGES_POPULATE_WRITE 23
#define PAGES_DONTNEED_LOCKED 24
#define PAGES_LOCK_ON_FAULT 1

/* With no access yet, since under mlockall(MCL_FUTURE) the kernel would fill all of it. */
static char *reserve(size_t size)
{
	void *start =
		mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return start == MAP_FAILED ? NULL : start;
}

static void *open_up(char *start, size_t size)
{
	/* Only a locked mapping gives this error. Its pages are then locked as they are touched. */
	if (madvise(start, size, MADV_DONTNEED) && errno == EINVAL)
		syscall(SYS_mlock2, start, size, PAGES_LOCK_ON_FAULT);
	/* A huge page would bring in the parts that are meant to stay untouched. */
	madvise(start, size, MADV_NOHUGEPAGE);
	if (!mprotect(start, size, PROT_READ | PROT_WRITE))
		return start;
	pages_unmap(start, size);
	return NULL;
}

void *pages_map(size_t size)
{
	char *start = reserve(size);

	return start ? open_up(start, size) : NULL;
}

void *pages_map_aligned(size_t size)
{
	char *start = reserve(2 * size);
	size_t before;

	if (!start)
		return NULL;
	/* Keep the upper part: it adjoins the previous mapping, so the kernel merges the two. */
	before = size - (uintptr_t)start % size;
	pages_unmap(start, before);
	if (before < size)
		pages_unmap(start + before + size, size - before);
	return open_up(start + before, size);
}

void pages_unmap(void *start, size_t size)
{
	munmap(start, size);
}

void pages_populate(void *start, size_t size)
{
	madvise(start, size, PAGES_POPULATE_WRITE);
}

bool pages_release(void *start, size_t size)
{
	return !madvise(start, size, MADV_DONTNEED) || !madvise(start, size, PAGES_DONTNEED_LOCKED);
}
