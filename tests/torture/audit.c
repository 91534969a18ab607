/* SPDX-License-Identifier: MIT */
/* Once the pool has terminated: every job has ended as it should, and the stats add up. */
#include "torture.h"

/* [main] What the jobs themselves have seen. Those with no .done have an end of zero. */
static struct counters {
	uint64_t accepted, runs, failed_runs, timer_runs;
	uint64_t ends[CHIME_DROPPED + 1];
} counters;

static void audit_job(struct job *job)
{
	int runs = job->plain_runs;

	job_seal(job);
	if (job->spec.done_on)
		home_audit(job);
	check(!peek(job->own_id) || peek(job->own_id) == job_id(job), job);
	check(runs == job->planned || peek(job->cancel_asked) || job_may_be_dropped(job) ||
		      (job->kind == RETRYING && runs),
	      job);
	if (job->kind == ONE_SHOT && runs)
		job_check_not_early(job, 1, peek(job->last_start));
	if (job->kind == REUSABLE)
		check(runs <= 1 + peek(job->resets), job);
}

static void count_job(const struct job *job)
{
	int runs = job->plain_runs;

	counters.accepted++;
	counters.runs += runs;
	counters.timer_runs += runs - (runs && !(job->spec.flags & CHIME_TIMER));
	if (job->kind == RETRYING)
		counters.failed_runs += runs - (runs && job->plain_result >= 0);
	else
		counters.failed_runs += job->plain_result < 0;
	counters.ends[peek(job->cancels) ? CHIME_CANCELLED : job->plain_end]++;
}

void audit_jobs(void)
{
	counters = (struct counters){ 0 };
	for (struct job *job = this_round.jobs; job < this_round.jobs + job_total(); job++) {
		if (job_id(job) < 0) {
			check(!peek(job->own_id) && !peek(job->dones), job);
			continue;
		}
		audit_job(job);
		count_job(job);
	}
}

void audit_stats(void)
{
	struct chime_stats stats;
	uint64_t timer_runs = 0;

	check_equal(chime_get_stats(this_round.pool, &stats), 0, NULL);
	check_equal(stats.phase, CHIME_TERMINATED, NULL);
	check_equal(stats.accepted, counters.accepted, NULL);
	check_equal(stats.rejected, peek(this_round.rejected), NULL);
	check(!stats.pending && !stats.running && !stats.queued, NULL);
	check_equal(stats.completed + stats.failed + stats.cancelled + stats.dropped,
		    counters.accepted, NULL);
	check(stats.completed >= counters.ends[CHIME_COMPLETED], NULL);
	check(stats.failed >= counters.ends[CHIME_FAILED], NULL);
	check(stats.cancelled >= counters.ends[CHIME_CANCELLED], NULL);
	check(stats.dropped >= counters.ends[CHIME_DROPPED], NULL);
	check_equal(stats.runs, counters.runs, NULL);
	check_equal(stats.failed_runs, counters.failed_runs, NULL);
	for (int i = 0; i < CHIME_LATENESS_BUCKETS; i++)
		timer_runs += stats.lateness[i];
	check_equal(timer_runs, counters.timer_runs, NULL);
}

/* After chime_destroy(). */
void audit_hooks(void)
{
	const struct chime_config *config = &this_round.config;

	check_equal(peek(this_round.decorated), config->decorate ? counters.accepted : 0, NULL);
	check_equal(peek(this_round.before), config->before_run ? counters.runs : 0, NULL);
	check_equal(peek(this_round.after), peek(this_round.before), NULL);
	check_equal(peek(this_round.worker_stops), peek(this_round.worker_starts), NULL);
	check_equal(peek(this_round.terminations), config->terminated != NULL, NULL);
}
