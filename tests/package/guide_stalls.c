/* SPDX-License-Identifier: MIT */
/* Runs the code of the guide's page on troubleshooting. With an argument, it waits for gdb. */
#include <chime.h>

#include "check.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "troubleshooting.inc"

struct chime_pool *pool;

static int stay_stuck(void *unused)
{
	(void)unused;
	return chime_sleep(CHIME_FOREVER);
}

static void await_line(FILE *log, const char *start, const char *part)
{
	char line[512];

	do
		CHECK(fgets(line, sizeof(line), log));
	while (strncmp(line, start, strlen(start)) != 0 || !strstr(line, part));
}

static void await_debugger(void)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	puts("stuck");
	fflush(stdout);
	getchar();
}

int main(int argc, char **argv)
{
	struct service service = { 0 };
	int ends[2];
	FILE *log;

	(void)argv;
	CHECK(pipe(ends) == 0);
	log = fdopen(ends[0], "r");
	service.log = ends[1];
	CHECK(log && start_service(&service, 20 * CHIME_MS) == 0);
	pool = service.pool;
	CHECK(chime_schedule(pool, &(struct chime_task){ stay_stuck, .name = "query" }) > 0);
	await_line(log, "    run ", "\"query\"");
	if (argc > 1)
		await_debugger();
	chime_destroy(pool);
	CHECK(service.stalls == 1);
	fclose(log);
	return 0;
}
