/* SPDX-License-Identifier: MIT */
/*
 * Whoever holds a shard's token owns its heap and its queue, does a bounded amount of work and runs
 * no callback. Others do not wait for it: they leave a mark, and the holder acts for them.
 */
#ifndef CHIME_STORE_TOKEN_H
#define CHIME_STORE_TOKEN_H

#include "sys/clock.h"
#include "sys/futex.h"

#pragma GCC visibility push(hidden)

enum token_bit {
	TOKEN_HELD = 1 << 0,
	TOKEN_BY_RUNNER = 1 << 1, /* to claim a task, rather than to tidy */
	TOKEN_MISSED = 1 << 2,	  /* a runner passed the shard over: offer its work again */
	TOKEN_UNTIDY = 1 << 3,	  /* a producer wanted the inbox drained */
	TOKEN_WAITED = 1 << 4,	  /* a cold path sleeps on the word */
};

struct token {
	_Atomic uint32_t word; /* [any] */
};

static inline uint32_t token_peek(struct token *token)
{
	return atomic_load(&token->word);
}

static inline bool token_try(struct token *token, uint32_t as)
{
	uint32_t free = 0;

	return atomic_compare_exchange_strong(&token->word, &free, TOKEN_HELD | as);
}

/* If this returns false, token_release() is sure to return @mark to the holder. */
static inline bool token_take_or_mark(struct token *token, uint32_t as, uint32_t mark)
{
	uint32_t seen = token_peek(token);

	while (!(seen & mark))
		if (atomic_compare_exchange_weak(&token->word, &seen,
						 seen ? seen | mark : TOKEN_HELD | as))
			return !seen;
	return false;
}

/* Only for the calls that may wait. */
static inline void token_wait(struct token *token)
{
	while (!token_take_or_mark(token, 0, TOKEN_WAITED)) {
		uint32_t seen = token_peek(token);

		if (seen & TOKEN_WAITED)
			futex_wait(&token->word, seen, CHIME_FOREVER);
	}
}

/* Returns the marks. */
static inline uint32_t token_release(struct token *token)
{
	uint32_t marks;

	racy_point();
	marks = atomic_exchange(&token->word, 0);
	if (unlikely(marks & TOKEN_WAITED))
		futex_wake(&token->word, INT_MAX);
	return marks;
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_TOKEN_H */
