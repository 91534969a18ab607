/* SPDX-License-Identifier: MIT */
/*
 * A scene is a few tasks that depend on each other, and that wait without limit, so whatever the
 * pool misses is a hang. Every call must succeed. These are what the rounds of scenes share.
 */
#ifndef SCENE_H
#define SCENE_H

#include "torture.h"

#define MAX_THREADS 3

#define SCHEDULE(...) schedule((struct chime_task){ __VA_ARGS__ })
#define OPEN_GROUP(...) open_group((struct chime_group){ __VA_ARGS__ })

/* Returns what is left. */
static inline int count_down(atomic_int *count)
{
	return atomic_fetch_sub_explicit(count, 1, memory_order_relaxed) - 1;
}

/* One or two workers; a pool that replaces its blocked ones; or up to three event loops. */
void scene_pick_config(struct chime_config *config);
void scene_pick_growing(struct chime_config *config);
bool pool_grows(void);

/* Plays @scene on @threads threads at once, while an onlooker looks inside and resizes. */
void scene_play(const char *stage, void (*scene)(void), int threads);

/* Likewise in one task, whose waits must then see to whatever no other thread is free for. */
void scene_play_in_task(const char *stage, void (*scene)(void));

/* Destroys the pool, and returns how many tasks the round made. */
int64_t scene_end_round(void);

chime_id try_schedule(struct chime_task task); /* this one may be refused */
chime_id schedule(struct chime_task task);
chime_id open_group(struct chime_group group);
int await_and_release(chime_id id, int *result);
void close_and_await(chime_id group);

/*
 * These fit .run, or chime_on_stop(). A word is an atomic_int, and the wait for it is outside
 * chime.
 */
int do_nothing(void *unused);
int await_word(void *word);
void set_word(void *word);

#endif
