/* SPDX-License-Identifier: MIT */
/* Workers take after the thread that made their pool, whichever thread starts them. */
#include "host.h"

#include <fenv.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

SUITE(inheritance);

struct traits {
	cpu_set_t cpus;
	int policy, nice;
	sigset_t blocked;
	int rounding;
	bool rounds_up;
};

static int read_traits(void *arg)
{
	struct traits *traits = arg;
	volatile double one = 1;

	sched_getaffinity(0, sizeof(traits->cpus), &traits->cpus);
	/* On x86-64 these two go by different registers. */
	traits->rounding = fegetround();
	traits->rounds_up = one + 1e-30 > one;
	traits->policy = sched_getscheduler(0);
	traits->nice = getpriority(PRIO_PROCESS, 0);
	return pthread_sigmask(SIG_BLOCK, NULL, &traits->blocked);
}

/* Of the first worker, which this call starts. Finishes the pool. */
static struct traits traits_of_worker(struct chime_pool *pool)
{
	struct traits traits;

	ASSERT_EQ(stats_of(pool).workers, 0);
	run_on(pool, read_traits, &traits, 0);
	finish_pool(pool);
	return traits;
}

static void set_policy(int policy)
{
	ASSERT_EQ(sched_setscheduler(0, policy, &(struct sched_param){ 0 }), 0);
}

static void pin_here(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
}

static void block_only(int first, int second)
{
	sigset_t mask;

	sigemptyset(&mask);
	sigaddset(&mask, first);
	sigaddset(&mask, second);
	ASSERT_EQ(pthread_sigmask(SIG_SETMASK, &mask, NULL), 0);
}

Test(inheritance, a_pinned_batch_thread_does_not_confine_the_pool)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct traits creator, worker;

	read_traits(&creator);
	pin_here();
	set_policy(SCHED_BATCH);
	worker = traits_of_worker(pool);
	ASSERT_EQ(CPU_EQUAL(&worker.cpus, &creator.cpus), true);
	ASSERT_EQ(worker.policy, creator.policy);
}

Test(inheritance, a_pool_made_by_a_pinned_batch_thread_stays_so)
{
	struct traits usual, creator, worker;
	struct chime_pool *pool;

	read_traits(&usual);
	pin_here();
	set_policy(SCHED_BATCH);
	read_traits(&creator);
	pool = POOL(.max_workers = 1);
	ASSERT_EQ(sched_setaffinity(0, sizeof(usual.cpus), &usual.cpus), 0);
	set_policy(SCHED_OTHER);
	worker = traits_of_worker(pool);
	ASSERT_EQ(CPU_EQUAL(&worker.cpus, &creator.cpus), true);
	ASSERT_EQ(worker.policy, SCHED_BATCH);
}

static void *create_at_nice_19(void *pool)
{
	setpriority(PRIO_PROCESS, 0, 19);
	chime_create(NULL, pool);
	return NULL;
}

Test(inheritance, a_nice_value_is_raised_to_the_creators)
{
	struct chime_pool *pool = NULL;

	join_thread(start_thread(create_at_nice_19, &pool));
	ASSERT_EQ(traits_of_worker(pool).nice, 19);
}

Test(inheritance, a_nice_value_is_lowered_if_the_kernel_allows)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	const int usual = getpriority(PRIO_PROCESS, 0);
	bool may_lower;

	ASSERT_EQ(setpriority(PRIO_PROCESS, 0, 19), 0);
	may_lower = !setpriority(PRIO_PROCESS, 0, usual);
	ASSERT_EQ(setpriority(PRIO_PROCESS, 0, 19), 0);
	ASSERT_EQ(traits_of_worker(pool).nice, may_lower ? usual : 19);
}

Test(inheritance, a_policy_that_is_not_to_be_inherited_is_not)
{
	if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){ 1 }))
		skip_without("the right to a real-time policy");
	ASSERT_EQ(traits_of_worker(POOL(.max_workers = 1)).policy, SCHED_OTHER);
}

