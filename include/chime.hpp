/* SPDX-License-Identifier: MIT */
/*
 * chime for C++17, and for C++20's coroutines. It is all inline, over chime.h, whose rules hold.
 *
 * A task's callable takes nothing, and returns void or an int, as a chime_fn does. It is moved or
 * copied in, and destroyed exactly once: as the task ends, or at once if it is refused. One that
 * is trivially copyable, not mutable and no larger than a pointer costs no allocation.
 *
 * An exception from a callable goes to its future. With no future it calls std::terminate(), as in
 * a std::thread. Of chime's own errors only a pool's constructor and future::get() throw.
 *
 * Every object here may outlive its pool.
 */
#ifndef CHIME_HPP
#define CHIME_HPP

#include "chime.h"

#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>

#if defined(__cpp_impl_coroutine) && __has_include(<coroutine>)
#include <coroutine>
#define CHIME_COROUTINES 1
#endif

/* ---- Errors -------------------------------------------------------------- */

namespace chime
{

/* All other errors are errnos. This one also compares equal to std::errc::operation_canceled. */
enum class errc {
	dropped = 1
};

inline std::error_code make_error_code(errc code) noexcept
{
	struct category : std::error_category {
		const char *name() const noexcept override { return "chime"; }
		std::string message(int) const override { return "Task dropped"; }
		std::error_condition default_error_condition(int) const noexcept override
		{
			return std::errc::operation_canceled;
		}
	};
	/* Never destroyed, as a static pool drops its tasks during exit(). */
	alignas(category) static unsigned char room[sizeof(category)];
	static const category *const instance = new (room) category;

	return { static_cast<int>(code), *instance };
}

} // namespace chime

template <> struct std::is_error_code_enum<chime::errc> : std::true_type {
};

namespace chime
{

namespace detail
{

inline std::error_code error_of(int64_t result) noexcept
{
	if (result >= 0)
		return {};
	return { static_cast<int>(0 - static_cast<uint64_t>(result)), std::generic_category() };
}

inline std::error_code task_error(int end, int result) noexcept
{
	if (end == CHIME_DROPPED)
		return errc::dropped;
	return error_of(end == CHIME_CANCELLED ? -ECANCELED : result);
}

inline std::error_code group_error(int end, int result) noexcept
{
	return result == -ETIMEDOUT ? error_of(result) : task_error(end, result);
}

[[noreturn]] inline void die(const char *what, std::error_code error) noexcept
{
	std::fprintf(stderr, "%s: %s\n", what, error.message().c_str());
	std::terminate();
}

[[noreturn]] inline void raise(const char *what, std::error_code error)
{
#ifdef __cpp_exceptions
	throw std::system_error(error, what);
#else
	die(what, error);
#endif
}

} // namespace detail

/* What a scheduling call returns: a task's id, or why it was refused. It owns nothing. */
class task_id
{
public:
	constexpr task_id() noexcept = default;
	constexpr explicit task_id(chime_id id) noexcept : id_(id) {}

	constexpr explicit operator bool() const noexcept { return id_ > 0; }
	std::error_code error() const noexcept { return detail::error_of(id_); }
	constexpr chime_id native_handle() const noexcept { return id_; }

private:
	chime_id id_ = 0;
};

/* ---- Time ---------------------------------------------------------------- */

/* Takes any std::chrono::duration. Rounds up to a nanosecond, and stops at CHIME_FOREVER. */
class duration
{
public:
	constexpr duration() noexcept = default;

	template <class Rep, class Period>
	constexpr duration(std::chrono::duration<Rep, Period> length) noexcept
	{
		constexpr double limit = 9.2e18;
		const double roughly = std::chrono::duration<double, std::nano>(length).count();

		if (roughly > -limit && roughly < limit)
			count_ = std::chrono::ceil<std::chrono::nanoseconds>(length).count();
		else
			count_ = roughly < 0 ? -CHIME_FOREVER : CHIME_FOREVER;
	}

