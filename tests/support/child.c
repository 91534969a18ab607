/* SPDX-License-Identifier: MIT */
#include "process.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SKIPPED 77

/* Both are null unless the build has coverage, or the address sanitizer. */
__attribute__((weak)) void __gcov_dump(void);
__attribute__((weak)) void __asan_init(void);

void __real_criterion_send_assert(struct criterion_assert_stats *stats);
void __wrap_criterion_send_assert(struct criterion_assert_stats *stats);

static bool is_child; /* set before the child has a second thread */

/* Not exit(): the handlers that Criterion has set belong to the parent. */
static void leave_child(int status)
{
	if (__gcov_dump)
		__gcov_dump();
	_exit(status);
}

/* The linker sends failed assertions here, as a child cannot reach Criterion's runner. */
void __wrap_criterion_send_assert(struct criterion_assert_stats *stats)
{
	if (!is_child) {
		__real_criterion_send_assert(stats);
	} else if (!stats->passed) {
		fprintf(stderr, "In a child: %s\n", stats->message);
		leave_child(1);
	}
}

pid_t start_child(void (*body)(void))
{
	const pid_t child = fork();

	ASSERT_THAT(child, >=, 0);
	if (child)
		return child;
	is_child = true;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	body();
	leave_child(0);
	return 0;
}

static void skip(void)
{
	if (is_child)
		leave_child(EXIT_SKIPPED);
	cr_skip_test();
}

void await_child(pid_t child)
{
	/* Longer than the child's own waits, whose messages say more. */
	const int64_t limit = real_now() + 2 * PATIENCE;
	int status = 0;
	pid_t ended;

	while (!(ended = waitpid(child, &status, WNOHANG))) {
		if (real_now() > limit)
			kill(child, SIGKILL);
		pause_for(200 * CHIME_US);
	}
	ASSERT_EQ(ended, child);
	if (WIFSIGNALED(status))
		cr_assert_fail("a child died of signal %d (9 if it hung)", WTERMSIG(status));
	if (WEXITSTATUS(status) == EXIT_SKIPPED)
		skip();
	ASSERT_EQ(WEXITSTATUS(status), 0);
}

void in_child(void (*body)(void))
{
	await_child(start_child(body));
}

void skip_without(const char *what)
{
	fprintf(stderr, "SKIPPED: %s/%s needs %s\n", criterion_current_suite->name,
		criterion_current_test->name, what);
	skip();
}

void skip_if_sanitized(void)
{
	if (__asan_init)
		skip_without("a build without the address sanitizer");
}

void skip_unless_uring(void)
{
	if (backend_under_test() != CHIME_BACKEND_URING)
		skip_without("CHIME_BACKEND=uring");
}
