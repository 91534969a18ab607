/* SPDX-License-Identifier: MIT */
/*
 * A lock-free stack of slots, in one word: the newest one's number, and above it the length. Pushes
 * may race with each other and with a taker, who only ever takes the whole stack.
 */
#ifndef CHIME_STORE_STACK_H
#define CHIME_STORE_STACK_H

#include "store/state.h"

#pragma GCC visibility push(hidden)

#define STACK_EMPTY ((uint64_t)SLOT_NONE)
#define STACK_LENGTH_SHIFT 32

static inline uint32_t stack_length(uint64_t stack)
{
	return (uint32_t)(stack >> STACK_LENGTH_SHIFT);
}

static inline uint32_t stack_newest(uint64_t stack)
{
	return (uint32_t)stack;
}

/* The caller has linked the slot @number to the newest of *@seen. A failure updates *@seen. */
static inline bool stack_try_push(_Atomic uint64_t *stack, uint64_t *seen, uint32_t number)
{
	uint64_t length = (uint64_t)stack_length(*seen) + 1;

	racy_point();
	return atomic_compare_exchange_weak(stack, seen, length << STACK_LENGTH_SHIFT | number);
}

/* Returns the new length. */
static inline uint32_t stack_push(_Atomic uint64_t *stack, uint32_t number, uint32_t *link)
{
	uint64_t seen = atomic_load_explicit(stack, memory_order_relaxed);

	do
		*link = stack_newest(seen);
	while (!stack_try_push(stack, &seen, number));
	racy_point();
	return stack_length(seen) + 1;
}

/* Returns the newest slot's number, or SLOT_NONE. */
static inline uint32_t stack_take(_Atomic uint64_t *stack)
{
	if (atomic_load(stack) == STACK_EMPTY)
		return SLOT_NONE;
	return stack_newest(atomic_exchange(stack, STACK_EMPTY));
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_STACK_H */
