/* SPDX-License-Identifier: MIT */
/*
 * A group's limits on starting, while members come and go and the limits are changed. The scene
 * ends with no call that could let a forgotten member in, so that is a hang.
 */
#include "scene.h"

#define MAX_ENTRANTS 24
#define MOST_ACTIVE 3

/* [fixed] set before its first member joins   [any] any thread */
struct gate {
	chime_id id;		   /* [fixed] */
	struct chime_group limits; /* [fixed] at first; later ones have no higher .max_active */
	bool changes;		   /* [fixed] */
	int64_t opened_at;	   /* [fixed] */
	atomic_int active, starts; /* [any] */
	atomic_int pauses; /* [any] odd from after a pause, released, until before its end */
};

/* A member of the gate's group: a task, or a group with a task or two. */
struct entrant {
	struct gate *gate;	/* [fixed] */
	int pauses;		/* [fixed] the gate's, before it joined */
	bool may_pass;		/* [fixed] it has CHIME_SUSPENDED, so a stop request lets it in */
	atomic_int suspensions; /* [any] that are left */
	atomic_bool has_started, is_counted; /* [any] */
	int dones;			     /* [its .done] writes; whoever saw it end reads */
};

static void count_start(struct entrant *entrant)
{
	struct gate *gate = entrant->gate;
	const struct chime_group *limits = &gate->limits;
	int64_t paced = bump(gate->starts) + 1 - (limits->burst ? limits->burst : 1);

	poke(entrant->is_counted, true);
	check(bump(gate->active) < limits->max_active || !limits->max_active, NULL);
	check(gate->changes || gate->opened_at + paced * limits->interval <= true_now(), NULL);
	check(entrant->pauses % 2 == 0 || peek(gate->pauses) != entrant->pauses, NULL);
}

static int enter(void *arg)
{
	struct entrant *entrant = arg;

	if (!atomic_exchange_explicit(&entrant->has_started, true, memory_order_relaxed) &&
	    !(entrant->may_pass && chime_stop_requested()))
		count_start(entrant);
	dawdle();
	return count_down(&entrant->suspensions) < 0 ? 0 : chime_suspend(below(100 * CHIME_US));
}

static void leave(void *arg, chime_id id, enum chime_state end, int result)
{
	struct entrant *entrant = arg;

	(void)id;
	check(end != CHIME_FAILED && !result && !entrant->dones++, NULL);
	if (peek(entrant->is_counted))
		count_down(&entrant->gate->active);
}

static chime_id add_inner_group(struct entrant *entrant)
{
	struct chime_group spec = { leave, entrant, .group = entrant->gate->id,
				    .max_running = (int32_t)below(2),
				    .max_active = (int32_t)below(2) };
	chime_id id = chime_group_open(this_round.pool, &spec);

	for (int64_t left = below(3); left > 0 && id > 0; left--) {
		struct chime_task task = { enter, entrant, .delay = below(2), .group = id };

		check(try_schedule(task) > 0 || peek(this_round.closing), NULL);
	}
	if (id > 0)
		chime_group_close(this_round.pool, id);
	return id;
}

static chime_id add_entrant(struct gate *gate, struct entrant *entrant)
{
	bool is_group = one_in(4);

	*entrant = (struct entrant){
		.gate = gate,
		.pauses = atomic_load_explicit(&gate->pauses, memory_order_acquire),
		.may_pass = !is_group && one_in(4),
		.suspensions = (int)below(3),
	};
	if (is_group)
		return add_inner_group(entrant);
	return try_schedule((struct chime_task){ enter, entrant, leave, .group = gate->id,
						 .delay = one_in(4) ? below(this_round.near) : 0,
						 .flags = entrant->may_pass ? CHIME_SUSPENDED : 0,
						 .rank = below(3) });
}

/* ---- The threads --------------------------------------------------------- */

struct source {
	struct gate *gate;
	pthread_t thread;
	int count; /* that were accepted */
	struct entrant entrants[MAX_ENTRANTS];
	chime_id ids[MAX_ENTRANTS];
};

static void *add_entrants(void *arg)
{
	struct source *source = arg;
	struct gate *gate = source->gate;

	for (int64_t left = 1 + below(MAX_ENTRANTS); left > 0; left--) {
		chime_id id = add_entrant(gate, &source->entrants[source->count]);

		if (id > 0)
			source->ids[source->count++] = id;
		else if (id == -EAGAIN)
			check(gate->limits.max_waiting, NULL);
		else
			check(peek(this_round.closing), NULL);
		if (source->count && one_in(6))
			chime_cancel(this_round.pool, source->ids[below(source->count)]);
		if (one_in(2))
			dawdle();
	}
	return NULL;
}

