/* SPDX-License-Identifier: MIT */
/*
 * Seeing inside a pool: .on_stall, chime_dump() and chime_query(), against whatever else goes on.
 */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "torture.h"

#define MAX_STALLS 4096

/* How far chime.h lets .elapsed be out. */
#define ROUGHLY (20 * CHIME_MS)

static _Atomic chime_id stalls[MAX_STALLS]; /* [the monitor] writes */
static atomic_int stall_count;		    /* [the monitor] writes, released; a futex word */

static void dump(struct chime_pool *pool)
{
	int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);

	check_equal(chime_dump(pool, fd), 0, NULL);
	close(fd);
}

static void look_inside(struct chime_pool *pool, chime_id id)
{
	struct chime_status status;
	int err = chime_query(pool, id, &status);

	check(!err || err == -ENOENT, NULL);
	if (!err) {
		check(status.thread >= 0 && !status.thread == !status.elapsed, NULL);
		check(status.state != CHIME_PENDING || !status.thread, NULL);
		check(status.elapsed >= 0 && status.elapsed < FAR_OFF, NULL);
	}
	if (one_in(4))
		dump(pool);
}

void inside_look(chime_id id)
{
	look_inside(this_round.pool, id);
}

static void on_stall(void *context, chime_id id)
{
	struct round *round = context;
	struct chime_pool *pool = atomic_load_explicit(&round->made, memory_order_acquire);
	int count = peek(stall_count);

	if (pool) /* Or else a worker's hook has stalled before chime_create() has returned. */
		look_inside(pool, id);
	poke(stalls[count % MAX_STALLS], id);
	atomic_store_explicit(&stall_count, count + 1, memory_order_release);
	word_set(&stall_count, count + 1);
}

void inside_pick(struct chime_config *config)
{
	poke(stall_count, 0);
	if (!one_in(4))
		return;
	config->on_stall = on_stall;
	config->stall_after = 1 + below(one_in(2) ? CHIME_US : 15 * CHIME_MS);
}

int inside_count_stalls(chime_id id)
{
	int count = 0;

	for (int i = atomic_load_explicit(&stall_count, memory_order_acquire); i--;)
		count += peek(stalls[i % MAX_STALLS]) == id;
	return count;
}

void inside_await_stall(void)
{
	struct chime_status status;

	for (int seen; seen = peek(stall_count), !inside_count_stalls(chime_self());)
		word_wait(&stall_count, seen, CHIME_FOREVER);
	check_equal(chime_query(this_round.pool, chime_self(), &status), 0, NULL);
	check_equal(status.thread, syscall(SYS_gettid), NULL);
	check(status.elapsed + ROUGHLY >= this_round.config.stall_after, NULL);
}