	constexpr int64_t count() const noexcept { return count_; }

private:
	int64_t count_ = 0;
};

inline constexpr std::chrono::nanoseconds forever{ CHIME_FOREVER };

/* A time on a pool's own clock, from executor::now(). */
struct pool_clock;
using time_point = std::chrono::time_point<pool_clock, std::chrono::nanoseconds>;

/* ---- Options ------------------------------------------------------------- */

/*
 * These have the fields of chime.h's structs, with std::chrono for times. Each field has an
 * initializer, so that -Wextra lets a designated initializer skip it. The C structs cannot have
 * those: they would stop being trivial, and a memset() of one would warn under -Wall.
 */
struct config {
	const char *name = nullptr;
	int32_t core_workers = 0; /* as in C, a count of zero is the default: see CHIME_ZERO */
	int32_t max_workers = 0;
	std::optional<duration> keep_alive{};
	int64_t queue_capacity = 0;
	int64_t max_tasks = 0;
	std::optional<duration> block_timeout{};
	duration spin{};
	uint64_t stack_size = 0;
	uint32_t shards = 0;
	uint32_t flags = 0;
	chime_on_full on_full = CHIME_FULL_REJECT;
	chime_clock clock = CHIME_CLOCK_MONOTONIC;
	chime_backend backend = CHIME_BACKEND_AUTO;

	/* The library calls the hooks itself, so their types do not let them throw. */
	void *context = nullptr;
	void (*decorate)(void *context, chime_id id, chime_task *task) noexcept = nullptr;
	void (*before_run)(void *context, chime_id id, void *arg) noexcept = nullptr;
	void (*after_run)(void *context, chime_id id, void *arg, int result) noexcept = nullptr;
	void (*worker_start)(void *context) noexcept = nullptr;
	void (*worker_stop)(void *context) noexcept = nullptr;
	void (*terminated)(void *context) noexcept = nullptr;
	duration slack{};
	void (*wake)(void *context) noexcept = nullptr;

	chime_config native() const noexcept
	{
		const auto time = [](const std::optional<duration> &given) -> int64_t {
			return !given ? 0 : given->count() > 0 ? given->count() : CHIME_ZERO;
		};
		chime_config c{};

		c.name = name;
		c.core_workers = core_workers;
		c.max_workers = max_workers;
		c.keep_alive = time(keep_alive);
		c.queue_capacity = queue_capacity;
		c.max_tasks = max_tasks;
		c.block_timeout = time(block_timeout);
		c.spin = spin.count();
		c.stack_size = stack_size;
		c.shards = shards;
		c.flags = flags;
		c.on_full = on_full;
		c.clock = clock;
		c.backend = backend;
		c.context = context;
		c.decorate = decorate;
		c.before_run = before_run;
		c.after_run = after_run;
		c.worker_start = worker_start;
		c.worker_stop = worker_stop;
		c.terminated = terminated;
		c.slack = slack.count();
		c.wake = wake;
		return c;
	}
};

struct task_options {
	duration delay{};
	duration period{};
	duration slack{};
	duration jitter{};
	int32_t priority = 0;
	uint32_t flags = 0;
	int64_t rank = 0;
	chime_pool *done_on = nullptr; /* where the callable is destroyed and a future gets ready */

	chime_task native(chime_fn run, void *arg, chime_done_fn done = nullptr) const noexcept
	{
		chime_task task{};

		task.run = run;
		task.arg = arg;
		task.done = done;
		task.delay = delay.count();
		task.period = period.count();
		task.slack = slack.count();
		task.jitter = jitter.count();
		task.priority = priority;
		task.flags = flags;
		task.rank = rank;
		task.done_on = done_on;
		return task;
	}
};

struct group_options {
	chime_pool *done_on = nullptr;
	duration timeout = forever; /* zero or less runs out at once */
	int32_t max_running = 0;
	uint32_t flags = 0;

