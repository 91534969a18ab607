/* SPDX-License-Identifier: MIT */
/* What the C++ tests share. Not Criterion, whose C++ side needs exceptions and compiles slowly. */
#ifndef CHIME_TESTS_CPP_HARNESS_HPP
#define CHIME_TESTS_CPP_HARNESS_HPP

#include <chime.hpp>

#include "package/check.h"

#include <climits>
#include <csignal>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace std::chrono_literals;

struct test_case {
	static inline test_case *first, **last = &first;
	const char *name;
	void (*body)();
	test_case *next = nullptr;

	test_case(const char *its_name, void (*its_body)()) : name(its_name), body(its_body)
	{
		*std::exchange(last, &next) = this;
	}
};

#define TEST(name)                                                                                 \
	static void name();                                                                        \
	static test_case name##_case(#name, name);                                                 \
	static void name()

/* This thread's calls of operator new, and whether the one that may fail does. See main.cc. */
inline thread_local int allocations;
inline thread_local bool out_of_memory;

/* A move-only capture. After each test none may be alive, and none destroyed twice. */
class token
{
public:
	static inline std::atomic<int> alive;

	token() { alive++; }
	token(token &&other) noexcept : owns_(std::exchange(other.owns_, false)) {}
	~token() { alive -= owns_; }

private:
	bool owns_ = true;
};

inline std::atomic<int> plain_calls;

inline void plain_function()
{
	plain_calls++;
}

/* No workers, and the manual clock: all runs on the test's thread. */
inline chime::config manual()
{
	chime::config config;

	config.max_workers = CHIME_ZERO;
	config.clock = CHIME_CLOCK_MANUAL;
	return config;
}

/* The same, with room for one queued task. */
inline chime::config narrow(chime_on_full on_full)
{
	chime::config config = manual();

	config.queue_capacity = 1;
	config.on_full = on_full;
	return config;
}

inline chime::task_options delayed(chime::duration delay)
{
	chime::task_options options;

	options.delay = delay;
	return options;
}

inline const std::error_code refused_by_shutdown(ESHUTDOWN, std::generic_category());
inline const std::error_code no_outcome(EINPROGRESS, std::generic_category());

/* main.cc's alarm ends a wait that is in vain. */
inline void await(const std::atomic<bool> &flag)
{
	while (!flag)
		usleep(100);
}

/* A run that lasts until it is asked to stop, and a little longer. */
struct long_run {
	std::atomic<bool> started{ false };
	bool finished = false; /* plain, so that ThreadSanitizer sees whether a wait orders it */

	void operator()()
	{
		started = true;
		CHECK(chime::this_task::sleep_for(chime::forever) == std::errc::operation_canceled);
		CHECK(chime::this_task::stop_requested());
		usleep(2000);
		finished = true;
	}
};

#ifdef __cpp_exceptions
/* The int that @body throws, or zero. */
template <class F> int int_from(F body)
{
	try {
		body();
	} catch (int thrown) {
		return thrown;
	}
	return 0;
}

inline int int_in(const std::exception_ptr &thrown)
{
	return thrown ? int_from([&thrown] { std::rethrow_exception(thrown); }) : 0;
}
#endif

/* What @body(fd) writes. */
template <class F> std::string written(F body)
{
	const int fd = memfd_create("written", 0);
	std::string text(1 << 16, 0);

	body(fd);
	text.resize(pread(fd, text.data(), text.size(), 0));
	close(fd);
	return text;
}

inline bool has(const std::string &text, const char *part)
{
	return text.find(part) != text.npos;
}

[[gnu::noinline]] inline void *stack_depth()
{
	return __builtin_frame_address(0);
}

/* Whether @body, in a child, aborts after saying @words. */
inline bool terminates(void (*body)(), const char *words)
{
	char said[4096] = "";
	int ends[2], status = 0;
	size_t length = 0;

	CHECK(pipe(ends) == 0);
	const pid_t child = fork();

	if (child == 0) {
		alarm(60);
		dup2(ends[1], STDERR_FILENO);
		body();
		_exit(0);
	}
	close(ends[1]);
	for (ssize_t got; (got = read(ends[0], said + length, sizeof(said) - 1 - length)) > 0;)
		length += got;
	close(ends[0]);
	CHECK(waitpid(child, &status, 0) == child);
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT && std::strstr(said, words);
}

/* Moves @from's pending tasks to @to, as C code would. */
inline int64_t take_back(chime::pool &from, chime::pool &to)
{
	const auto move = [](void *pool, const chime_task *task) {
		CHECK(chime_schedule(static_cast<chime_pool *>(pool), task) > 0);
	};

	return chime_shutdown_now(from.native_handle(), move, to.native_handle());
}

/* A pool whose .decorate wraps each task, and calls its .run as often as *@calls says. */
inline chime::config decorating(int *calls)
{
	struct wrapped {
		chime_task task;
		int calls;
	};
	chime::config config = manual();

	config.context = calls;
	config.decorate = [](void *context, chime_id, chime_task *task) noexcept {
		task->arg = new wrapped{ *task, *static_cast<int *>(context) };
		task->run = [](void *arg) {
			for (auto *inner = static_cast<wrapped *>(arg); inner->calls--;)
				inner->task.run(inner->task.arg);
			return 0;
		};
		task->done = [](void *arg, chime_id id, chime_state end, int result) {
			const auto *inner = static_cast<wrapped *>(arg);

			if (inner->task.done)
				inner->task.done(inner->task.arg, id, end, result);
			delete inner;
		};
	};
	return config;
}

#endif
