/* SPDX-License-Identifier: MIT */
/*
 * chime_fork_join() and chime_parallel_for(). A "piece" is the second half of a fork, or a loop. It
 * lives on its forker's stack, and nearly every one is run by that thread. So pieces are kept in a
 * list that only the forker sees, with no atomic write, and only the oldest few, which are the
 * largest, are "offered": put on the board of its record, where idle workers look.
 *
 * A thief counts itself into a piece under the board's lock, and the forker withdraws the offer
 * under that lock. So afterwards the forker either runs the piece itself or waits until the count
 * is zero. The thief's count out is its last touch of the piece. tests/model/fork.pml is the model.
 *
 * A thief takes only an offer that has outlasted a pause, so a tiny piece stays with its forker. A
 * worker that has seen only such pieces "watches": it polls for a while, and needs no waking.
 */
#include <errno.h>

#include "runners/runner.h"

/* A piece that runs for less than this was not worth stealing. */
#define WORTH_STEALING (4 * CHIME_US)

/* Offers beyond one for each helper. A forker that is in a long piece can make no more. */
#define SPARE_OFFERS 4

#define POLL_INTERVAL (250 * CHIME_US)
#define POLLS 4

/* A loop's ranges grow until a call takes the first time, and at its end shrink to the second. */
#define RANGE_TIME (40 * CHIME_US)
#define SHORTEST_RANGE_TIME (2 * CHIME_US)
#define RANGE_GROWTH 4

#define LOCK_SPINS 128

/* In a piece's .thieves. */
#define FORKER_SLEEPS (UINT32_C(1) << 31)

/* Until it is offered, only the first three fields are set. [board]: under that board's lock. */
struct piece {
	struct piece *newer;
	chime_fn run; /* NULL for a loop */
	void *arg;

	struct piece *prev, *next; /* [board] .prev is the piece itself once it is off the board */
	struct forker *forker;	   /* [fixed] */
	uint64_t number;	   /* [fixed] */
	_Atomic uint32_t thieves;  /* [any] how many are in it. A futex. */
	int result;		   /* the thief's, until it has counted itself out */
};

/* A thread's outermost fork in a pool, or a piece that it has stolen. */
struct forker {
	struct piece_context context;
	struct piece *newest, *last_offered; /* in its list, which begins with .base */
	_Atomic int32_t wants;		     /* [board] writes. How many more to offer. */
	uint32_t helpers;		     /* [fixed] how many workers could take one */
	struct runner_record *record;	     /* [fixed] NULL if there are none */
	struct piece *stolen; /* [fixed] that all its pieces are a part of; or NULL */
	struct piece base;
};

struct range_loop {
	chime_range_fn body;
	void *arg;
	size_t count;
	size_t shares;	     /* twice the threads that could take part */
	_Atomic size_t next; /* [any] */
	_Atomic int result;  /* [any] the first that is negative */
};

/* ---- The board ---- */

static void lock_board(struct board *board)
{
	for (int spins = 0; spins < LOCK_SPINS; spins++) {
		if (trylock_try(&board->lock, 0))
			return;
		cpu_relax();
	}
	trylock_wait(&board->lock);
}

/* Its barrier pairs with may_sleep(): that sees the offer, or the forker sees the sleeper. */
static void unlock_board(struct board *board)
{
	atomic_store_explicit(&board->oldest, board->first ? board->first->number : 0,
			      memory_order_release);
	trylock_release(&board->lock);
}

/* With the lock. Returns whether it was on the board. */
static bool take_down(struct board *board, struct piece *piece)
{
	_Atomic int32_t *wants = &piece->forker->wants;

	if (piece->prev == piece)
		return false;
	*(piece->prev ? &piece->prev->next : &board->first) = piece->next;
	*(piece->next ? &piece->next->prev : &board->last) = piece->prev;
	piece->prev = piece;
	atomic_store_explicit(wants,
			      atomic_load_explicit(wants, memory_order_relaxed) + !!piece->run,
			      memory_order_relaxed);
	return true;
}

/* A forker that waits for a piece may take that piece's own pieces. */
static void wake_waiting_forkers(const struct forker *forker)
{
	for (struct piece *piece = forker->stolen; piece; piece = piece->forker->stolen)
		if (atomic_load(&piece->thieves) & FORKER_SLEEPS &&
		    atomic_fetch_and(&piece->thieves, ~FORKER_SLEEPS) & FORKER_SLEEPS)
			futex_wake(&piece->thieves, 1);
}