static void check_rounding(int creator, int starter)
{
	struct chime_pool *pool;
	struct traits worker;

	ASSERT_EQ(fesetround(creator), 0);
	pool = POOL(.max_workers = 1);
	ASSERT_EQ(fesetround(starter), 0);
	worker = traits_of_worker(pool);
	ASSERT_EQ(fegetround(), starter);
	ASSERT_EQ(worker.rounding, creator);
	ASSERT_EQ(worker.rounds_up, creator == FE_UPWARD);
}

Test(inheritance, the_floating_point_mode_is_the_creators)
{
	check_rounding(FE_TONEAREST, FE_UPWARD);
	check_rounding(FE_UPWARD, FE_TONEAREST);
}

static void check_profiling_signals(int blocked, int open)
{
	struct chime_pool *pool;
	struct traits worker;

	block_only(blocked, SIGUSR1);
	pool = POOL(.max_workers = 1);
	block_only(open, SIGUSR1);
	worker = traits_of_worker(pool);
	ASSERT_EQ(sigismember(&worker.blocked, blocked), true);
	ASSERT_EQ(sigismember(&worker.blocked, open), false);
	ASSERT_EQ(sigismember(&worker.blocked, SIGTERM), true);
}

Test(inheritance, profiling_signals_are_as_the_creator_had_them)
{
	check_profiling_signals(SIGPROF, SIGVTALRM);
	check_profiling_signals(SIGVTALRM, SIGPROF);
}

static _Thread_local volatile sig_atomic_t samples;

static void take_sample(int number)
{
	(void)number;
	samples++;
}

static int burn_until_sampled(void *arg)
{
	const int64_t limit = real_now() + PATIENCE / 2;

	(void)arg;
	while (samples < 2 && real_now() < limit)
		;
	return samples;
}

static void profile_a_task(void)
{
	const struct itimerval often = { { 0, 1000 }, { 0, 1000 } };
	struct chime_pool *pool;

	block_only(SIGUSR1, SIGUSR2);
	ASSERT_EQ(sigaction(SIGPROF, &(struct sigaction){ .sa_handler = take_sample }, NULL), 0);
	pool = POOL(.max_workers = 2);
	ASSERT_EQ(setitimer(ITIMER_PROF, &often, NULL), 0);
	ASSERT_THAT(run_on(pool, burn_until_sampled, NULL, 0), >=, 2);
	exercise(pool);
	finish_pool(pool);
}

Test(inheritance, a_profiler_samples_a_task)
{
	in_child(profile_a_task);
}

static int name_self(void *thread)
{
	*(pthread_t *)thread = pthread_self();
	return 0;
}

/* A worker that is interrupted in its ring finishes that sleep without it. */
Test(inheritance, samples_of_a_sleeping_worker_make_no_timer_early_or_lost)
{
	block_only(SIGUSR1, SIGUSR2);
	ASSERT_EQ(sigaction(SIGPROF, &(struct sigaction){ .sa_handler = take_sample }, NULL), 0);
	for (enum chime_clock clock = 0; clock <= CHIME_CLOCK_REALTIME; clock++) {
		struct chime_pool *pool = POOL(.clock = clock, .max_workers = 1);
		struct record timer = { .pool = pool };
		pthread_t worker;
		int64_t deadline;

		run_on(pool, name_self, &worker, 0);
		deadline = chime_now(pool) + 10 * CHIME_MS;
		SCHEDULE(pool, RECORDED(&timer), .delay = deadline, .flags = CHIME_ABSOLUTE);
		for (int i = 0; i < 20; i++) {
			ASSERT_EQ(pthread_kill(worker, SIGPROF), 0);
			pause_for(100 * CHIME_US);
		}
		AWAIT_END(&timer, CHIME_COMPLETED, 1);
		ASSERT_THAT(timer.ran_at[0], >=, deadline);
		exercise(pool);
		finish_pool(pool);
	}
}

