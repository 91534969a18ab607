/* SPDX-License-Identifier: MIT */
/*
 * The tests for io_uring skip themselves when chime says that it is unusable, which would hide a
 * fault that makes it say so wrongly. This asks the kernel instead. If that has ring futexes, a
 * worker of a pool that asks for io_uring by name must be found asleep in io_uring_enter().
 */
#include <chime.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXIT_SKIPPED 77
#define OP_FUTEX_WAIT 51

static bool kernel_has_ring_futexes(void)
{
	const size_t ops = OP_FUTEX_WAIT + 1;
	struct io_uring_probe *probe = calloc(1, sizeof(*probe) + ops * sizeof(probe->ops[0]));
	const int fd = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });
	const bool has = probe && fd >= 0 &&
			 !syscall(SYS_io_uring_register, fd, IORING_REGISTER_PROBE, probe, ops) &&
			 probe->ops[OP_FUTEX_WAIT].flags & IO_URING_OP_SUPPORTED;

	close(fd);
	free(probe);
	return has;
}

static int name_thread(void *arg)
{
	(void)arg;
	return (int)syscall(SYS_gettid);
}

static bool is_in_ring(int thread)
{
	char path[64], text[32] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", thread);
	file = fopen(path, "re");
	if (!file)
		return false;
	if (!fgets(text, sizeof(text), file))
		text[0] = '\0';
	fclose(file);
	return strtol(text, NULL, 10) == SYS_io_uring_enter;
}

/* After a timer has run, and with another pending: a ring that failed would be given up by then. */
static bool worker_sleeps_in_ring(struct chime_pool *pool)
{
	const struct chime_task task = { .run = name_thread,
					 .delay = 5 * CHIME_MS,
					 .flags = CHIME_KEEP };
	int thread = 0;

	chime_after(pool, 3600 * CHIME_SEC, name_thread, NULL);
	chime_wait(pool, chime_schedule(pool, &task), 10 * CHIME_SEC, &thread);
	for (int tries = 0; tries < 10000; tries++, usleep(1000))
		if (is_in_ring(thread))
			return true;
	return false;
}

int main(void)
{
	struct chime_pool *pool = NULL;
	bool is_used;

	if (!kernel_has_ring_futexes()) {
		puts("SKIPPED: this system gives no io_uring with futex waits");
		return EXIT_SKIPPED;
	}
	setenv("CHIME_BACKEND", "io_uring", 1);
	is_used = !chime_create(&(struct chime_config){ .max_workers = 1 }, &pool) &&
		  worker_sleeps_in_ring(pool);
	chime_destroy(pool);
	puts(is_used ? "This system has io_uring, and workers sleep in it"
		     : "This system has io_uring, but workers do not use it");
	return !is_used;
}
