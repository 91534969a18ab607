/* SPDX-License-Identifier: MIT */
/*
 * Suspended tasks. Most wait with no timeout, so a resume or a stop request that is lost is a hang.
 * Each goes on suspending until it has all that it waits for, and nothing else may end it.
 */
#include "scene.h"

#define MAX_EXCHANGES 40
#define MAX_REQUESTS 6
#define MAX_EVENTS 12

static int64_t long_timeout(void)
{
	return one_in(2) ? CHIME_FOREVER : FAR_OFF;
}

static int suspend(int64_t timeout)
{
	check_equal(chime_suspend(timeout), 0, NULL);
	if (one_in(4))
		dawdle();
	return 0;
}

static void await_count(atomic_int *word, int count)
{
	for (int seen; (seen = peek(*word)) < count;)
		if (one_in(64))
			word_wait(word, seen, CHIME_FOREVER);
}

/* ---- One resume for each run --------------------------------------------- */

struct exchange {
	int count;			/* [fixed] */
	int runs;			/* [the task] */
	int64_t answers[MAX_EXCHANGES]; /* [the resumer] writes each before its call */
	atomic_int asked;		/* [the task] writes; a futex word */
};

static int ask(void *arg)
{
	struct exchange *exchange = arg;
	int run = exchange->runs++;

	check(!run || exchange->answers[run - 1] == run, NULL);
	if (run == exchange->count)
		return 0;
	word_set(&exchange->asked, run + 1);
	return suspend(long_timeout());
}

/* The resume meets the run at any point of its return. */
static void answer_each_run(void)
{
	struct exchange exchange = { .count = 1 + (int)below(MAX_EXCHANGES) };
	chime_id group = OPEN_GROUP(.max_running = (int32_t)below(3), .flags = CHIME_KEEP);
	chime_id id = SCHEDULE(ask, &exchange, .delay = 1, .flags = CHIME_KEEP,
			       .group = one_in(2) ? group : 0);

	for (int i = 1; i <= exchange.count; i++) {
		await_count(&exchange.asked, i);
		if (one_in(2))
			dawdle();
		exchange.answers[i - 1] = i;
		check_equal(chime_resume(this_round.pool, id), 0, NULL);
	}
	check_equal(await_and_release(id, NULL), CHIME_COMPLETED, NULL);
	check_equal(exchange.runs, exchange.count + 1, NULL);
	check_equal(chime_resume(this_round.pool, id), -ENOENT, NULL);
	close_and_await(group);
}

/* ---- Requests, against everything else ----------------------------------- */

/* [fixed] before it is scheduled   [own] its callbacks; whoever saw it end reads   [any] */
struct request {
	struct chime_task spec; /* [fixed] */
	int *shared;		/* [fixed] with the rest of a serial group; or NULL */
	bool needs_stop;	/* [fixed] it waits for a stop request too */
	chime_id id;		/* [fixed] before the other threads start */
	int runs, dones;	/* [own] */
	bool has_finished;	/* [own] */
	atomic_int to_come;	/* [any] the events that it waits for */
	atomic_bool is_inside;	/* [any] */
};

struct batch {
	struct request requests[MAX_REQUESTS];
	int count, events, shared;
	chime_id group;
};

static int serve(void *arg)
{
	struct request *request = arg;
	int result = 0;

	check(!atomic_exchange_explicit(&request->is_inside, true, memory_order_relaxed), NULL);
	check(!request->has_finished && !request->dones, NULL);
	request->runs++;
	if (request->shared)
		++*request->shared;
	request->has_finished =
		!peek(request->to_come) && (!request->needs_stop || chime_stop_requested());
	if (!request->has_finished)
		result = suspend(one_in(8) ? below(this_round.near) : long_timeout());
	else if (one_in(4))
		result = chime_suspend(CHIME_FOREVER) - EIO;
	poke(request->is_inside, false);
	return result;
}

static bool was_never_suspended(const struct request *request)
{
	return !request->runs && !(request->spec.flags & CHIME_SUSPENDED);
}

