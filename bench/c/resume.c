/* SPDX-License-Identifier: MIT */
/*
 * Suspend and resume: pairs of tasks, the players, pass a ball to and fro. The one that has it
 * resumes its partner and suspends. tokio/src/resume.rs mirrors this: change both together.
 */
#include "workloads.h"

static struct counter *passes; /* of each pair; the player that has the ball adds */
static atomic_bool game_is_over;

bool has_ball(intptr_t player)
{
	return counter_sum(&passes[player / 2], 1) % 2 == player % 2;
}

bool pass_ball(intptr_t player)
{
	bool over = atomic_load_explicit(&game_is_over, memory_order_relaxed);

	require(has_ball(player), "a player ran out of turn");
	counter_add(&passes[player / 2], 1);
	return !over;
}

static void *run_players(void *loop)
{
	peer.run_players((intptr_t)loop);
	return NULL;
}

/* If a resume is lost, its pair never ends, and nor does this. */
void resume(int pairs, int loops)
{
	pthread_t threads[LOOPS];

	require(pairs <= PAIRS && loops <= LOOPS, "resume takes up to 64 pairs, on 1 or 2 loops");
	if (!peer.start_players)
		return;
	passes = allocate(pairs, sizeof(*passes));
	peer.start_players(2 * pairs, loops);
	for (intptr_t i = 0; i < loops; i++)
		threads[i] = start_thread(run_players, (void *)i);
	sleep_ns(50 * MS);

	int64_t before = counter_sum(passes, pairs), wall = now_ns(), cpu = cpu_ns();

	sleep_ns(200 * MS);

	double done = (double)(counter_sum(passes, pairs) - before);

	wall = now_ns() - wall;
	cpu = cpu_ns() - cpu;
	atomic_store_explicit(&game_is_over, true, memory_order_relaxed);
	require(done > 0, "no player was resumed");
	for (int i = 0; i < loops; i++)
		pthread_join(threads[i], NULL);
	report("wall_ns", (double)wall / done);
	report("cpu_ns", (double)cpu / done);
}
