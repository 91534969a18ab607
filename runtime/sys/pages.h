/* SPDX-License-Identifier: MIT */
/* Memory straight from the kernel: zeroed, and costing nothing until it is touched. */
#pragma once

#include "sys/base.h"

/* A multiple of every page size in use. */
#define PAGES_UNIT ((size_t)64 << 10)

/* Both return NULL on failure. For the second, @size is a power of two and also the alignment. */
void *pages_map(size_t size);
void *pages_map_aligned(size_t size);

void pages_unmap(void *start, size_t size);

/* Only saves page faults, and not before Linux 5.14. */
void pages_populate(void *start, size_t size);

/* Gives the memory back but keeps it mapped. Locked memory stays, before Linux 5.18. */
bool pages_release(void *start, size_t size);
