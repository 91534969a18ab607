/* SPDX-License-Identifier: MIT */
/*
 * Fork and join, where the caller does all the work. Pieces are no tasks, so the model's counts and
 * hooks go on as if there were none.
 */
#include "calls.h"

#define MAX_ITEMS 40

/* What a run, or a thread outside any, is told about itself. */
struct answers {
	chime_id group;
	int64_t time_left;
	int stop_reason;
};

struct piece {
	const struct answers *caller;
	int depth, result;
	int *calls;
};

struct loop {
	struct answers caller;
	size_t count, fails_at;
	int calls[MAX_ITEMS];
};

/* The worker would take another thread's pieces at any time, and then poll for more. */
static bool works_alone(void)
{
	return !model_has_worker() || this_thread == WORKER_THREAD;
}

static struct answers ask_caller(void)
{
	call_self();
	return (struct answers){ chime_self_group(), chime_time_left(), chime_stop_reason() };
}

static void check_piece(const struct answers *caller)
{
	require_equal(chime_self(), 0);
	require_equal(chime_self_group(), caller->group);
	require_equal(chime_time_left(), caller->time_left);
	require_equal(chime_stop_reason(), caller->stop_reason);
	require_equal(chime_on_stop(NULL, NULL), -EINVAL);
	require_equal(chime_suspend(0), -EINVAL);
}

/* Forks in two until .depth runs out. */
static int on_piece(void *arg)
{
	struct piece piece = *(struct piece *)arg;

	check_piece(piece.caller);
	++*piece.calls;
	if (!piece.depth--)
		return piece.result;
	return chime_fork_join(pool, on_piece, &piece, on_piece, &piece);
}

void call_fork_join(void)
{
	static const int results[] = { 0, 0, 1, -1, -EIO, INT32_MIN };
	const struct answers caller = ask_caller();
	struct piece pieces[2];
	int calls = 0;
	int want = 0, want_calls = 0;

	if (!works_alone())
		return;
	for (size_t i = 0; i < COUNT_OF(pieces); i++) {
		pieces[i] = (struct piece){ &caller, (int)script_below(3), .calls = &calls };
		pieces[i].result = SCRIPT_PICK(results);
		want = !want && pieces[i].result < 0 ? pieces[i].result : want;
		want_calls += (2 << pieces[i].depth) - 1;
	}
	trace("fork_join");
	require_equal(chime_fork_join(pool, on_piece, &pieces[0], on_piece, &pieces[1]), want);
	require_equal(calls, want_calls);
}

static int on_range(void *arg, size_t from, size_t to)
{
	struct loop *loop = arg;

	check_piece(&loop->caller);
	require(from < to && to <= loop->count, "the range is %zu to %zu", from, to);
	for (size_t i = from; i < to; i++)
		loop->calls[i]++;
	return from <= loop->fails_at && loop->fails_at < to ? -EIO : 1;
}

void call_parallel_for(void)
{
	struct loop loop = { .caller = ask_caller(), .count = script_below(MAX_ITEMS + 1) };
	int stop_reason = loop.count ? loop.caller.stop_reason : 0, want;

	if (!works_alone())
		return;
	loop.fails_at = script_below(2 * (size_t)MAX_ITEMS);
	want = stop_reason ? stop_reason : loop.fails_at < loop.count ? -EIO : 0;
	trace("parallel_for over %zu, failing at %zu", loop.count, loop.fails_at);
	require_equal(chime_parallel_for(pool, loop.count, on_range, &loop), want);
	for (size_t i = 0; i < loop.count; i++)
		require(loop.calls[i] <= !stop_reason && (want || loop.calls[i]),
			"item %zu had %d calls", i, loop.calls[i]);
}