	chime_group native(void *arg = nullptr, chime_done_fn done = nullptr) const noexcept
	{
		chime_group group{};

		group.done = done;
		group.arg = arg;
		group.done_on = done_on;
		if (timeout.count() != CHIME_FOREVER)
			group.timeout = timeout.count() > 0 ? timeout.count() : 1;
		group.max_running = max_running;
		group.flags = flags;
		return group;
	}
};

/* ---- Callables as .run, .arg and .done ----------------------------------- */

namespace detail
{

inline task_options timed(duration delay, uint32_t flags) noexcept
{
	task_options options;

	options.delay = delay;
	options.flags = flags;
	return options;
}

template <class F> int call(F &f)
{
	using result = decltype(f());
	static_assert(std::is_void_v<result> || std::is_same_v<result, int>,
		      "a task returns void or int; for a value, use submit()");

	if constexpr (std::is_void_v<result>) {
		f();
		return 0;
	} else {
		return f();
	}
}

/* Each run gets a copy of .arg, so a callable that changes itself cannot travel in it. */
template <class F>
inline constexpr bool fits_in_arg =
	std::conjunction_v<std::bool_constant<sizeof(F) <= sizeof(void *)>,
			   std::is_trivially_copy_constructible<F>,
			   std::is_trivially_destructible<F>, std::is_invocable<const F &>>;

template <class F> void *pack([[maybe_unused]] F f) noexcept
{
	void *arg = nullptr;

	if constexpr (!std::is_empty_v<F>)
		std::memcpy(&arg, std::addressof(f), sizeof(F));
	return arg;
}

template <class F> int run_packed(void *arg) noexcept
{
	alignas(F) unsigned char bytes[sizeof(F)];

	std::memcpy(bytes, &arg, sizeof(F));
	return detail::call(*std::launder(reinterpret_cast<const F *>(bytes)));
}

struct nothing {
	void operator()(std::error_code = {}) const noexcept {}
};

template <class F, class Done, auto ErrorOf = task_error> struct box {
	F f;
	Done on_end;

	template <class G, class H>
	box(G &&g, H &&h) : f(std::forward<G>(g)), on_end(std::forward<H>(h))
	{
	}

	static int run(void *arg) noexcept { return detail::call(static_cast<box *>(arg)->f); }

	static void done(void *arg, chime_id, chime_state end, int result) noexcept
	{
		box *self = static_cast<box *>(arg);

		self->on_end(ErrorOf(end, result));
		delete self;
	}
};

/* What a task shares with a future or a coroutine. The last to let go deletes it. */
struct shared {
	std::atomic<int> owners{ 1 }; /* [any] */

	virtual ~shared() = default;
	void hold() noexcept { owners.fetch_add(1, std::memory_order_relaxed); }

