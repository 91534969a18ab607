/* SPDX-License-Identifier: MIT */
/* Signals stay the application's, and cut no wait short. */
#include "support/process.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAIT (30 * CHIME_MS)

SUITE(signals);

static bool is_a_fault(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
	       number == SIGTRAP || number == SIGSYS;
}

/* The test's thread, which makes the pools, does not block these. */
static bool is_for_profiling(int number)
{
	return number == SIGPROF || number == SIGVTALRM;
}

static int read_mask(void *mask)
{
	return pthread_sigmask(SIG_SETMASK, NULL, mask);
}

static void read_mask_at_start(void *mask)
{
	read_mask(mask);
}

static void assert_blocks_all_but_faults(const sigset_t *mask)
{
	sigset_t all;

	sigfillset(&all);
	for (int number = 1; number <= SIGRTMAX; number++) {
		if (number == SIGKILL || number == SIGSTOP || number == SIGABRT ||
		    sigismember(&all, number) != 1)
			continue;
		if (sigismember(mask, number) == (is_a_fault(number) || is_for_profiling(number)))
			cr_assert_fail("a worker's mask is wrong about signal %d", number);
	}
}

/* A blocked fault would kill the process without its crash handler. */
Test(signals, workers_block_all_but_faults_and_profiling)
{
	sigset_t at_start, in_task;
	struct chime_pool *pool =
		POOL(.max_workers = 1, .worker_start = read_mask_at_start, .context = &at_start);
	const chime_id id = SCHEDULE(pool, .run = read_mask, .arg = &in_task, .flags = CHIME_KEEP);

	ASSERT_EQ(chime_wait(pool, id, PATIENCE, NULL), CHIME_COMPLETED);
	assert_blocks_all_but_faults(&at_start);
	assert_blocks_all_but_faults(&in_task);
	finish_pool(pool);
}

static void (*handler_of(int number))(int)
{
	struct sigaction action = { 0 };

	sigaction(number, NULL, &action);
	return action.sa_handler;
}

Test(signals, handlers_and_the_callers_mask_are_left_alone)
{
	void (*handlers[NSIG])(int);
	struct chime_pool *pool;
	sigset_t mask;

	for (int number = 1; number < NSIG; number++)
		handlers[number] = handler_of(number);
	sigemptyset(&mask);
	sigaddset(&mask, SIGUSR2);
	ASSERT_EQ(pthread_sigmask(SIG_SETMASK, &mask, NULL), 0);

	pool = POOL(.max_workers = 2);
	exercise(pool);
	ASSERT_EQ(read_mask(&mask), 0);
	for (int number = 1; number < NSIG; number++) {
		ASSERT_EQ(handler_of(number) == handlers[number], true);
		ASSERT_EQ(sigismember(&mask, number) == 1, number == SIGUSR2);
	}
	finish_pool(pool);
}

/* The workers start while SIGTERM is unblocked, and one that took it would end the process. */
static void take_sigterm_by_sigwait(void)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .flags = CHIME_PRESTART);
	const struct timespec at_once = { 0 };
	sigset_t mask;

	sigemptyset(&mask);
	sigaddset(&mask, SIGTERM);
	ASSERT_EQ(pthread_sigmask(SIG_BLOCK, &mask, NULL), 0);
	ASSERT_EQ(kill(getpid(), SIGTERM), 0);
	exercise(pool);
	ASSERT_EQ(sigtimedwait(&mask, NULL, &at_once), SIGTERM);
	finish_pool(pool);
}

Test(signals, one_sent_to_the_process_waits_for_the_application)
{
	in_child(take_sigterm_by_sigwait);
}

/* Signals at the test's thread, whose handler has no SA_RESTART. */
static struct {
	pthread_t target, sender; /* [test] set before the sender starts */
	atomic_bool stop;	  /* [any] */
	atomic_int caught;	  /* [any] */
} storm;

static void catch_signal(int number)
{
	(void)number;
	storm.caught++;
}

static void *send_signals(void *arg)
{
	while (!storm.stop) {
		pthread_kill(storm.target, SIGUSR1);
		pause_for(500 * CHIME_US);
	}
	return arg;
}

static void start_storm(void)
{
	ASSERT_EQ(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = catch_signal }, NULL), 0);
	storm.target = pthread_self();
	storm.sender = start_thread(send_signals, NULL);
	EVENTUALLY(storm.caught);
}

static void stop_storm(void)
{
	storm.stop = true;
	join_thread(storm.sender);
}

#define ASSERT_WAITS(call, result)                                                                 \
	do {                                                                                       \
		const int64_t start_ = real_now();                                                 \
		ASSERT_EQ(call, result);                                                           \
		ASSERT_THAT(real_now() - start_, >=, WAIT);                                        \
	} while (0)

Test(signals, timeouts_run_their_full_length)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO,
				       .on_full = CHIME_FULL_BLOCK, .block_timeout = WAIT);
	const chime_id id = SCHEDULE(pool, .run = do_nothing, .delay = HOUR, .flags = CHIME_KEEP);
	struct gate gate = { 0 };

	EVENTUALLY(chime_submit(pool, gate_task, &gate) > 0);
	EVENTUALLY(gate.arrived);
	start_storm();
	ASSERT_WAITS(chime_wait(pool, id, WAIT, NULL), -ETIMEDOUT);
	ASSERT_WAITS(chime_await_termination(pool, WAIT), -ETIMEDOUT);
	ASSERT_WAITS(chime_submit(pool, do_nothing, NULL), -EAGAIN);
	stop_storm();
	gate_open(&gate);
	finish_pool(pool);
}