static void end_request(void *arg, chime_id id, enum chime_state end, int result)
{
	struct request *request = arg;

	(void)id;
	check(!request->dones++ && !peek(request->is_inside), NULL);
	if (request->has_finished)
		check_equal(end, result < 0 ? CHIME_FAILED : CHIME_COMPLETED, NULL);
	else
		check(was_never_suspended(request) && end >= CHIME_CANCELLED, NULL);
}

static void take_back(void *context, const struct chime_task *task)
{
	(void)context;
	end_request(task->arg, 0, CHIME_DROPPED, 0);
}

/* A pending task that is not suspended keeps its time, so only a suspended one starts far off. */
static void add_request(struct batch *batch, bool is_serial, bool stops, int to_come)
{
	struct request *request = &batch->requests[batch->count];
	bool is_member = one_in(2), starts_suspended = one_in(2);

	*request = (struct request){
		.spec = { serve, request, end_request, .group = is_member ? batch->group : 0,
			  .delay = one_in(2) ? 0 : below(this_round.near),
			  .priority = this_round.has_priorities ? (int32_t)below(2) : 0,
			  .flags = CHIME_KEEP | (starts_suspended ? CHIME_SUSPENDED : 0) },
		.shared = is_member && is_serial ? &batch->shared : NULL,
		.needs_stop = stops && one_in(2),
		.to_come = to_come,
	};
	if (starts_suspended && one_in(2))
		request->spec.delay = long_timeout();
	request->id = try_schedule(request->spec);
	check(request->id > 0 || (request->id == -EAGAIN && this_round.config.queue_capacity),
	      NULL);
	batch->count += request->id > 0;
}

static void meddle(const struct request *request)
{
	struct chime_status status;
	int err;

	switch (below(8)) {
	case 0:
		err = chime_expedite(this_round.pool, request->id, below(this_round.near));
		check(!err || err == -EBUSY || err == -ENOENT || err == -EINVAL ||
			      (err == -ESHUTDOWN && peek(this_round.shut)),
		      NULL);
		break;
	case 1:
		err = chime_try_cancel(this_round.pool, request->id);
		check(err == -EBUSY || err == -ENOENT || (!err && was_never_suspended(request)),
		      NULL);
		break;
	case 2:
		check_equal(chime_query(this_round.pool, request->id, &status), 0, NULL);
		break;
	default:
		dawdle();
	}
}

static void *deliver_events(void *arg)
{
	struct batch *batch = arg;

	for (int i = 0; i < batch->events * batch->count; i++) {
		struct request *request = &batch->requests[i % batch->count];
		int err;

		if (one_in(2))
			meddle(request);
		count_down(&request->to_come);
		err = chime_resume(this_round.pool, request->id);
		check(!err || err == -ENOENT, NULL);
	}
	return NULL;
}

static void cancel_each(struct batch *batch, bool members_too)
{
	for (struct request *request = batch->requests; request < batch->requests + batch->count;
	     request++) {
		bool sync = one_in(4);
		int got;

		if (request->spec.group && !members_too)
			continue;
		got = (sync ? chime_cancel_sync : chime_cancel)(this_round.pool, request->id);
		check(got == -ENOENT || got == (sync ? 1 : -EBUSY) ||
			      (!got && was_never_suspended(request)),
		      NULL);
	}
}

static void cancel_or_time_out(struct batch *batch)
{
	bool stops_group = !one_in(3);

	if (stops_group && one_in(2))
		chime_cancel(this_round.pool, batch->group);
	else if (stops_group)
		check_equal(chime_reset(this_round.pool, batch->group, below(this_round.near)), 0,
			    NULL);
	cancel_each(batch, !stops_group);
}

static void shut_down(struct batch *batch)
{
	poke(this_round.shut, true);
	if (one_in(2)) {
		check_equal(chime_shutdown(this_round.pool, (unsigned int)below(4)), 0, NULL);
		dawdle();
	}
	if (one_in(4))
		cancel_each(batch, true);
	else
		check(chime_shutdown_now(this_round.pool, one_in(2) ? take_back : NULL, NULL) >= 0,
		      NULL);
}