Test(inheritance, the_whole_mask_can_be_kept)
{
	struct chime_pool *pool;
	struct traits worker;

	block_only(SIGUSR1, SIGHUP);
	pool = POOL(.max_workers = 1, .flags = CHIME_KEEP_SIGMASK);
	block_only(SIGTERM, SIGSEGV);
	worker = traits_of_worker(pool);
	for (int number = 1; number < NSIG; number++)
		ASSERT_EQ(sigismember(&worker.blocked, number) == 1,
			  number == SIGUSR1 || number == SIGHUP);
}

/* ---- The children of tasks ----------------------------------------------- */

static bool blocks_only(int first, int second)
{
	sigset_t mask;

	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	for (int number = 1; number < NSIG; number++)
		if ((sigismember(&mask, number) == 1) != (number == first || number == second))
			return false;
	return true;
}

/* Whether @holds is true in a child of this thread. */
static bool holds_in_child(bool (*holds)(void))
{
	const pid_t child = fork();
	int status;

	if (!child)
		_exit(!holds());
	return waitpid(child, &status, 0) == child && !status;
}

static bool has_creators_mask(void)
{
	return blocks_only(SIGUSR1, SIGHUP);
}

static bool has_other_mask(void)
{
	return blocks_only(SIGTERM, SIGINT);
}

static bool passes_on_a_mask_of_its_own(void)
{
	block_only(SIGTERM, SIGINT);
	return holds_in_child(has_other_mask);
}

static int fork_and_check(void *unused)
{
	(void)unused;
	return holds_in_child(has_creators_mask) && holds_in_child(passes_on_a_mask_of_its_own) &&
	       !has_creators_mask();
}

static int create_pool(void *pool)
{
	return chime_create(NULL, pool);
}

Test(inheritance, a_child_that_a_task_forks_has_the_creators_mask)
{
	struct chime_pool *pool, *made_by_task;

	block_only(SIGUSR1, SIGHUP);
	pool = POOL(.max_workers = 1);
	block_only(SIGTERM, SIGINT);
	ASSERT_EQ(run_on(pool, fork_and_check, NULL, 0), true);
	ASSERT_EQ(holds_in_child(has_other_mask), true);
	run_on(pool, create_pool, &made_by_task, 0);
	finish_pool(pool);
	ASSERT_EQ(run_on(made_by_task, fork_and_check, NULL, 0), true);
	finish_pool(made_by_task);
}

#include "process.inc"

static int spawn_sleeper(void *child)
{
	char program[] = "sleep", seconds[] = "20";

	return -posix_spawnp(child, program, NULL, NULL, (char *[]){ program, seconds, NULL },
			     environ);
}

static int spawn_sleeper_by_the_guide(void *child)
{
	char program[] = "sleep", seconds[] = "20";

	return spawn_with_no_signal_blocked(child, (char *[]){ program, seconds, NULL });
}

static void terminate_a_tasks_child(chime_fn spawn, uint32_t flags)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .flags = flags);
	int status = 0;
	pid_t child;

	run_on(pool, spawn, &child, 0);
	ASSERT_EQ(kill(child, SIGTERM), 0);
	ASSERT_EQ(waitpid(child, &status, 0), child);
	ASSERT_EQ(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM, true);
	finish_pool(pool);
}

static void spawn_in_both_ways(void)
{
	block_only(SIGUSR1, SIGUSR2);
	terminate_a_tasks_child(spawn_sleeper, CHIME_KEEP_SIGMASK);
	/* As a server that takes these through signalfd() does. */
	block_only(SIGTERM, SIGINT);
	terminate_a_tasks_child(spawn_sleeper_by_the_guide, 0);
}

Test(inheritance, a_program_that_a_task_spawns_can_be_made_to_obey_sigterm)
{
	in_child(spawn_in_both_ways);
}