static void pick_rate(struct chime_group *limits)
{
	limits->interval = 1 + below(100 * CHIME_US);
	limits->burst = (int32_t)below(4);
}

static void set_limits(const struct gate *gate, struct chime_group limits)
{
	check_equal(chime_group_set_limits(this_round.pool, gate->id, &limits), 0, NULL);
}

static void pause_gate(struct gate *gate)
{
	set_limits(gate, (struct chime_group){ .max_active = CHIME_ZERO });
	atomic_fetch_add_explicit(&gate->pauses, 1, memory_order_release);
}

static void change_limits(struct gate *gate)
{
	struct chime_group limits = { .max_active = gate->limits.max_active };

	if (one_in(2)) {
		pause_gate(gate);
		nap(below(100 * CHIME_US));
		bump(gate->pauses);
	}
	if (limits.max_active || one_in(2))
		limits.max_active = 1 + (int32_t)below(limits.max_active);
	if (one_in(2))
		pick_rate(&limits);
	set_limits(gate, limits);
}

static void check_status(const struct gate *gate, bool has_ended)
{
	struct chime_status status;

	check_equal(chime_query(this_round.pool, gate->id, &status), 0, NULL);
	check(status.waiting <= MAX_THREADS * MAX_ENTRANTS, NULL);
	check(status.active <= MAX_THREADS * MAX_ENTRANTS, NULL);
	check(!has_ended || (!status.active && !status.waiting), NULL);
}

/* ---- The scenes ---------------------------------------------------------- */

static void open_gate(struct gate *gate)
{
	*gate = (struct gate){ .limits = { .max_running = (int32_t)below(3),
					   .max_active = (int32_t)below(MOST_ACTIVE + 1),
					   .flags = CHIME_KEEP },
			       .changes = one_in(2),
			       .opened_at = true_now() };
	if (!gate->limits.max_active || one_in(2))
		pick_rate(&gate->limits);
	if (one_in(4))
		gate->limits.max_waiting = one_in(2) ? CHIME_ZERO : 1 + (int32_t)below(8);
	gate->id = open_group(gate->limits);
}

static void crowd_at_gate(void (*stop)(struct gate *gate))
{
	int count = 1 + (int)below(MAX_THREADS);
	struct source sources[MAX_THREADS];
	struct gate gate;

	open_gate(&gate);
	poke(this_round.closing, stop);
	for (struct source *source = sources; source < sources + count; source++) {
		*source = (struct source){ &gate, .count = 0 };
		source->thread = spawn(add_entrants, source);
	}
	for (int64_t left = below(6); left > 0; left--) {
		nap(below(100 * CHIME_US));
		if (gate.changes)
			change_limits(&gate);
		check_status(&gate, false);
	}
	if (stop && one_in(2))
		pause_gate(&gate);
	if (stop)
		stop(&gate);
	for (int i = 0; i < count; i++)
		join(sources[i].thread);
	check_equal(chime_group_close(this_round.pool, gate.id), 0, NULL);
	check(chime_wait(this_round.pool, gate.id, CHIME_FOREVER, NULL) == CHIME_COMPLETED || stop,
	      NULL);
	check_status(&gate, true);
	check_equal(chime_release(this_round.pool, gate.id), 0, NULL);
	for (struct source *source = sources; source < sources + count; source++)
		for (int i = 0; i < source->count; i++)
			check_equal(source->entrants[i].dones, 1, NULL);
}

static void cancel_or_time_out(struct gate *gate)
{
	if (one_in(2))
		chime_cancel(this_round.pool, gate->id);
	else
		check_equal(chime_reset(this_round.pool, gate->id, below(this_round.near)), 0,
			    NULL);
}

static void shut_down(struct gate *gate)
{
	(void)gate;
	poke(this_round.shut, true);
	if (one_in(2))
		check_equal(chime_shutdown(this_round.pool, (unsigned int)below(4)), 0, NULL);
	else
		check(chime_shutdown_now(this_round.pool, NULL, NULL) >= 0, NULL);
}

static void let_all_in(void)
{
	crowd_at_gate(NULL);
}

static void stop_the_group(void)
{
	crowd_at_gate(cancel_or_time_out);
}

static void stop_the_pool(void)
{
	crowd_at_gate(shut_down);
}

int64_t gates_play(void)
{
	scene_play("members wait to start, and all get in", let_all_in, 1);
	scene_play_in_task("a task waits for members that wait to start", let_all_in);
	scene_play_in_task("a task stops members that wait to start", stop_the_group);
	scene_play("members wait to start, and their group stops", stop_the_group, 1);
	scene_play("members wait to start, and the pool is shut down", stop_the_pool, 1);
	return scene_end_round();
}