	void release() noexcept
	{
		/* Pairs with itself: the last owner sees all that the others wrote. */
		if (owners.fetch_sub(1, std::memory_order_acq_rel) == 1)
			delete this;
	}
};

struct releaser {
	void operator()(shared *state) const noexcept { state->release(); }
};

template <class State> using share = std::unique_ptr<State, releaser>;

/*
 * The pool in whose .done this thread is resuming a coroutine. Not inlined, as a compiler may keep
 * a thread-local's address across a co_await.
 */
[[gnu::noinline]] inline chime_pool *&ending_in() noexcept
{
	static thread_local chime_pool *pool;

	return pool;
}

/* [task] the task's callbacks write; others read once they have seen .ended */
template <class T> struct outcome : shared {
	std::optional<std::conditional_t<std::is_void_v<T>, nothing, T>> value; /* [task] */
	std::exception_ptr exception;						/* [task] */
	std::error_code error;							/* [task] */
	std::mutex mutex;
	std::condition_variable changed;
	bool ended = false; /* [mutex] */
};

template <class T, class F> struct promise final : outcome<T> {
	std::optional<F> f; /* [task] */

	template <class G> promise(std::in_place_t, G &&g) : f(std::in_place, std::forward<G>(g)) {}

	void compute()
	{
		if constexpr (std::is_void_v<T>) {
			(*f)();
			this->value.emplace();
		} else {
			this->value.emplace((*f)());
		}
	}

	static int run(void *arg) noexcept
	{
		promise *self = static_cast<promise *>(arg);

		self->exception = nullptr;
#ifdef __cpp_exceptions
		try {
			self->compute();
		} catch (...) {
			self->exception = std::current_exception();
			return -ENOTRECOVERABLE;
		}
#else
		self->compute();
#endif
		return 0;
	}

	static void done(void *arg, chime_id, chime_state end, int result) noexcept
	{
		const share<promise> self(static_cast<promise *>(arg));

		self->f.reset();
		self->error =
			self->exception ? error_of(-ENOTRECOVERABLE) : task_error(end, result);
		/* A .decorate hook may have skipped the run. */
		if (!self->error && !self->value)
			self->error = error_of(-ECANCELED);
		self->mutex.lock();
		self->ended = true;
		self->mutex.unlock();
		self->changed.notify_all();
	}
};

} // namespace detail

/* ---- Futures ------------------------------------------------------------- */

/* The result of executor::submit(). Destroying it neither waits for the task nor cancels it. */
template <class T> class [[nodiscard]] future
{
public:
	future() noexcept = default;

	/* False once it has been moved from, or get() has taken the result. */
	bool valid() const noexcept { return state_ || id_.error(); }

	/* Whether the task has ended or was refused, after waiting up to @timeout for that. */
	bool wait_for(duration timeout) const noexcept
	{
		if (!state_)
			return true;
		std::unique_lock<std::mutex> lock(state_->mutex);
		const auto has_ended = [this] { return state_->ended; };

		/* This very thread may be the one that is to end the task, once we return. */
		if (timeout.count() <= 0 || detail::ending_in() == pool_.get())
			return has_ended();
		/* A condition variable adds the time to a timeout, and could overflow. */
		if (timeout.count() < CHIME_FOREVER / 2)
			return state_->changed.wait_for(
				lock, std::chrono::nanoseconds(timeout.count()), has_ended);
		state_->changed.wait(lock, has_ended);
		return true;
	}

	bool ready() const noexcept { return wait_for({}); }

	/*
	 * Waits until the task has ended and its callable is destroyed. No error means that get()
	 * has a value; std::errc::state_not_recoverable means that it has an exception.
	 */
	std::error_code wait() const noexcept
	{
		if (!state_)
			return id_.error() ? id_.error() : detail::error_of(-EINVAL);
		return wait_for(forever) ? state_->error : detail::error_of(-EDEADLK);
	}

	/* Waits, and takes the value. Throws what the task threw, or else wait()'s error. */
	T get()
	{
		if (!wait_for(forever))
			detail::raise("chime::future::get", detail::error_of(-EDEADLK));
		const future taken = std::exchange(*this, {});

		if (taken.state_ && taken.state_->exception)
			std::rethrow_exception(std::exchange(taken.state_->exception, nullptr));
		if (const std::error_code error = taken.wait())
			detail::raise("chime::future::get", error);
		if constexpr (!std::is_void_v<T>)
			return std::move(*taken.state_->value);
	}

	/* As chime_cancel(). A run in progress is asked to stop, and still gives its result. */
	std::error_code cancel() const noexcept
	{
		return detail::error_of(chime_cancel(pool_.get(), id_.native_handle()));
	}

private:
	friend class executor;

	std::shared_ptr<chime_pool> pool_;
	detail::share<detail::outcome<T>> state_;
	task_id id_;
};

/* ---- Scheduling ---------------------------------------------------------- */

/* Where tasks go: a pool, or a group of one. Both derive from this. A copy owns neither. */
class executor
{
public:
	executor() noexcept = default;

	/* For a pool that C code owns. That pool must outlive all that is made from this. */
	explicit executor(chime_pool *native) noexcept : pool_(std::shared_ptr<void>(), native)
	{
		chime_config settings;

		if (chime_get_config(native, &settings) == 0)
			clock_ = settings.clock;
	}

	template <class F> task_id post(F &&f) const { return post({}, std::forward<F>(f)); }

	template <class F> task_id post(const task_options &options, F &&f) const
	{
		using stored = std::decay_t<F>;

		if constexpr (detail::fits_in_arg<stored>)
			return schedule(options.native(detail::run_packed<stored>,
						       detail::pack<stored>(f)));
		else
			return post(options, std::forward<F>(f), detail::nothing());
	}

	/* Unless the task is refused, @done(std::error_code) is called once, as a .done is. */
	template <class F, class Done>
	task_id post(const task_options &options, F &&f, Done &&done) const
	{
		using box = detail::box<std::decay_t<F>, std::decay_t<Done>>;
		box *arg = new (std::nothrow) box(std::forward<F>(f), std::forward<Done>(done));
		const task_id id =
			arg ? schedule(options.native(box::run, arg, box::done)) : task_id(-ENOMEM);

		if (!id)
			delete arg;
		return id;
	}

	template <class F> task_id after(duration delay, F &&f) const
	{
		return post(detail::timed(delay, CHIME_TIMER), std::forward<F>(f));
	}

	template <class Clock, class Duration, class F>
	task_id at(std::chrono::time_point<Clock, Duration> time, F &&f) const
	{
		return post(detail::timed(to_pool_time(time).time_since_epoch(), CHIME_ABSOLUTE),
			    std::forward<F>(f));
	}

