/* SPDX-License-Identifier: MIT */
#include "scene.h"

#define RECENT_IDS 8
#define MAX_LOOKS 40

static atomic_int task_count;		    /* [any] */
static _Atomic chime_id recent[RECENT_IDS]; /* [any] for the onlooker */
static atomic_bool is_over;		    /* [main] writes */

/* ---- The pool ------------------------------------------------------------ */

static void decorate(void *context, chime_id id, struct chime_task *task)
{
	(void)context;
	(void)id;
	(void)task;
	if (one_in(4))
		dawdle();
}

static void pick_the_rest(struct chime_config *config)
{
	config->context = &this_round;
	config->decorate = one_in(4) ? decorate : NULL;
	config->queue_capacity = one_in(4) ? MAX_JOBS : 0;
	config->keep_alive = one_in(4) ? 1 + below(CHIME_MS) : 0;
	config->flags |= one_in(4) ? CHIME_CORE_TIMEOUT : 0;
	config->shards = (uint32_t)below(3);
	inside_pick(config);
}

void scene_pick_growing(struct chime_config *config)
{
	if (one_in(2)) {
		config->flags = CHIME_GROW_ON_BLOCK;
		config->core_workers = one_in(4) ? CHIME_ZERO : 1 + (int32_t)below(3);
	}
	pick_the_rest(config);
}

void scene_pick_config(struct chime_config *config)
{
	if (one_in(3)) {
		scene_pick_growing(config);
		return;
	}
	config->max_workers = one_in(3) ? CHIME_ZERO : 1 + (int32_t)below(2);
	config->core_workers = one_in(4) ? CHIME_ZERO : config->max_workers;
	pick_the_rest(config);
	runners_pick(config);
}

bool pool_grows(void)
{
	return !this_round.config.max_workers;
}

int64_t scene_end_round(void)
{
	watchdog_enter("the pool is destroyed after its scenes");
	poke(this_round.shut, true);
	if (runners_count())
		check(chime_shutdown_now(this_round.pool, NULL, NULL) >= 0, NULL);
	runners_join();
	check_equal(chime_destroy(this_round.pool), 0, NULL);
	this_round.pool = NULL;
	return atomic_exchange_explicit(&task_count, 0, memory_order_relaxed);
}

/* ---- Playing ------------------------------------------------------------- */

static void resize(void)
{
	int max = pool_grows() ? 200 + (int)below(50) : 1 + (int)below(3);

	check_equal(chime_resize(this_round.pool, (int)below(pool_grows() ? 4 : max + 1), max), 0,
		    NULL);
}

/* It stops after a while, as its calls could make up for a lost wake-up. */
static void *look_on(void *unused)
{
	for (int64_t left = below(MAX_LOOKS); left > 0 && !peek(is_over); left--) {
		nap(below(one_in(8) ? 2 * CHIME_MS : 100 * CHIME_US));
		if (this_round.resizes && has_workers() && one_in(3))
			resize();
		else
			inside_look(peek(PICK(recent)));
	}
	return unused;
}

static void *play(void *scene)
{
	(*(void (**)(void))scene)();
	return NULL;
}

void scene_play(const char *stage, void (*scene)(void), int threads)
{
	pthread_t players[MAX_THREADS + 1];
	bool has_onlooker = one_in(2);

	watchdog_enter(stage);
	poke(is_over, false);
	for (int i = 0; i < threads + has_onlooker; i++)
		players[i] = spawn(i < threads ? play : look_on, &scene);
	for (int i = 0; i < threads + has_onlooker; i++) {
		poke(is_over, i == threads);
		join(players[i]);
	}
}

static void (*scene_for_task)(void); /* [main] writes before it is played */

static int play_here(void *unused)
{
	(void)unused;
	scene_for_task();
	return 0;
}

/* A timer, as that is never dropped for a full queue. */
static void play_in_task(void)
{
	chime_id id = SCHEDULE(play_here, .delay = 1, .flags = CHIME_KEEP);

	check_equal(await_and_release(id, NULL), CHIME_COMPLETED, NULL);
}

void scene_play_in_task(const char *stage, void (*scene)(void))
{
	scene_for_task = scene;
	scene_play(stage, play_in_task, 1);
}

/* ---- Calls --------------------------------------------------------------- */

static chime_id note(chime_id id)
{
	if (id <= 0)
		fail(NULL, "a task or a group was refused with %" PRId64, id);
	poke(PICK(recent), id);
	return id;
}

chime_id try_schedule(struct chime_task task)
{
	chime_id id;

	task.name = one_in(2) ? "task" : NULL;
	id = chime_schedule(this_round.pool, &task);
	if (id > 0)
		bump(task_count);
	poke(PICK(recent), id);
	return id;
}

chime_id schedule(struct chime_task task)
{
	return note(try_schedule(task));
}

chime_id open_group(struct chime_group group)
{
	group.name = one_in(2) ? "group" : NULL;
	return note(chime_group_open(this_round.pool, &group));
}

int await_and_release(chime_id id, int *result)
{
	int end = chime_wait(this_round.pool, id, CHIME_FOREVER, result);

	check_equal(chime_release(this_round.pool, id), 0, NULL);
	return end;
}

void close_and_await(chime_id group)
{
	check_equal(chime_group_close(this_round.pool, group), 0, NULL);
	check_equal(await_and_release(group, NULL), CHIME_COMPLETED, NULL);
}

int do_nothing(void *unused)
{
	(void)unused;
	return 0;
}

void set_word(void *word)
{
	word_set(word, true);
}

int await_word(void *word)
{
	while (!peek(*(atomic_int *)word))
		word_wait(word, false, CHIME_FOREVER);
	return 0;
}