static int sleep_a_while(void *result)
{
	*(int *)result = chime_sleep(WAIT);
	return 0;
}

Test(signals, an_event_loop_waits_its_full_time)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
	int slept = 1;

	start_storm();
	ASSERT_WAITS(chime_run(pool, WAIT, 0), 0);
	accepted(chime_after(pool, WAIT, do_nothing, NULL));
	ASSERT_EQ(chime_run(pool, CHIME_FOREVER, 0), 1);
	accepted(chime_submit(pool, sleep_a_while, &slept));
	ASSERT_WAITS(chime_run(pool, 0, 0), 1);
	ASSERT_EQ(slept, 0);
	stop_storm();
	finish_pool(pool);
}

static atomic_int waits, interrupted; /* [any] */
static pthread_key_t exit_key;

/* The kernel never restarts this call. */
static void wait_in_epoll(void *unused)
{
	const int epoll = epoll_create1(EPOLL_CLOEXEC);

	(void)unused;
	interrupted += epoll_wait(epoll, &(struct epoll_event){ 0 }, 1, 2 * WAIT / CHIME_MS) != 0;
	waits++;
	close(epoll);
}

static void wait_now_and_at_exit(void *unused)
{
	pthread_setspecific(exit_key, &exit_key);
	wait_in_epoll(unused);
}

/* The teardown of a ring would. Only the newer liburings let it begin before the thread exits. */
Test(signals, nothing_interrupts_what_a_worker_does_last)
{
	struct chime_pool *pool;

	ASSERT_EQ(pthread_key_create(&exit_key, wait_in_epoll), 0);
	pool = POOL(.max_workers = 1, .worker_stop = wait_now_and_at_exit,
		    .terminated = wait_in_epoll);
	exercise(pool);
	finish_pool(pool);
	ASSERT_EQ(waits, 3);
	ASSERT_EQ(interrupted, 0);
}

/* Ends a run only once it was asked to, and the waiter has then taken some signals. */
static int outlast_signals(struct record *record)
{
	int enough;

	(void)record;
	chime_sleep(CHIME_FOREVER);
	enough = storm.caught + 10;
	while (storm.caught < enough)
		pause_for(CHIME_MS);
	return 0;
}

Test(signals, waits_for_a_running_task_outlast_them)
{
	struct record cancelled = { .action = outlast_signals }, last = cancelled;
	struct chime_pool *pool = POOL(.max_workers = 2);
	const chime_id id = SCHEDULE(pool, RECORDED(&cancelled));

	SCHEDULE(pool, RECORDED(&last));
	EVENTUALLY(cancelled.runs && last.runs);
	start_storm();
	ASSERT_EQ(chime_cancel_sync(pool, id), 1);
	ASSERT_EQ(cancelled.ends, 1);
	ASSERT_EQ(chime_destroy(pool), 0);
	ASSERT_EQ(last.ends, 1);
	stop_storm();
}

/* The C library carries such a call to every thread, by a signal that none can block. */
Test(signals, workers_sleep_on_after_setgid)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .flags = CHIME_PRESTART);
	struct record timer = { .pool = pool };
	const int64_t deadline = chime_now(pool) + WAIT;

	SCHEDULE(pool, RECORDED(&timer), .delay = deadline, .flags = CHIME_ABSOLUTE);
	EVENTUALLY(setgid(getgid()) == 0 && timer.ends);
	ASSERT_THAT(timer.ran_at[0], >=, deadline);
	assert_sleeps_soundly(pool);
	finish_pool(pool);
}

static atomic_bool *stops_are_over; /* [any] in memory that parent and child share */

static void work_through_stops(void)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .flags = CHIME_PRESTART);

	raise(SIGSTOP);
	do {
		exercise(pool);
		ASSERT_WAITS(chime_await_termination(pool, WAIT), -ETIMEDOUT);
	} while (!*stops_are_over);
	assert_sleeps_soundly(pool);
	finish_pool(pool);
}

static void continue_once_stopped(pid_t child)
{
	int status;

	ASSERT_EQ(waitpid(child, &status, WUNTRACED), child);
	ASSERT_EQ(WIFSTOPPED(status), true);
	pause_for(CHIME_MS);
	ASSERT_EQ(kill(child, SIGCONT), 0);
}

Test(signals, stopping_and_continuing_loses_nothing)
{
	pid_t child;

	stops_are_over = mmap(NULL, sizeof(*stops_are_over), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ASSERT_EQ(stops_are_over == MAP_FAILED, false);
	child = start_child(work_through_stops);
	continue_once_stopped(child);
	for (int i = 0; i < 50; i++) {
		pause_for(i * 50 * CHIME_US);
		ASSERT_EQ(kill(child, SIGSTOP), 0);
		continue_once_stopped(child);
	}
	*stops_are_over = true;
	await_child(child);
}
