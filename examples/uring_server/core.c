/* SPDX-License-Identifier: MIT */
/*
 * A core's loop. It sleeps in its own ring for as long as chime_before_wait() allows, so chime has
 * no descriptor here, and makes a system call only when another thread has to wake the core.
 */
#include "core.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "../check.h"

/* Of tasks in one call: a flood of them does not hold up the ring. */
#define BATCH 256

/* The pool's .wake, on any thread. The write could block only if the count reached 2^64. */
static void wake(void *arg)
{
	const struct core *core = arg;

	eventfd_write(core->wake_fd, 1);
}

static void await_wake(struct core *core)
{
	io_uring_prep_read(ring_sqe(core, &core->wakes), core->wake_fd, &core->wakes,
			   sizeof(core->wakes), 0);
}

static void handle_completions(struct core *core)
{
	struct io_uring_cqe *cqe;
	unsigned int head, count = 0;

	io_uring_for_each_cqe(&core->ring, head, cqe)
	{
		void *tag = io_uring_cqe_get_data(cqe);

		if (tag == &core->wakes) {
			check(cqe->res, "reading an eventfd");
			await_wake(core);
		} else if (tag == &core->loop.listener) {
			accept_on_completion(core, cqe);
		} else if (tag) {
			client_on_completion(tag, cqe->res);
		}
		count++;
	}
	io_uring_cq_advance(&core->ring, count);
}

/* Both return false once the pool has terminated. */
static bool run_tasks(struct loop *loop)
{
	int result = chime_run(loop->timers, 0, BATCH);

	return result != -ESHUTDOWN && check(result, "chime_run") >= 0;
}

static bool turn(struct core *core)
{
	struct loop *loop = &core->loop;

	ring_wait(core, check(chime_before_wait(loop->timers), "chime_before_wait"));

	/* This comes first: until then the core counts as asleep, and a new timer could wake it. */
	if (!run_tasks(loop))
		return false;
	handle_completions(core);

	/* Those that were just resumed, so that the next wait submits their operations. */
	if (!run_tasks(loop))
		return false;

	/* The pool terminates once the last abandoned job has come back to be freed. */
	if (loop->listener < 0 && LIST_EMPTY(&loop->connections))
		check(chime_shutdown(loop->timers, 0), "chime_shutdown");
	return true;
}

static void *run(void *arg)
{
	struct core *core = arg;

	ring_open(core);
	await_wake(core);
	while (turn(core))
		continue;
	io_uring_queue_exit(&core->ring);
	return NULL;
}

/* A core's pool is also the way to reach its thread: this calls @function there, and waits. */
static void call_on(struct core *core, chime_fn function)
{
	struct chime_pool *pool = core->loop.timers;
	struct chime_task task = { .run = function, .arg = core, .flags = CHIME_KEEP };
	chime_id id = check(chime_schedule(pool, &task), "chime_schedule");

	check(chime_wait(pool, id, CHIME_FOREVER, NULL), "chime_wait");
	chime_release(pool, id);
}

void core_init(struct core *core, struct server *server, int listener)
{
	core->wake_fd = eventfd(0, EFD_CLOEXEC);
	if (core->wake_fd < 0)
		err(1, "eventfd");
	server_add_loop(server, &core->loop, wake);
	listener_init(&core->loop, listener, accept_start);
}

void core_start(struct core *core, int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	check(-pthread_create(&core->thread, NULL, run, core), "pthread_create");
	check(-pthread_setaffinity_np(core->thread, sizeof(cpus), &cpus), "pthread_setaffinity_np");
	call_on(core, accept_start);
}

static int begin_stopping(void *arg)
{
	struct core *core = arg;

	connections_stop(&core->loop);
	accept_stop(core);
	return 0;
}

void core_stop(struct core *core)
{
	call_on(core, begin_stopping);
}

void core_join(struct core *core)
{
	pthread_join(core->thread, NULL);
}

void core_destroy(struct core *core)
{
	close(core->wake_fd);
}