static void offer(struct forker *forker, struct piece *piece)
{
	struct board *board = &forker->record->board;

	piece->forker = forker;
	piece->next = NULL;
	atomic_init(&piece->thieves, 0);
	sanitizer_release(piece);
	lock_board(board);
	count_alone(&board->made, 1);
	piece->number = atomic_load_explicit(&board->made, memory_order_relaxed);
	piece->prev = board->last;
	*(board->last ? &board->last->next : &board->first) = piece;
	board->last = piece;
	atomic_store_explicit(&forker->wants,
			      atomic_load_explicit(&forker->wants, memory_order_relaxed) -
				      !!piece->run,
			      memory_order_relaxed);
	unlock_board(board);
	racy_point();
	wake_waiting_forkers(forker);
	wake_for_offer(forker->context.callback.pool);
}

static bool withdraw(struct piece *piece)
{
	struct board *board = &piece->forker->record->board;
	bool was_there;

	lock_board(board);
	was_there = take_down(board, piece);
	unlock_board(board);
	return was_there;
}

/* ---- Forkers ---- */

static uint32_t count_helpers(struct chime_pool *pool)
{
	int64_t workers =
		time_max(atomic_load(&pool->workers.core), worker_set_reliable(&pool->workers));

	return pool_mode(pool) & MODE_SHUT ? 0
					   : (uint32_t)time_max(workers - is_worker_of(pool), 0);
}

static void forker_init(struct forker *forker, struct chime_pool *pool,
			struct runner_record *record, struct callback *run, uint32_t helpers)
{
	forker->context = (struct piece_context){ { .pool = pool, .kind = IN_PIECE }, run };
	forker->newest = forker->last_offered = &forker->base;
	forker->helpers = helpers;
	atomic_init(&forker->wants, forker->helpers ? (int32_t)forker->helpers + SPARE_OFFERS : 0);
	forker->record = record;
	forker->stolen = NULL;
}

static struct forker *current_forker(struct chime_pool *pool)
{
	struct callback *callback = callback_innermost;

	return likely(callback && callback->kind == IN_PIECE && callback->pool == pool)
		       ? (struct forker *)callback
		       : NULL;
}

/* A thread that is no runner borrows a record, for its board. With none, it does all the work. */
static struct runner_record *begin_forking(struct forker *forker, struct chime_pool *pool)
{
	struct runner_record *record = callback_record(pool), *borrowed = NULL;

	if (!record && count_helpers(pool) && !records_borrow(pool, &record, false))
		borrowed = record;
	if (record && !atomic_load(&pool->idle.has_forked))
		atomic_store(&pool->idle.has_forked, true);
	forker_init(forker, pool, record, callback_of_asker(), record ? count_helpers(pool) : 0);
	callback_push(&forker->context.callback);
	return borrowed;
}

static void end_forking(struct forker *forker, struct runner_record *borrowed)
{
	callback_pop(&forker->context.callback);
	if (borrowed)
		records_vacate(borrowed);
}

/* ---- Loops ---- */

/* A share of what is left, so that all finish together; but between @least and @most. */
static size_t take_range(struct range_loop *loop, size_t least, size_t most, size_t *from)
{
	size_t size;

	*from = atomic_load_explicit(&loop->next, memory_order_relaxed);
	do {
		size_t left = loop->count - *from;

		size = left / loop->shares < most ? left / loop->shares : most;
		size = size > least ? size : least;
		size = size < left ? size : left;
	} while (size && !atomic_compare_exchange_weak_explicit(&loop->next, from, *from + size,
								memory_order_relaxed,
								memory_order_relaxed));
	return size;
}

/* How many items would take @time, if @size took @elapsed; but it grows only step by step. */
static size_t items_in(int64_t time, size_t size, int64_t elapsed)
{
	double items =
		(double)size * (double)time_min(time, RANGE_GROWTH * elapsed) / (double)elapsed;

	return items < 1 ? 1 : items < (double)(SIZE_MAX / 2) ? (size_t)items : SIZE_MAX / 2;
}