static void serve_batch(void (*stop)(struct batch *batch))
{
	int32_t max_running = (int32_t)below(3);
	int sources = 1 + (int)below(MAX_THREADS);
	struct batch batch = { .events = 1 + (int)below(MAX_EVENTS),
			       .group = OPEN_GROUP(.max_running = max_running,
						   .flags = CHIME_KEEP) };
	pthread_t threads[MAX_THREADS];

	for (int64_t left = 1 + below(MAX_REQUESTS); left > 0; left--)
		add_request(&batch, max_running == 1, stop, sources * batch.events);
	for (int i = 0; i < sources; i++)
		threads[i] = spawn(deliver_events, &batch);
	nap(below(200 * CHIME_US));
	if (stop)
		stop(&batch);
	for (int i = 0; i < sources; i++)
		join(threads[i]);
	check_equal(chime_group_close(this_round.pool, batch.group), 0, NULL);
	check(await_and_release(batch.group, NULL) >= CHIME_COMPLETED, NULL);
	for (int i = 0; i < batch.count; i++) {
		check(!batch.requests[i].spec.group || batch.requests[i].dones, NULL);
		check(await_and_release(batch.requests[i].id, NULL) >= CHIME_COMPLETED, NULL);
		check_equal(batch.requests[i].dones, 1, NULL);
	}
}

static void serve_in_peace(void)
{
	serve_batch(NULL);
}

static void serve_against_cancels(void)
{
	serve_batch(cancel_or_time_out);
}

static void serve_against_shutdown(void)
{
	serve_batch(shut_down);
}

/* ---- A resume that overlaps chime_destroy() ------------------------------ */

/* A read that the kernel still has. [fixed] but for the last three */
struct last_read {
	struct chime_pool *pool;
	chime_id id;
	pthread_t thread;
	atomic_int runs;    /* [the task] writes; a futex word */
	int buffer, filled; /* [the resumer] writes, and then [the task] */
};

/* It runs at once, then for the stop request, and then for the resume. */
static int read_to_the_end(void *arg)
{
	struct last_read *read = arg;
	int run = peek(read->runs) + 1;

	check_equal(chime_stop_reason(), run > 1 ? -ESHUTDOWN : 0, NULL);
	word_set(&read->runs, run);
	if (run < 3)
		return suspend(long_timeout());
	read->filled = read->buffer;
	return 0;
}

static void *complete_read(void *arg)
{
	struct last_read *read = arg;

	await_count(&read->runs, 2);
	dawdle();
	read->buffer = true;
	check_equal(chime_resume(read->pool, read->id), 0, NULL);
	return NULL;
}

static int64_t destroy_during_reads(void)
{
	struct last_read reads[MAX_THREADS] = { 0 };
	int64_t total;

	watchdog_enter("reads are begun, to outlast their pool's shutdown");
	for (struct last_read *read = reads; read < reads + MAX_THREADS; read++) {
		read->pool = this_round.pool;
		read->id = SCHEDULE(read_to_the_end, read, .delay = 1);
		read->thread = spawn(complete_read, read);
		await_count(&read->runs, 1);
	}
	if (one_in(2))
		runners_dismiss();
	total = scene_end_round();
	for (struct last_read *read = reads; read < reads + MAX_THREADS; read++) {
		check(read->filled, NULL);
		join(read->thread);
	}
	return total;
}

/* ---- The round ----------------------------------------------------------- */

void suspensions_pick_config(struct chime_config *config)
{
	scene_pick_config(config);
	if (one_in(4)) {
		config->queue_capacity = has_workers() && one_in(2) ? CHIME_ZERO : 1;
		config->on_full = one_in(2) ? CHIME_FULL_DROP_NEW : CHIME_FULL_DROP_OLDEST;
	}
}

int64_t suspensions_play(void)
{
	scene_play("each run asks for one resume", answer_each_run, 1 + one_in(2));
	scene_play("requests wait for their events", serve_in_peace, 1);
	scene_play_in_task("a task waits for requests", serve_in_peace);
	scene_play_in_task("a task cancels requests, and waits", serve_against_cancels);
	for (int i = 0; i < 2; i++)
		scene_play("requests are cancelled, and go on", serve_against_cancels, 1);
	if (one_in(2))
		return destroy_during_reads();
	scene_play("requests outlast a shutdown", serve_against_shutdown, 1);
	return scene_end_round();
}
