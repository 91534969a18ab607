/* SPDX-License-Identifier: MIT */
#ifndef TALLY_H
#define TALLY_H

#include "faults.h"

#define TASKS_MAX 36000

struct tally {
	chime_id id;	       /* [test] or the error that refused it */
	atomic_int runs, ends; /* [any] */
};

extern struct tally tallies[TASKS_MAX];
extern atomic_int offered;

/* These return NULL if they were refused. */
struct tally *offer(struct chime_pool *pool, struct chime_task task);
struct chime_pool *try_pool(struct chime_config config);

#define OFFER(pool, ...) offer(pool, (struct chime_task){ __VA_ARGS__ })
#define TRY_POOL(...) try_pool((struct chime_config){ __VA_ARGS__ })

void assert_excused(int64_t error, int or_else);
void await_one_run(const struct tally *task);
struct tally *recover(struct chime_pool *pool);
void settle(struct chime_pool *pool);

#endif
