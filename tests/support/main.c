/* SPDX-License-Identifier: MIT */
/* Runs the tests, unless they are meant for io_uring and no ring can be had. */
#include "support.h"

#include <stdio.h>

#define EXIT_SKIPPED 77 /* to Meson */

/* Only a failure goes to Criterion, which sends a message for each assertion that it sees. */
void assert_compared(bool holds, long long left, long long right, const char *text,
		     const char *file, int line)
{
	if (!holds)
		cr_assert_fail("%s:%d: expected %s, but they are %lld and %lld", file, line, text,
			       left, right);
}

static bool ring_is_refused(void)
{
	const struct chime_config config = { .backend = CHIME_BACKEND_URING };
	struct chime_pool *pool = NULL;
	const int err = chime_create(&config, &pool);

	if (!err)
		chime_destroy(pool);
	return err == -EOPNOTSUPP;
}

static int run_tests(struct criterion_test_set *tests)
{
	if (backend_under_test() == CHIME_BACKEND_URING && ring_is_refused()) {
		puts("SKIPPED: no test ran, as this system gives no io_uring with futex waits");
		return EXIT_SKIPPED;
	}
	return !criterion_run_all_tests(tests);
}

int main(int argc, char **argv)
{
	struct criterion_test_set *tests = criterion_initialize();
	const int status = criterion_handle_args(argc, argv, true) ? run_tests(tests) : 0;

	criterion_finalize(tests);
	return status;
}
