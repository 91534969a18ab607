/* SPDX-License-Identifier: MIT */
#include "sys/pages.h"

#include <sys/mman.h>

void *pages_map(size_t size)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (start == MAP_FAILED)
		return NULL;
	/* A huge page would bring in the parts that are meant to stay untouched. */
	madvise(start, size, MADV_NOHUGEPAGE);
	return start;
}

void *pages_map_aligned(size_t size)
{
	char *start = pages_map(2 * size);
	size_t before;

	if (!start)
		return NULL;
	/* The upper candidate, which adjoins the previous mapping: the kernel merges the two. */
	before = size - (uintptr_t)start % size;
	pages_unmap(start, before);
	if (before < size)
		pages_unmap(start + before + size, size - before);
	return start + before;
}

void pages_unmap(void *start, size_t size)
{
	munmap(start, size);
}

void pages_populate(void *start, size_t size)
{
	madvise(start, size, MADV_POPULATE_WRITE);
}

void pages_release(void *start, size_t size)
{
	madvise(start, size, MADV_DONTNEED);
}