	/* As chime_every(). */
	template <class F> task_id every(duration period, F &&f) const
	{
		task_options options =
			detail::timed(period, CHIME_SKIP_MISSED | CHIME_IGNORE_FAILURE);

		options.period = period;
		return post(options, std::forward<F>(f));
	}

	/* @f may return anything. If it throws, the task fails. A refusal is in the future too. */
	template <class F> auto submit(F &&f) const { return submit({}, std::forward<F>(f)); }

	template <class F> auto submit(const task_options &options, F &&f) const
	{
		using value = std::decay_t<std::invoke_result_t<std::decay_t<F> &>>;
		using promise = detail::promise<value, std::decay_t<F>>;
		detail::share<promise> state(new (std::nothrow)
						     promise(std::in_place, std::forward<F>(f)));
		future<value> result;

		result.id_ = share_with_task(options, state.get());
		if (result.id_) {
			result.pool_ = pool_;
			result.state_ = std::move(state);
		}
		return result;
	}

	/* As the C calls of the same names. */
	std::error_code cancel(task_id id) const noexcept
	{
		return detail::error_of(chime_cancel(pool_.get(), id.native_handle()));
	}

	std::error_code cancel_sync(task_id id) const noexcept
	{
		return detail::error_of(chime_cancel_sync(pool_.get(), id.native_handle()));
	}

	std::error_code reset(task_id id, duration delay) const noexcept
	{
		return detail::error_of(
			chime_reset(pool_.get(), id.native_handle(), delay.count()));
	}

	time_point now() const noexcept
	{
		return time_point(std::chrono::nanoseconds(chime_now(pool_.get())));
	}

	/* Exact if the pool has that clock. Otherwise it is as far from now as @time is. */
	template <class Clock, class Duration>
	time_point to_pool_time(std::chrono::time_point<Clock, Duration> time) const noexcept
	{
		int64_t count = duration(time.time_since_epoch()).count();

		if constexpr (!std::is_same_v<Clock, pool_clock>)
			if (!has_clock<Clock>() && count != CHIME_FOREVER)
				count = rebase(count, Clock::now().time_since_epoch());
		return time_point(std::chrono::nanoseconds(count));
	}

	/* The pool, for the calls of chime.h. */
	chime_pool *native_handle() const noexcept { return pool_.get(); }

private:
	friend class pool;
	friend class group;
	friend class awaitable;

	template <class Clock> bool has_clock() const noexcept
	{
		if (std::is_same_v<Clock, std::chrono::steady_clock>)
			return clock_ == CHIME_CLOCK_MONOTONIC;
		return std::is_same_v<Clock, std::chrono::system_clock> &&
		       clock_ == CHIME_CLOCK_REALTIME;
	}

	/* The pool's clock is read after the other, so the result is never early. */
	int64_t rebase(int64_t time, duration other_now) const noexcept
	{
		int64_t left = 0;

		if (time > other_now.count() &&
		    __builtin_sub_overflow(time, other_now.count(), &left))
			return CHIME_FOREVER;
		if (__builtin_add_overflow(chime_now(pool_.get()), left, &time))
			return CHIME_FOREVER;
		return time;
	}

	task_id schedule(chime_task task) const noexcept
	{
		task.group = group_;
		return task_id(group_ < 0 ? group_ : chime_schedule(pool_.get(), &task));
	}

	template <class State>
	task_id share_with_task(const task_options &options, State *state) const noexcept
	{
		if (!state)
			return task_id(-ENOMEM);
		state->hold();
		const task_id id = schedule(options.native(State::run, state, State::done));

		/* The caller still owns it, so this is never the last share. */
		if (!id)
			state->owners.fetch_sub(1, std::memory_order_relaxed);
		return id;
	}

	/* Shared, so that a stopped pool is there to refuse the calls of what outlives it. */
	std::shared_ptr<chime_pool> pool_;
	chime_id group_ = 0; /* or the error of a group that did not open */
	uint32_t clock_ = CHIME_CLOCK_MONOTONIC;
};

/* ---- Pools --------------------------------------------------------------- */

class pool : public executor
{
public:
	pool() : pool(config()) {}

	/* Throws std::system_error; with -fno-exceptions, terminates. */
	explicit pool(const config &settings)
	{
		if (const std::error_code error = create(settings))
			detail::raise("chime::pool", error);
	}

