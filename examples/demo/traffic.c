/* SPDX-License-Identifier: MIT */
/* Threads that serve imaginary connections, each of which has an idle timeout. */
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "demo.h"

#define IDLE_TIMEOUT (60 * CHIME_SEC)
#define TALKING (CONNECTIONS / THREADS) /* for each thread */
#define SILENT (SILENT_CONNECTIONS / THREADS)
#define BATCH 250
#define STRIDE 104729 /* a prime: steps of it scatter, and visit all before any twice */

struct connection {
	chime_id timeout;	    /* its thread only */
	_Atomic int64_t not_before; /* its thread writes; the timeout reads */
};

/* Only its own thread touches it, until that is joined. */
struct server_thread {
	struct connection talking[TALKING], silent[SILENT];
	struct cost costs[OPERATIONS];
	int cursor;
};

static struct server_thread servers[THREADS];
static pthread_t threads[THREADS];
static pthread_barrier_t all_connected;
static _Atomic int64_t expired, early; /* any worker adds */

static int on_timeout(void *arg)
{
	struct connection *connection = arg;

	if (chime_now(pool) < atomic_load_explicit(&connection->not_before, memory_order_relaxed))
		atomic_fetch_add(&early, 1);
	atomic_fetch_add(&expired, 1);
	return 0;
}

/* @now was read before the call, so a timeout that runs before @now + @timeout is early. */
static void arm(struct connection *connection, int64_t now, int64_t timeout)
{
	atomic_store_explicit(&connection->not_before, now + timeout, memory_order_relaxed);
	connection->timeout =
		check(chime_after(pool, timeout, on_timeout, connection), "chime_after");
}

static void postpone(struct connection *connection, int64_t now)
{
	atomic_store_explicit(&connection->not_before, now + IDLE_TIMEOUT, memory_order_relaxed);
	check(chime_reset(pool, connection->timeout, IDLE_TIMEOUT), "chime_reset");
}

static void perform(enum operation operation, struct connection *connection, int64_t now)
{
	if (operation == ARM)
		arm(connection, now, IDLE_TIMEOUT);
	else if (operation == RESET)
		postpone(connection, now);
	else
		check(chime_cancel(pool, connection->timeout), "chime_cancel");
}

static int64_t thread_cpu_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * CHIME_SEC + time.tv_nsec;
}

/* Performs @operation on the @count connections after the cursor, and returns the last. */
static int perform_many(struct server_thread *self, enum operation operation, int count)
{
	int64_t now = chime_now(pool), began = thread_cpu_time();
	int index = self->cursor;

	for (int i = 0; i < count; i++) {
		index = (index + STRIDE) % TALKING;
		perform(operation, &self->talking[index], now);
	}
	self->costs[operation].cpu_time += thread_cpu_time() - began;
	self->costs[operation].calls += count;
	return index;
}

/* The silent connections time out one after another while the demo runs. */
static void connect_silent(struct server_thread *self)
{
	int64_t began = thread_cpu_time();

	for (int i = 0; i < SILENT; i++)
		arm(&self->silent[i], chime_now(pool),
		    DURATION / 10 + DURATION * 8 / 10 / SILENT * i);
	self->costs[ARM].cpu_time += thread_cpu_time() - began;
	self->costs[ARM].calls += SILENT;
}

/* Some clients send requests, some leave, others take their places. */
static void serve_a_while(struct server_thread *self)
{
	self->cursor = perform_many(self, RESET, 4 * BATCH);
	perform_many(self, CANCEL, BATCH);
	self->cursor = perform_many(self, ARM, BATCH);
	usleep(1000); /* as if waiting for the network */
}

static void *serve(void *arg)
{
	struct server_thread *self = arg;

	perform_many(self, ARM, TALKING);
	connect_silent(self);
	pthread_barrier_wait(&all_connected);
	for (int64_t end = chime_now(pool) + DURATION; chime_now(pool) < end;)
		serve_a_while(self);
	perform_many(self, CANCEL, TALKING);
	return NULL;
}

void traffic_start(void)
{
	pthread_barrier_init(&all_connected, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		check(-pthread_create(&threads[i], NULL, serve, &servers[i]), "pthread_create");
	pthread_barrier_wait(&all_connected);
}

void traffic_finish(struct counters *counters)
{
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		for (int operation = 0; operation < OPERATIONS; operation++) {
			counters->costs[operation].calls += servers[i].costs[operation].calls;
			counters->costs[operation].cpu_time += servers[i].costs[operation].cpu_time;
		}
	}
}

void count_expiries(struct counters *counters)
{
	counters->expired = atomic_load(&expired);
	counters->early = atomic_load(&early);
}