static bool is_wanted_by_pool(struct chime_pool *pool)
{
	return pool_mode(pool) & MODE_CLOSING || worker_set_has_surplus(&pool->workers) ||
	       (!(pool_mode(pool) & MODE_HALTED) && pool_has_due_work(pool, ALL_WORK));
}

/* Returns false if it has left some ranges to the others. */
static bool run_ranges(const struct forker *forker, struct range_loop *loop, bool gives_way)
{
	struct chime_pool *pool = forker->context.callback.pool;
	int64_t start = clock_read(CLOCK_MONOTONIC);
	size_t least = 1, most = 1, from, size;

	while (!atomic_load(&loop->result) && (size = take_range(loop, least, most, &from))) {
		int result = chime_stop_reason();
		int64_t elapsed = -start;

		result = result ? result : loop->body(loop->arg, from, from + size);
		if (result < 0)
			atomic_compare_exchange_strong(&loop->result, &(int){ 0 }, result);
		if (gives_way && (pool_is_inherited(pool) || is_wanted_by_pool(pool)))
			return false;
		start = clock_read(CLOCK_MONOTONIC);
		elapsed = time_max(elapsed + start, 1);
		least = items_in(SHORTEST_RANGE_TIME, size, elapsed);
		most = items_in(RANGE_TIME, size, elapsed);
	}
	return true;
}

/* ---- Stealing ---- */

static bool is_part_of(const struct piece *piece, const struct piece *whole)
{
	while ((piece = piece->forker->stolen) && piece != whole)
		;
	return piece;
}

/* With the lock: the oldest offer that is a part of @whole, if that is given. */
static struct piece *find_offer(struct board *board, const struct piece *whole)
{
	struct piece *piece = board->first;

	while (piece && whole && !is_part_of(piece, whole))
		piece = piece->next;
	return piece;
}

/* Takes only an offer from before the pause. A loop stays on the board, for more thieves. */
static struct piece *steal_from(struct chime_pool *pool, struct board *board,
				const struct piece *whole)
{
	const uint64_t made = atomic_load(&board->made);
	struct piece *piece;
	uint64_t oldest;

	for (int i = 0; i < PAUSES_A_SCAN && pool->may_spin; i++)
		cpu_relax();
	oldest = atomic_load(&board->oldest);
	if (!oldest || oldest > made)
		return NULL;
	lock_board(board);
	piece = find_offer(board, whole);
	if (piece && piece->number > made)
		piece = NULL;
	if (piece)
		atomic_fetch_add(&piece->thieves, 1);
	if (piece && piece->run)
		take_down(board, piece);
	unlock_board(board);
	return piece;
}

/* It begins after its own record, so that thieves spread out. */
static struct piece *steal(struct runner_record *own, const struct piece *whole)
{
	struct runner_records *records = &own->pool->records;
	const uint32_t count = (uint32_t)atomic_load(&records->extent);
	struct piece *piece = NULL;

	for (uint32_t i = 1; i < count && !piece; i++) {
		struct runner_record *record =
			atomic_load(&records->all[(own->number + i) % count]);

		if (record && atomic_load(&record->board.oldest))
			piece = steal_from(own->pool, &record->board, whole);
	}
	return piece;
}

/* Waking reads nothing at the address, which the forker may have reused by then. */
static void count_out(struct piece *piece)
{
	sanitizer_release(&piece->thieves);
	racy_point();
	if (atomic_fetch_sub(&piece->thieves, 1) == FORKER_SLEEPS + 1)
		futex_wake(&piece->thieves, 1);
}

static void run_stolen(struct runner_record *record, struct piece *piece, bool is_idle_worker)
{
	struct range_loop *loop = piece->arg;
	struct forker forker;

	sanitizer_acquire(piece);
	/* The forker can help too, once it waits, and it may be no worker. */
	forker_init(&forker, record->pool, record, piece->forker->context.run,
		    (uint32_t)time_max(count_helpers(record->pool), piece->forker->helpers));
	forker.context.callback.holds_up = &piece->forker->context.callback;
	forker.stolen = piece;
	callback_begin(&forker.context.callback,
		       piece->run ? (uintptr_t)piece->run : (uintptr_t)loop->body);
	if (piece->run)
		piece->result = piece->run(piece->arg);
	else if (run_ranges(&forker, loop, is_idle_worker) && !pool_is_inherited(record->pool))
		withdraw(piece);
	callback_end(&forker.context.callback);
	if (is_idle_worker)
		runner_become_free(record->pool);
	count_out(piece);
}

