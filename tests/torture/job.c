/* SPDX-License-Identifier: MIT */
/* Makes jobs, and knows what may and may not happen to one. */
#include <limits.h>

#include "torture.h"

#define RUN_BITS 16
#define NO_RUN ((1 << RUN_BITS) - 1)

static void pick_timing(struct job *job)
{
	static const uint32_t styles[] = { 0, CHIME_FIXED_DELAY, CHIME_SKIP_MISSED };
	static const int64_t far[] = { FAR_OFF, 2 * FAR_OFF, CHIME_FOREVER };
	struct chime_task *spec = &job->spec;

	spec->flags |= CHIME_TIMER;
	if (job->kind == SLEEPER || job->kind == MEETER)
		return;
	spec->delay = one_in(4) ? 0 : below(this_round.near);
	spec->slack = one_in(8) ? below(this_round.near) : 0;
	spec->jitter = one_in(8) ? below(this_round.near) : 0;
	/* The main thread cancels what is far off at the end, and could miss a callback's. */
	if (job->kind != RETRYING && !nesting && one_in(4))
		spec->delay = PICK(far);
	if (job->kind == REUSABLE)
		spec->flags |= CHIME_REUSABLE;
	if (job->kind == PERIODIC) {
		spec->period = 1 + below(this_round.near);
		spec->flags |= PICK(styles);
	}
}

/* Returns NULL if the round has had its fill. */
struct job *job_new(enum kind kind)
{
	static const int32_t priorities[] = { CHIME_PRIORITY_MIN, 1, CHIME_PRIORITY_MAX };
	int index = bump(this_round.job_count);
	struct job *job;

	if (index >= MAX_JOBS)
		return NULL;
	job = &this_round.jobs[index];
	job->kind = kind;
	job->planned = kind == PERIODIC || kind == REUSABLE || kind == RETRYING ? 2 + below(4) : 1;
	job->fails = one_in(4);
	job->spec.run = on_run;
	job->spec.arg = job;
	job->spec.done = one_in(3) ? NULL : on_done;
	job->spec.flags = one_in(6) ? CHIME_KEEP : 0;
	if (this_round.has_priorities && one_in(2))
		job->spec.priority = PICK(priorities);
	if (kind != QUEUED && (kind != RETRYING || one_in(2)))
		pick_timing(job);
	return job;
}

int job_total(void)
{
	int count = peek(this_round.job_count);

	return count < MAX_JOBS ? count : MAX_JOBS;
}

/* Zero while it is being scheduled, and until then its other fields are not to be read. */
chime_id job_id(const struct job *job)
{
	return atomic_load_explicit(&job->id, memory_order_acquire);
}

static bool may_be_refused(const struct job *job)
{
	const struct chime_config *config = &this_round.config;

	return config->max_tasks || (config->queue_capacity && !(job->spec.flags & CHIME_TIMER));
}

/* The short forms are code of their own, and a deadline in the past jumps the line. */
static chime_id schedule_in_any_form(struct chime_task spec)
{
	struct chime_pool *pool = this_round.pool;
	bool is_plain = !spec.done && !spec.period && !spec.slack && !spec.jitter && !spec.priority;

	if (is_plain && spec.flags == 0)
		return chime_submit(pool, spec.run, spec.arg);
	if (is_plain && spec.flags == CHIME_TIMER)
		return chime_after(pool, spec.delay, spec.run, spec.arg);
	if ((spec.flags & CHIME_TIMER) && !spec.delay && !spec.period && one_in(2)) {
		spec.flags |= CHIME_ABSOLUTE;
		spec.delay = true_now() - below(CHIME_MS);
	}
	return chime_schedule(pool, &spec);
}

/* One runner starts queued tasks in the order of the calls. */
static bool keeps_its_turn(const struct job *job)
{
	return this_round.has_one_runner && this_round.config.on_full != CHIME_FULL_RUN_HERE &&
	       job->kind == QUEUED && !job->spec.priority;
}

/* Only some calls are ordered across threads, as that could hide a barrier that is missing. */
static chime_id schedule_in_line(struct job *job)
{
	static _Thread_local struct job *own_last;
	static _Thread_local int64_t last_round;
	_Atomic(struct job *) *any_last = &this_round.last_in_line;
	chime_id id;

	job->ahead[0] = last_round == this_round.number ? own_last : NULL;
	job->ahead[1] = one_in(2) ? atomic_load_explicit(any_last, memory_order_acquire) : NULL;
	id = schedule_in_any_form(job->spec);
	atomic_store_explicit(any_last, job, memory_order_release);
	own_last = job;
	last_round = this_round.number;
	return id;
}

