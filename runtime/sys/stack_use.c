/* SPDX-License-Identifier: MIT */
#include "sys/stack_use.h"

#include <pthread.h>

static THREAD_LOCAL uintptr_t top, half;

void stack_note_top(size_t size)
{
	pthread_attr_t attributes;

	if (!size && !pthread_attr_init(&attributes)) {
		pthread_attr_getstacksize(&attributes, &size);
		pthread_attr_destroy(&attributes);
	}
	top = (uintptr_t)__builtin_frame_address(0);
	half = size / 2;
}

bool stack_is_half_free(void)
{
	return top - (uintptr_t)__builtin_frame_address(0) < half;
}