	/* After an error, every call on it gets std::errc::invalid_argument. */
	pool(const config &settings, std::error_code &error) { error = create(settings); }

	pool(pool &&) noexcept = default;

	pool &operator=(pool &&other) noexcept
	{
		if (this != &other) {
			finish();
			executor::operator=(std::move(other));
		}
		return *this;
	}

	/*
	 * Drops the pending tasks, asks the running ones to stop, and waits for them. From one of
	 * the pool's own callbacks that wait could never end, so it says so and terminates.
	 */
	~pool() { finish(); }

	/* As chime_shutdown() and chime_shutdown_now(): neither waits. */
	std::error_code shutdown(unsigned int flags = 0) const noexcept
	{
		return detail::error_of(chime_shutdown(native_handle(), flags));
	}

	std::error_code stop() const noexcept
	{
		return detail::error_of(chime_shutdown_now(native_handle(), nullptr, nullptr));
	}

	/* Shuts down, and waits for all tasks. With no workers, it runs them on this thread. */
	std::error_code join(unsigned int flags = 0) const noexcept
	{
		if (chime_await_termination(native_handle(), 0) == -EDEADLK)
			return detail::error_of(-EDEADLK);
		if (const std::error_code error = shutdown(flags))
			return error;
		while (run(forever) >= 0)
			continue;
		return detail::error_of(chime_await_termination(native_handle(), CHIME_FOREVER));
	}

	/* As the C calls of the same names. */
	std::error_code wait_idle(duration timeout = forever) const noexcept
	{
		return detail::error_of(chime_wait_idle(native_handle(), timeout.count()));
	}

	std::error_code advance(duration length) const noexcept
	{
		return detail::error_of(chime_advance(native_handle(), length.count()));
	}

	int run(duration timeout = {}, int limit = 0) const noexcept
	{
		return chime_run(native_handle(), timeout.count(), limit);
	}

private:
	std::error_code create(const config &settings)
	{
		const chime_config native = settings.native();
		chime_pool *made = nullptr;
		const int result = chime_create(&native, &made);

		if (result == 0)
			pool_.reset(made, chime_destroy);
		clock_ = native.clock;
		return detail::error_of(result);
	}

	void finish() noexcept
	{
		if (!stop() && chime_await_termination(native_handle(), CHIME_FOREVER) == -EDEADLK)
			detail::die("chime::pool destroyed in one of its own callbacks",
				    detail::error_of(-EDEADLK));
	}
};

/* ---- Timers -------------------------------------------------------------- */

/* One callable, which can be armed any number of times. Its runs never overlap. */
class timer
{
public:
	timer() noexcept = default;

	/* Not armed. If it is refused, error() and every later call say why. */
	template <class F>
	timer(const executor &where, F &&f) : timer(where, task_options(), std::forward<F>(f))
	{
	}

	/* Likewise. Once armed, it repeats if there is a .period. The .delay is not used. */
	template <class F> timer(const executor &where, task_options options, F &&f) : where_(where)
	{
		options.delay = forever;
		options.flags |= CHIME_IGNORE_FAILURE;
		if (!options.period.count())
			options.flags |= CHIME_REUSABLE;
		id_ = where_.post(options, std::forward<F>(f));
	}

	timer(timer &&other) noexcept
	    : where_(std::move(other.where_)), id_(std::exchange(other.id_, {}))
	{
	}

	timer &operator=(timer &&other) noexcept
	{
		if (this != &other) {
			where_.cancel_sync(id_);
			where_ = std::move(other.where_);
			id_ = std::exchange(other.id_, {});
		}
		return *this;
	}

	/*
	 * Cancels, and waits for a run in progress. From that run itself it does not wait, and the
	 * callable lives until the run returns.
	 */
	~timer() { where_.cancel_sync(id_); }

	/* As chime_reset(), chime_reset_at() and chime_expedite(). */
	std::error_code expires_after(duration delay) const noexcept
	{
		return apply(chime_reset, delay.count());
	}

	template <class Clock, class Duration>
	std::error_code expires_at(std::chrono::time_point<Clock, Duration> time) const noexcept
	{
		return apply(chime_reset_at, where_.to_pool_time(time).time_since_epoch().count());
	}

	std::error_code expires_within(duration delay) const noexcept
	{
		return apply(chime_expedite, delay.count());
	}