static bool has_offer_within(struct chime_pool *pool, const struct piece *whole)
{
	struct runner_record *record;
	bool found = false;

	for (uint32_t i = 0; !found && (record = records_next(&pool->records, &i));) {
		if (!atomic_load(&record->board.oldest))
			continue;
		lock_board(&record->board);
		found = find_offer(&record->board, whole);
		unlock_board(&record->board);
	}
	return found;
}

/* Pairs with count_out() and wake_waiting_forkers(): they see the bit, or we see their change. */
static void sleep_on(struct chime_pool *pool, struct piece *piece, bool steals)
{
	uint32_t seen = atomic_fetch_or(&piece->thieves, FORKER_SLEEPS) | FORKER_SLEEPS;

	racy_point();
	if (seen != FORKER_SLEEPS && !(steals && has_offer_within(pool, piece))) {
		blocking_begin(pool, piece->run ? "chime_fork_join" : "chime_parallel_for", 0);
		futex_wait(&piece->thieves, seen, CHIME_FOREVER);
		blocking_end();
	}
	atomic_fetch_and(&piece->thieves, ~FORKER_SLEEPS);
}

/* For a piece that is off the board. False in a forked child, which has none of the thieves. */
static bool await_thieves(struct forker *forker, struct piece *piece)
{
	struct chime_pool *pool = forker->context.callback.pool;
	int64_t until = 0;

	while (atomic_load(&piece->thieves) && !pool_is_inherited(pool)) {
		const bool steals = stack_is_half_free(forker->record->stack_base);
		struct piece *part = steals ? steal(forker->record, piece) : NULL;

		if (part)
			run_stolen(forker->record, part, false);
		if (part || !until)
			until = pool->may_spin ? until_after(IDLE_SPIN) : 1;
		else if (until_passed(until))
			sleep_on(pool, piece, steals);
		cpu_relax();
	}
	sanitizer_acquire(&piece->thieves);
	return !pool_is_inherited(pool);
}

/* ---- For idle workers ---- */

/* Whether any offer has been made since it last asked, or is still there. */
static bool sees_offers(struct runner *runner)
{
	struct runner_record *record;
	uint64_t made = 0, before = runner->offers_seen;
	bool is_any = false;

	for (uint32_t i = 0; (record = records_next(&runner->pool->records, &i));) {
		made += atomic_load(&record->board.made);
		is_any |= !!atomic_load(&record->board.oldest);
	}
	runner->offers_seen = made;
	return is_any || made != before;
}

/* Returns whether that was worth it. */
static bool run_as_worker(struct runner *runner, struct piece *piece)
{
	const int64_t start = clock_read(CLOCK_MONOTONIC);

	runner_enter(runner);
	runner_stop_searching(runner);
	runner_become_busy(runner->record, false);
	run_stolen(runner->record, piece, true);
	runner_leave(runner);
	return clock_read(CLOCK_MONOTONIC) - start >= WORTH_STEALING;
}

bool forks_help(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	int64_t until;

	if (likely(!atomic_load(&pool->idle.has_forked)) || !sees_offers(runner))
		return false;
	until = runner->polls_left || !pool->may_spin ? 0 : until_after(IDLE_SPIN);
	runner->polls_left = POLLS;
	do {
		struct piece *piece = steal(runner->record, NULL);
		struct next_event next;

		if (piece && run_as_worker(runner, piece))
			runner->polls_left = 0;
		if (piece && (!runner->polls_left || pool_is_inherited(pool))) {
			runner->offers_seen = 0; /* so that it spins for the next */
			return true;
		}
		runner_start_searching(runner);
		next = runner_next_event(runner);
		if (wake_is_due(pool, next.queued, next.wake_at))
			return true;
		cpu_relax();
	} while (!until_passed(until));
	/* One that has had nothing to take, as the forks have ended, has nothing to watch. */
	if (until && !sees_offers(runner))
		runner->polls_left = 0;
	return false;
}