chime_id job_schedule(struct job *job)
{
	bool far = job->spec.delay >= FAR_OFF;
	bool goes_home = job->spec.done && one_in(2) && home_enter(job);
	chime_id id;

	poke(job->max_runs, job->planned);
	poke(job->runs_owed, job->kind == REUSABLE ? 1 : job->planned);
	poke(job->far, far);
	poke(job->parked, job->spec.delay == CHIME_FOREVER);
	poke(job->least_period, job->spec.period);
	job_set_bound(job, true_now() + (far ? FAR_OFF : job->spec.delay), 1);

	id = keeps_its_turn(job) ? schedule_in_line(job) : schedule_in_any_form(job->spec);
	if (goes_home)
		home_leave(id);
	atomic_store_explicit(&job->id, id, memory_order_release);
	if (id > 0)
		return id;
	bump(this_round.rejected);
	if (id != -ESHUTDOWN || !(peek(this_round.shut) || home_may_refuse(job)))
		check_equal(id, may_be_refused(job) ? -EAGAIN : 1, job);
	return id;
}

/*
 * Run number @from_run starts no sooner than @deadline, and each later one a period after that.
 * The two share a word, so that reading them needs no ordering that could hide the library's.
 */
void job_set_bound(struct job *job, int64_t deadline, int from_run)
{
	int64_t offset = deadline > this_round.epoch ? deadline - this_round.epoch : 0;

	poke(job->bound, (uint64_t)offset << RUN_BITS | from_run);
}

/* For a job that runs once: no sooner than its earlier @bound, or @deadline if that comes first. */
void job_lower_bound(struct job *job, uint64_t bound, int64_t deadline)
{
	int64_t before = this_round.epoch + (int64_t)(bound >> RUN_BITS);

	job_set_bound(job, before < deadline ? before : deadline, 1);
}

void job_lift_bound(struct job *job)
{
	job_set_bound(job, 0, NO_RUN);
}

void job_check_not_early(const struct job *job, int run, int64_t now)
{
	uint64_t bound = peek(job->bound);
	int later_runs = run - (int)(bound & NO_RUN);
	int64_t offset = (int64_t)(bound >> RUN_BITS);
	int64_t early = this_round.epoch + offset + later_runs * peek(job->least_period) - now;

	if (later_runs >= 0 && offset && early > 0)
		fail(job, "run %d is %" PRId64 " ns early", run, early);
}

bool job_may_be_dropped(const struct job *job)
{
	const struct chime_config *config = &this_round.config;
	bool timer = job->spec.flags & CHIME_TIMER;

	if (peek(this_round.stopping))
		return true;
	if (!timer && config->queue_capacity && config->on_full >= CHIME_FULL_DROP_NEW)
		return true;
	if (job->kind == QUEUED || !peek(this_round.shut))
		return false;
	return job->kind == PERIODIC || job->kind == REUSABLE || peek(job->parked) ||
	       peek(this_round.dropping_delayed);
}

void job_check_end(const struct job *job, int end, int result)
{
	check_equal(result, job->plain_result, job);
	check_equal(job->plain_runs, peek(job->runs), job);
	if (end == CHIME_CANCELLED) {
		check(peek(job->cancel_asked), job);
	} else if (end == CHIME_DROPPED) {
		check(job_may_be_dropped(job) && !peek(job->cancels), job);
	} else {
		check_equal(end, result < 0 ? CHIME_FAILED : CHIME_COMPLETED, job);
		check(job->plain_runs > 0 && !peek(job->cancels), job);
		check(job->plain_runs == job->planned || job->kind == RETRYING, job);
	}
}

/*
 * A call has said that @job has ended: all that it wrote is visible, and it is never called again,
 * but for a .done that has been handed over.
 */
void job_seal(struct job *job)
{
	poke(job->sealed, true);
	check(!peek(job->inside), job);
	check_equal(job->plain_runs, peek(job->runs), job);
	if (job->spec.done && !job->spec.done_on)
		check(job->plain_end && peek(job->dones) == 1, job);
}