	/* Disarms it until the next of those. A run in progress goes on. */
	std::error_code cancel() const noexcept { return expires_after(forever); }

	std::error_code error() const noexcept { return id_.error(); }
	task_id id() const noexcept { return id_; }

private:
	std::error_code apply(decltype(chime_reset) call, int64_t time) const noexcept
	{
		const chime_id task = id_.native_handle();

		return detail::error_of(task < 0 ? task : call(where_.native_handle(), task, time));
	}

	executor where_;
	task_id id_;
};

/* ---- Groups -------------------------------------------------------------- */

/* Owns the tasks, timers, groups and waiting coroutines that are scheduled through it. */
class group : public executor
{
public:
	group() noexcept = default;

	/* In a pool. If it is refused, error() and every later call say why. */
	explicit group(const pool &parent) noexcept : group(parent, {}) {}

	/* In a pool or in another group. */
	group(const executor &parent, const group_options &options) noexcept : executor(parent)
	{
		open(options.native());
	}

	/* Unless it is refused, @done(std::error_code) is called once, after the last member. */
	template <class Done>
	group(const executor &parent, const group_options &options, Done &&done) : executor(parent)
	{
		using box = detail::box<detail::nothing, std::decay_t<Done>, detail::group_error>;
		box *arg = new (std::nothrow) box(detail::nothing(), std::forward<Done>(done));

		if (!arg)
			group_ = -ENOMEM;
		else if (!open(options.native(arg, box::done)))
			delete arg;
	}

	group(group &&) noexcept = default;

	group &operator=(group &&other) noexcept
	{
		if (this != &other) {
			finish();
			executor::operator=(std::move(other));
		}
		return *this;
	}

	/* Cancels the members, and waits for them. From a member's callback it does not wait. */
	~group() { finish(); }

	/* Closes it and waits for its end. Returns how it ended, as @done is told. */
	std::error_code join() const noexcept
	{
		/* Here and below, a close may call @done, which may destroy this object. */
		const executor self = *this;
		int result = 0;

		if (const std::error_code refusal = close())
			return refusal;
		const int end =
			chime_wait(self.native_handle(), self.group_, CHIME_FOREVER, &result);

		return end < 0 ? detail::error_of(end) : detail::group_error(end, result);
	}

	/* Lets it end when it has no members. A timer is a member until it is destroyed. */
	std::error_code close() const noexcept
	{
		if (group_ < 0)
			return error();
		const int result = chime_group_close(native_handle(), group_);

		return detail::error_of(result == -ENOENT ? 0 : result);
	}

	/* Closes it, and lets the members go on without this object, which is then empty. */
	void detach() noexcept
	{
		const executor gone = std::exchange<executor>(*this, {});

		chime_release(gone.native_handle(), gone.group_);
		chime_group_close(gone.native_handle(), gone.group_);
	}

	using executor::cancel;

	/* Cancels the members, and does not wait for those that run. */
	std::error_code cancel() const noexcept { return group_ < 0 ? error() : cancel(id()); }

	/* Sets or moves the timeout. */
	std::error_code expires_after(duration delay) const noexcept
	{
		return group_ < 0 ? error() : reset(id(), delay);
	}

	std::error_code error() const noexcept { return id().error(); }
	task_id id() const noexcept { return task_id(group_); }

private:
	bool open(chime_group native) noexcept
	{
		native.group = group_;
		native.flags |= CHIME_KEEP;
		if (group_ >= 0)
			group_ = chime_group_open(native_handle(), &native);
		return group_ > 0;
	}

	void finish() noexcept
	{
		cancel_sync(id());
		chime_release(native_handle(), group_);
	}
};

/* ---- Inside a task ------------------------------------------------------- */

namespace this_task
{

inline task_id id() noexcept
{
	return task_id(chime_self());
}

inline bool stop_requested() noexcept
{
	return chime_stop_requested();
}

/* Blocks the thread, as chime_sleep() does. */
inline std::error_code sleep_for(duration length) noexcept
{
	return detail::error_of(chime_sleep(length.count()));
}

} // namespace this_task

/* ---- Coroutines ---------------------------------------------------------- */

#ifdef CHIME_COROUTINES

/*
 * A co_await of this resumes the coroutine exactly once, and gives a std::error_code:
 *   none       it goes on as the run of a task, in the pool or the group
 *   a refusal  it goes on at once, where it was
 *   cancelled  or dropped: it goes on in the task's .done, and so inside the call that ended the
 *              task. It should clean up and return. A join() of its pool or group, or a wait for a
 *              future of the pool, gets std::errc::resource_deadlock_would_occur.
 * Destroying a coroutine that waits here cancels the task; nothing may be resuming it meanwhile.
 */
class [[nodiscard]] awaitable
{
public:
	awaitable(executor where, const task_options &options) noexcept
	    : where_(std::move(where)), options_(options)
	{
	}

