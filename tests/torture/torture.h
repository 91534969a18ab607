/* SPDX-License-Identifier: MIT */
/*
 * The torture program plays rounds. A round makes a pool at random, takes it through storms of
 * calls from many threads and through quiet spells, shuts it down and audits it.
 *
 * The program's own atomics are relaxed unless they say otherwise. So whatever orders its plain
 * fields is the library's doing, and ThreadSanitizer reports a promise of visibility that is
 * broken.
 */
#ifndef TORTURE_H
#define TORTURE_H

#include <chime.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "random.h"

#define MAX_JOBS (1 << 17)
#define RECENT_JOBS 8
#define MAX_WORKERS 6
#define MAX_RUNNERS 3

/* Any this many seeds in a row have each kind of round. */
#define SEED_CYCLE 64

/* A timer that is this far off does not run in any round. */
#define FAR_OFF (3600 * CHIME_SEC)

#define peek(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define poke(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)
#define bump(field) atomic_fetch_add_explicit(&(field), 1, memory_order_relaxed)

#define check(condition, job) ((condition) ? (void)0 : fail(job, "%s: %s", __func__, #condition))
#define check_equal(got, want, job) compare(#got, (int64_t)(got), (int64_t)(want), job, __func__)

enum kind {
	QUEUED,
	ONE_SHOT,
	PERIODIC,
	REUSABLE,
	RETRYING,  /* resets itself, and fails */
	SLEEPER,   /* sleeps until it is asked to stop */
	MEETER,	   /* waits until all the others of its meeting have started */
	SUSPENDER, /* suspends briefly after each run but the last; only in rounds of groups */
};

/*
 * One task, and all that is known of it.
 * [fixed] set before it is scheduled   [task] its callbacks write; whoever saw it end reads
 * [reset] whoever holds .resetting writes   [any] any thread
 */
struct job {
	enum kind kind;		/* [fixed] */
	struct chime_task spec; /* [fixed] */
	int planned;		/* [fixed] the run in which it ends itself */
	bool fails;		/* [fixed] whether that run fails */

	/* [fixed] jobs that must not start after this one: its thread's last, and any thread's */
	struct job *ahead[2];

	int plain_runs;	  /* [task] */
	int plain_result; /* [task] */
	int plain_end;	  /* [task] with .done_on, read once that pool has gone too */
	int turn_at_home; /* [task] likewise; counts the calls that its .done_on has made */

	_Atomic(struct job *) ended_after; /* [any] the job that its canceller ended before it */
	_Atomic int64_t least_period;	   /* [any] lowered before the call */
	atomic_bool period_changed;	   /* [any] set before the call */

	_Atomic chime_id id;	      /* [any] released once it is known; an errno if refused */
	_Atomic chime_id own_id;      /* [any] as its callbacks were told */
	_Atomic(const void *) inside; /* [any] the thread that is in one of its callbacks */
	atomic_int runs, dones;	      /* [any] begun, and finished */
	atomic_int max_runs;	      /* [any] what a cancel leaves it */
	_Atomic int64_t last_start;   /* [any] */
	atomic_bool overtaken;	      /* [any] the job behind it has started */
	atomic_bool sealed;	      /* [any] a call has said that it has ended */
	atomic_bool cancel_asked;     /* [any] set before the call */
	atomic_bool released, parked; /* [any] set before the call */
	atomic_int cancels;	      /* [any] those that found it pending */
	atomic_bool resetting;	      /* [any] a try-lock */
	_Atomic uint64_t bound;	      /* [reset] see job_set_bound() */
	atomic_int resets, runs_owed; /* [reset] */
	atomic_bool far;	      /* [reset] its next run is FAR_OFF, or more */
};

/* An event loop, as its pool's .wake sees it. [fixed] set before it is served   [any] */
struct loop {
	struct chime_pool *pool;  /* [fixed] */
	const atomic_bool *shut;  /* [fixed] whether the pool may terminate */
	atomic_bool quit;	  /* [any] a task has asked it to return */
	atomic_int woken;	  /* [any] a futex word */
	_Atomic int64_t sleeps;	  /* [any] calls of chime_before_wait() */
	_Atomic int64_t wake_ups; /* [any] calls of .wake */
};

/* [fixed] set before the round's threads start   [main] the main thread writes   [any] */
struct round {
	unsigned int seed;	    /* [fixed] */
	int64_t number;		    /* [fixed] counts the rounds */
	struct chime_config config; /* [fixed] */
	struct chime_pool *pool;    /* [fixed] */
	_Atomic(struct chime_pool *)
		made;		      /* [any] the same, released, for hooks that come sooner */
	int64_t epoch;		      /* [fixed] the pool's clock at the start */
	int64_t near;		      /* [fixed] the longest delay of a timer that is to run */
	bool is_brief;		      /* [fixed] nothing but a race with a shutdown */
	bool is_wide;		      /* [fixed] its storms use dozens of shards */
	bool churns;		      /* [fixed] nothing but the races of churn.c */
	bool shuts_again;	      /* [fixed] a second shutdown can hide what the first missed */
	bool resizes, has_priorities; /* [fixed] */
	bool has_one_runner;	      /* [fixed] one thread at a time runs its tasks */
	struct loop loop;	      /* [fixed] for a pool with no workers */
	struct job *jobs;	      /* [fixed] */
	_Atomic(struct job *)
		last_in_line; /* [any] released; the queued job that was scheduled last */
	atomic_int job_count; /* [any] may pass MAX_JOBS */

