/* SPDX-License-Identifier: MIT */
/*
 * The tests of chime.hpp. They are one translation unit, since the standard headers take much of
 * the time. An argument picks the tests whose names contain it.
 */
#include "futures.hpp"
#include "groups.hpp"
#include "inside.hpp"
#include "limits.hpp"
#include "options.hpp"
#include "parallel.hpp"
#include "pools.hpp"
#include "tasks.hpp"
#include "timers.hpp"

#if __cplusplus >= 202002L
#include "coroutines.hpp"
#ifdef __cpp_exceptions
#include "exceptions.hpp"
#include "gateway.hpp"
#include "guide.hpp"
#include "requests.hpp"
#endif
#endif

#ifdef CHIME_TEST_PLUGIN
#include "mixing.hpp"
#endif

#define EXIT_SKIPPED 77

/* operator new, by --wrap: a replacement would clash with the sanitizers' own. */
extern "C" {
void *__real__Znwm(size_t size);
void *__real__ZnwmRKSt9nothrow_t(size_t size, const std::nothrow_t &tag);

void *__wrap__Znwm(size_t size)
{
	allocations++;
	return __real__Znwm(size);
}

void *__wrap__ZnwmRKSt9nothrow_t(size_t size, const std::nothrow_t &tag)
{
	allocations++;
	return out_of_memory ? nullptr : __real__ZnwmRKSt9nothrow_t(size, tag);
}

int __real_chime_destroy(chime_pool *pool);

int __wrap_chime_destroy(chime_pool *pool)
{
	const int result = __real_chime_destroy(pool);

	pools_freed += pool && result == 0;
	return result;
}
}

static bool backend_is_refused()
{
	std::error_code error;
	const chime::pool pool({}, error);

	return error == std::errc::operation_not_supported;
}

int main(int argc, char **argv)
{
	int passed = 0;

	if (backend_is_refused()) {
		std::puts(
			"SKIPPED: no test ran, as this system gives no io_uring with futex waits");
		return EXIT_SKIPPED;
	}
	for (const test_case *test = test_case::first; test; test = test->next) {
		if (argc > 1 && !std::strstr(test->name, argv[1]))
			continue;
		std::printf("%s\n", test->name);
		std::fflush(stdout);
		alarm(60);
		test->body();
		CHECK(token::alive == 0);
		passed++;
	}
	std::printf("%d passed\n", passed);
	return passed == 0;
}