int64_t forks_begin_watch(struct runner *runner)
{
	if (likely(!runner->polls_left))
		return CHIME_FOREVER;
	/* One is enough. */
	if (atomic_compare_exchange_strong(&runner->pool->idle.offer_watchers, &(uint32_t){ 0 }, 1))
		return until_after(POLL_INTERVAL);
	runner->polls_left = 0;
	return CHIME_FOREVER;
}

/* It is searching by now, and so looks for offers, or wakes another, before it sleeps again. */
void forks_end_watch(struct runner *runner)
{
	if (likely(!runner->polls_left))
		return;
	runner->polls_left--;
	atomic_store(&runner->pool->idle.offer_watchers, 0);
}

/* ---- The calls ---- */

static OUT_OF_LINE void offer_oldest(struct forker *forker)
{
	while (forker->last_offered != forker->newest &&
	       atomic_load_explicit(&forker->wants, memory_order_relaxed) > 0 &&
	       !pool_is_inherited(forker->context.callback.pool))
		offer(forker, forker->last_offered = forker->last_offered->newer);
}

static OUT_OF_LINE int join_offered(struct forker *forker, struct piece *piece)
{
	if (pool_is_inherited(forker->context.callback.pool))
		return -ECHILD;
	if (withdraw(piece))
		return piece->run(piece->arg);
	return await_thieves(forker, piece) ? piece->result : -ECHILD;
}

ALWAYS_INLINE int fork_join(struct forker *forker, chime_fn first, void *first_arg, chime_fn second,
			    void *second_arg)
{
	struct piece *older = forker->newest;
	struct piece piece;
	int one, other;

	piece.run = second;
	piece.arg = second_arg;
	forker->newest = older->newer = &piece;
	if (unlikely(atomic_load_explicit(&forker->wants, memory_order_relaxed) > 0))
		offer_oldest(forker);
	one = first(first_arg);
	forker->newest = older;
	if (likely(forker->last_offered != &piece)) {
		other = piece.run(piece.arg);
	} else {
		forker->last_offered = older;
		other = join_offered(forker, &piece);
	}
	/* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): .newer is not read again */
	return one < 0 ? one : other < 0 ? other : 0;
}

static OUT_OF_LINE int fork_join_outermost(struct chime_pool *pool, chime_fn first, void *first_arg,
					   chime_fn second, void *second_arg)
{
	int result = first && second ? pool_check(pool) : -EINVAL;
	struct runner_record *borrowed;
	struct forker forker;

	if (result)
		return result;
	borrowed = begin_forking(&forker, pool);
	result = fork_join(&forker, first, first_arg, second, second_arg);
	end_forking(&forker, borrowed);
	return result;
}

int chime_fork_join(struct chime_pool *pool, chime_fn first, void *first_arg, chime_fn second,
		    void *second_arg)
{
	struct forker *forker = current_forker(pool);

	if (unlikely(!forker || !first || !second))
		return fork_join_outermost(pool, first, first_arg, second, second_arg);
	return fork_join(forker, first, first_arg, second, second_arg);
}

/* The loop is offered before its first call, which may be long. */
static int run_loop(struct forker *forker, size_t count, chime_range_fn body, void *arg)
{
	struct range_loop loop = { body, arg, count,
				   .shares = forker->helpers ? 2 * ((size_t)forker->helpers + 1)
							     : 1 };
	const bool is_offered = forker->helpers && count > 1;
	struct piece piece = { .arg = &loop };

	if (is_offered)
		offer(forker, &piece);
	run_ranges(forker, &loop, false);
	if (is_offered && !pool_is_inherited(forker->context.callback.pool))
		withdraw(&piece);
	return !is_offered || await_thieves(forker, &piece) ? atomic_load(&loop.result) : -ECHILD;
}

int chime_parallel_for(struct chime_pool *pool, size_t count, chime_range_fn body, void *arg)
{
	int result = body ? pool_check(pool) : -EINVAL;
	struct forker *forker = current_forker(pool), outermost;
	struct runner_record *borrowed;

	if (result || !count)
		return result;
	if (forker)
		return run_loop(forker, count, body, arg);
	borrowed = begin_forking(&outermost, pool);
	result = run_loop(&outermost, count, body, arg);
	end_forking(&outermost, borrowed);
	return result;
}