	atomic_bool storming, closing;		       /* [main] whether to nest, and shut down */
	atomic_bool shut, dropping_delayed, stopping;  /* [any] set before the call */
	atomic_bool dropping_periodic;		       /* [any] likewise */
	atomic_int meeting;			       /* [any] how many are still to come */
	atomic_int rejected, decorated, before, after; /* [any] */
	atomic_int worker_starts, worker_stops;	       /* [any] */
	atomic_int terminations;		       /* [any] */
};

extern struct round this_round;

/* How many of the pool's callbacks this thread is in. */
extern _Thread_local int nesting;

/* report.c */
__attribute__((format(printf, 2, 3), noreturn)) void fail(const struct job *job, const char *format,
							  ...);
void compare(const char *what, int64_t got, int64_t want, const struct job *job, const char *where);
void watchdog_start(void);
void watchdog_enter(const char *stage);
void watchdog_awaiting(const struct job *job);

/* job.c */
struct job *job_new(enum kind kind);
int job_total(void);
chime_id job_id(const struct job *job);
chime_id job_schedule(struct job *job);
void job_set_bound(struct job *job, int64_t deadline, int from_run);
void job_lower_bound(struct job *job, uint64_t bound, int64_t deadline);
void job_lift_bound(struct job *job);
void job_check_not_early(const struct job *job, int run, int64_t now);
bool job_may_be_dropped(const struct job *job);
void job_check_end(const struct job *job, int end, int result);
void job_seal(struct job *job);

/* callbacks.c */
int on_run(void *arg);
void on_done(void *arg, chime_id id, enum chime_state end, int result);
void on_take_back(void *context, const struct chime_task *spec);
void hooks_pick(struct chime_config *config);
bool job_is_inside_here(const struct job *job);

/* moves.c */
void make_move(void);
void move_cancel(struct job *job, bool sync);
void move_reset(struct job *job, int64_t delay);
void move_shutdown(void);

/* churn.c */
void churn_once(void);
void *churn_against_retirement(void *unused);
void *churn_against_shutdown(void *unused);

/* crowd.c */
void crowd_backlog(int size);
void *crowd_play(void *unused);

/* quiet.c */
void quiet_settle(int first);
void quiet_probe(void);
void quiet_meet(void);
void quiet_await_retirement(void);

/* freeze.c */
void freeze_pick_config(struct chime_config *config);
void freeze_play(void);

/* forks.c. A small tree of forks, from anywhere. */
void forks_briefly(void);

/* inside.c */
void inside_pick(struct chime_config *config);
void inside_look(chime_id id);
int inside_count_stalls(chime_id id);
void inside_await_stall(void); /* in a run, until .on_stall has named it */

/* The other kinds of round. Each plays one, destroys the pool and says how many tasks it made. */
void groups_adapt_config(struct chime_config *config);
int64_t groups_play(void);
int64_t waits_play(void);
void stalls_pick_config(struct chime_config *config);
int64_t stalls_play(void);
void suspensions_pick_config(struct chime_config *config);
int64_t suspensions_play(void);
int64_t gates_play(void);
int64_t forks_play(void);
int64_t purges_play(void);

/* home.c */
void home_start(void);
bool home_enter(struct job *job);
void home_leave(chime_id id);
bool home_may_refuse(const struct job *job);
void home_note_cancel(struct job *job);
void home_note_taken_back(void);
void home_end(void);
void home_finish(void);
void home_audit(const struct job *job);

/* loop.c. Each of the three serves the loop @arg until it has terminated, or is to quit. */
void *loop_serve_blocking(void *arg);
void *loop_serve_polling(void *arg);
void *loop_serve_woken(void *arg);
void loop_wake(struct loop *loop);
void word_wait(atomic_int *word, int seen, int64_t timeout);
void word_set(atomic_int *word, int value);

/* runners.c */
void runners_pick(struct chime_config *config);
void runners_start(void);
int runners_count(void);
int runners_blocking(void);
void runners_dismiss(void);
void runners_join(void);

/* audit.c */
void audit_jobs(void);
void audit_stats(void);
void audit_hooks(void);

/* round.c. Returns how many tasks it made, or -EOPNOTSUPP if $CHIME_BACKEND cannot be had. */
int64_t round_play(unsigned int seed);
const char *round_kind(unsigned int seed);
pthread_t spawn(void *(*function)(void *), void *arg);
void join(pthread_t thread);

/* The pool's time, from the kernel itself unless the clock is manual. */
int64_t true_now(void);

static inline bool has_workers(void)
{
	return this_round.config.max_workers != CHIME_ZERO;
}

static inline bool clock_is_manual(void)
{
	return this_round.config.clock == CHIME_CLOCK_MANUAL;
}

#endif
