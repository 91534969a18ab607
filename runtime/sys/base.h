/* SPDX-License-Identifier: MIT */
/*
 * What every layer uses.
 *
 * Shared fields are tagged with who may touch them. [fixed]: set before the object is shared.
 * [any]: any thread. Other tags are explained where they are used.
 *
 * An atomic operation that names no order is sequentially consistent, and needs to be: it is half
 * of a "write, then read the other side's word" handshake, whose other half a comment names.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE __attribute__((noinline))

/* Reached in one instruction. Such variables must stay small, or dlopen() finds no room. */
#ifdef __GLIBC__
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL _Thread_local /* musl keeps no such room, and would refuse to dlopen() us */
#endif

/* Two lines, because processors fetch them in pairs. */
#define CACHE_LINE 128

/* ---- Bits ---- */

#define BIT(n) (UINT64_C(1) << (n))

static inline unsigned int lowest_bit(uint64_t bits)
{
	return (unsigned int)__builtin_ctzll(bits);
}

static inline unsigned int highest_bit(uint64_t bits)
{
	return 63 - (unsigned int)__builtin_clzll(bits);
}

/* Every bit of the result depends on every bit of @x. */
static inline uint64_t scramble(uint64_t x)
{
	for (int round = 0; round < 3; round++)
		x = (x ^ x >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	return x ^ x >> 32;
}

/* ---- Atomics ---- */

__extension__ typedef unsigned __int128 word_pair;

/* A 16-byte compare-and-swap, and a full barrier. gcc sends C11's to libatomic, which may lock. */
static inline bool pair_cas(word_pair *pair, word_pair from, word_pair to)
{
	return __sync_bool_compare_and_swap(pair, from, to);
}

/* Adds to a count that has one writer at a time, without a locked instruction. */
static inline void count_alone(_Atomic uint64_t *count, uint64_t amount)
{
	atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount,
			      memory_order_release);
}

/* Lowers @word to @value, unless it is that low already. Returns whether it changed it. */
static inline bool lower_to(_Atomic int64_t *word, int64_t value)
{
	int64_t seen = atomic_load(word);

	while (value < seen)
		if (atomic_compare_exchange_weak(word, &seen, value))
			return true;
	return false;
}

static inline void raise_to(_Atomic uint64_t *word, uint64_t value)
{
	uint64_t seen = atomic_load(word);

	while (value > seen && !atomic_compare_exchange_weak(word, &seen, value))
		;
}

/* Sets the lowest clear bit and returns its number, or -1. */
static inline int bitmap_take_lowest(_Atomic uint64_t *words, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		uint64_t seen = atomic_load(&words[i]);

		while (~seen)
			if (atomic_compare_exchange_weak(&words[i], &seen, seen | (seen + 1)))
				return (int)(i * 64 + lowest_bit(~seen));
	}
	return -1;
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb");
#endif
}

/* ---- Assertions, stalls and probes ---- */

/* Checked only with -Dassertions=true, which the tests set. */
#ifdef CHIME_ASSERTIONS
#define ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define ASSERT(condition) ((void)sizeof(condition))
#endif

/* Marks a window between two steps of a protocol. The torture program stalls in them at random. */
#ifdef CHIME_CHAOS
void chime_chaos(void);
#define racy_point() chime_chaos()
#else
#define racy_point() ((void)0)
#endif

/* USDT probes: one no-op instruction each, until a tracer attaches. */
#ifdef CHIME_USDT
#include <sys/sdt.h>
#define PROBE1(name, a) DTRACE_PROBE1(chime, name, a)
#define PROBE2(name, a, b) DTRACE_PROBE2(chime, name, a, b)
#define PROBE3(name, a, b, c) DTRACE_PROBE3(chime, name, a, b, c)
#define PROBE4(name, a, b, c, d) DTRACE_PROBE4(chime, name, a, b, c, d)
#else
#define PROBE1(name, a) ((void)(a))
#define PROBE2(name, a, b) ((void)(a), (void)(b))
#define PROBE3(name, a, b, c) ((void)(a), (void)(b), (void)(c))
#define PROBE4(name, a, b, c, d) ((void)(a), (void)(b), (void)(c), (void)(d))
#endif