	awaitable(awaitable &&) noexcept = default;

	~awaitable()
	{
		if (state_ && state_->take())
			where_.cancel(task_id(state_->id.load(std::memory_order_relaxed)));
	}

	bool await_ready() const noexcept { return false; }

	/* Not inlined, or clang may keep its locals in the frame, which another thread can free. */
	[[gnu::noinline]] bool await_suspend(std::coroutine_handle<> coroutine) noexcept
	{
		const executor where = where_;
		state *const made = new (std::nothrow) state(coroutine, where);

		state_.reset(made);
		if (!made)
			return false;
		made->hold();
		const detail::share<state> held(made);
		state *outer = std::exchange(suspending(), held.get());
		const task_id id = where.share_with_task(options_, held.get());

		/* From here on the coroutine may have been resumed, and this object destroyed. */
		suspending() = outer;
		held->id.store(id.native_handle(), std::memory_order_relaxed);
		if (id)
			return !held->goes_on;
		held->take();
		held->error = id.error();
		return false;
	}

	[[nodiscard]] std::error_code await_resume() const noexcept
	{
		return state_ ? state_->error : detail::error_of(-ENOMEM);
	}

private:
	/* Apart from the frame, which may be gone by the time of .done. */
	struct state final : detail::shared {
		std::atomic<void *> coroutine; /* [any] until one caller of take() gets it */
		std::atomic<chime_id> id{ 0 }; /* [any] */
		std::error_code error;	       /* [that caller] */
		bool goes_on = false;	       /* [the suspending thread] it is not to suspend */
		chime_pool *const owner;
		const bool is_member;

		state(std::coroutine_handle<> handle, const executor &where) noexcept
		    : coroutine(handle.address()), owner(where.native_handle()),
		      is_member(where.group_ != 0)
		{
		}

		std::coroutine_handle<> take() noexcept
		{
			return std::coroutine_handle<>::from_address(coroutine.exchange(nullptr));
		}

		/*
		 * A full queue may run or drop the task inside await_suspend(), where to resume
		 * would deepen the stack at each turn of a loop. But a member must run inside its
		 * task.
		 */
		void resume(std::error_code result) noexcept
		{
			const std::coroutine_handle<> handle = take();

			if (!handle)
				return;
			error = result;
			if (suspending() == this && (result || !is_member))
				goes_on = true;
			else
				handle.resume();
		}

		static int run(void *arg) noexcept
		{
			static_cast<state *>(arg)->resume({});
			return 0;
		}

		static void done(void *arg, chime_id, chime_state end, int result) noexcept
		{
			const detail::share<state> self(static_cast<state *>(arg));
			const std::error_code why = detail::task_error(end, result);
			chime_pool *outer = std::exchange(detail::ending_in(), self->owner);

			/* If it still waits, there was no run, whatever a .decorate hook says. */
			self->resume(why ? why : detail::error_of(-ECANCELED));
			detail::ending_in() = outer;
		}
	};

	static state *&suspending() noexcept
	{
		static thread_local state *innermost;

		return innermost;
	}

	executor where_;
	task_options options_;
	detail::share<state> state_;
};

/* Moves the coroutine to a pool or a group, through its queue. */
inline awaitable resume_on(const executor &where) noexcept
{
	return { where, {} };
}

/* These hold no thread meanwhile. */
inline awaitable sleep_for(const executor &where, duration delay) noexcept
{
	return { where, detail::timed(delay, CHIME_TIMER) };
}

template <class Clock, class Duration>
awaitable sleep_until(const executor &where, std::chrono::time_point<Clock, Duration> time) noexcept
{
	return { where,
		 detail::timed(where.to_pool_time(time).time_since_epoch(), CHIME_ABSOLUTE) };
}

#endif /* CHIME_COROUTINES */

} // namespace chime

#endif /* CHIME_HPP */
