/* SPDX-License-Identifier: MIT */
/* chime::task, the type of a coroutine, and how spawn() makes a chime task of one. */
#ifndef CHIME_TASK_HPP
#define CHIME_TASK_HPP

#include "waits.hpp"

#include <concepts>

/* For a template that is a coroutine, which clang 14 cannot compile with -fsanitize=function. */
#ifdef __clang__
#define CHIME_COROUTINE CHIME_EH_TAG [[clang::no_sanitize("function")]]
#else
#define CHIME_COROUTINE CHIME_EH_TAG
#endif

namespace chime
{

namespace detail
{

/* The base of the awaiters that take their branch from await_transform(). */
struct on_branch {
	branch *on = nullptr;
};

template <class T> class task_wait;

struct frame {
	branch *on = nullptr;
	std::coroutine_handle<> caller; /* null for the first of a branch */
	std::exception_ptr exception;

	struct return_to_caller : std::suspend_always {
		template <class Promise>
		void await_suspend(std::coroutine_handle<Promise> self) const noexcept
		{
			self.promise().on->next = self.promise().caller;
		}
	};

	std::suspend_always initial_suspend() const noexcept { return {}; }
	return_to_caller final_suspend() const noexcept { return {}; }
	void unhandled_exception() noexcept { exception = std::current_exception(); }

	template <class T> task_wait<T> await_transform(task<T> &inner) noexcept
	{
		return { *on, std::move(inner) };
	}

	template <class T> task_wait<T> await_transform(task<T> &&inner) noexcept
	{
		return { *on, std::move(inner) };
	}

	template <class T> value_wait<T> await_transform(future<T> &awaited) noexcept
	{
		return { *on, awaited };
	}

	template <class T> value_wait<T> await_transform(future<T> &&awaited) noexcept
	{
		return { *on, awaited };
	}

	struct end_wait final : future_wait {
		using future_wait::future_wait;
	};

	end_wait await_transform(future_base::end end) noexcept { return { *on, end.of }; }
	event_wait await_transform(const event &awaited) noexcept { return { *on, awaited }; }

	sleep_wait await_transform(delay time) noexcept
	{
		return { *on, time.deadline(*on->owner) };
	}

	template <class TimePoint> sleep_wait await_transform(moment<TimePoint> time) noexcept
	{
		return { *on, time.deadline(*on->owner) };
	}

	template <std::derived_from<on_branch> Awaiter>
	Awaiter await_transform(Awaiter awaiter) const noexcept
	{
		awaiter.on = on;
		return awaiter;
	}
};

template <class T> struct frame_with : frame {
	std::optional<T> value;

	template <class U = T> void return_value(U &&result)
	{
		value.emplace(std::forward<U>(result));
	}
};

template <> struct frame_with<void> : frame {
	void return_void() const noexcept {}
};

/* The library's way into a task. */
struct task_access {
	/* Makes it the next that @on resumes, and @caller the one after. */
	template <class T>
	static void start(task<T> &work, branch &on, std::coroutine_handle<> caller = {}) noexcept
	{
		work.handle_.promise().on = &on;
		work.handle_.promise().caller = caller;
		on.next = work.handle_;
	}

	template <class T> static frame &frame_of(task<T> &work) noexcept
	{
		return work.handle_.promise();
	}

	template <class T> CHIME_EH_TAG static void check(const task<T> &work)
	{
		if (!work.valid())
			raise("chime::task", error_of(-EINVAL));
	}

	/* Of one that has ended. */
	template <class T> CHIME_EH_TAG static T take(task<T> &work)
	{
		check(work);
		if (std::exception_ptr &thrown = work.handle_.promise().exception)
			std::rethrow_exception(std::exchange(thrown, nullptr));
		if constexpr (!std::is_void_v<T>)
			return std::move(*work.handle_.promise().value);
	}
};

} // namespace detail

/*
 * A coroutine that starts when it is spawned or awaited, which uses it up. It can co_await another
 * task, sleep_for(length), sleep_until(time), an event, a future, and what when.hpp has. Anything
 * else might resume it outside its pool, and does not compile.
 */
template <class T> class [[nodiscard]] task
{
	static_assert(!std::is_reference_v<T>, "return a pointer or a std::reference_wrapper");

public:
	struct promise_type : detail::frame_with<T> {
		task get_return_object() noexcept { return task(handle::from_promise(*this)); }
	};

	task() noexcept = default;
	task(task &&other) noexcept : handle_(std::exchange(other.handle_, {})) {}

	task &operator=(task other) noexcept
	{
		std::swap(handle_, other.handle_);
		return *this;
	}

	~task()
	{
		if (handle_)
			handle_.destroy();
	}

	bool valid() const noexcept { return static_cast<bool>(handle_); }

private:
	friend struct detail::task_access;
	using handle = std::coroutine_handle<promise_type>;

	explicit task(handle coroutine) noexcept : handle_(coroutine) {}

	handle handle_;
};

namespace detail
{

template <class T> class task_wait
{
public:
	task_wait(branch &on, task<T> inner) noexcept : on_(on), inner_(std::move(inner)) {}

	bool await_ready() const noexcept { return !inner_.valid(); }

	void await_suspend(std::coroutine_handle<> caller) noexcept
	{
		task_access::start(inner_, on_, caller);
	}

	CHIME_EH_TAG T await_resume() { return task_access::take(inner_); }

private:
	branch &on_;
	task<T> inner_;
};

/* ---- Work: a task, anything else that a task can await, or a callable that returns one ---- */

template <class Work> struct result_of_work {
	using type = decltype(std::declval<frame &>()
				      .await_transform(std::declval<Work>())
				      .await_resume());
};

template <class Work>
requires std::is_invocable_v<Work &>
struct result_of_work<Work> : result_of_work<std::invoke_result_t<Work &>> {
};

template <class Work> using result_of = typename result_of_work<Work>::type;

template <class T> task<T> as_task(task<T> work) noexcept
{
	return work;
}

/* g++ warns if a frame holds a lambda of a static function. */
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

/* A lambda's captures are in the lambda, which therefore lives in this frame. */
template <class Work> CHIME_COROUTINE task<result_of<Work>> as_task(Work work)
{
	if constexpr (std::is_invocable_v<Work &>)
		co_return co_await work();
	else
		co_return co_await work;
}

#pragma GCC diagnostic pop

/* ---- spawn() ---- */

template <class T> struct coroutine final : outcome<T> {
	driver runs;
	task<T> body; /* [task] empty once it has ended */

	coroutine(task<T> work, chime_pool *pool, uint32_t clock) noexcept
	    : runs(pool, clock), body(std::move(work))
	{
	}

	int give_up(int reason) noexcept
	{
		body = {};
		this->error = reason == -ESHUTDOWN ? errc::dropped : error_of(reason);
		return this->table->result_of_giving_up(reason);
	}

	CHIME_EH_TAG int step() noexcept
	{
		const int reason = chime_stop_reason();

		if (!runs.has_started()) {
			/* To start now would be to start past any limit. */
			if (reason)
				return give_up(reason);
			runs.trunk.task = chime_self();
			task_access::start(body, runs.trunk);
			runs.start(runs.trunk);
		}
		if (!runs.run(reason))
			return runs.suspend();
		const int result = this->compute([this] { return task_access::take(body); });

		body = {};
		return result && result != threw ? give_up(result) : result;
	}

	CHIME_EH_TAG static int run(void *arg) noexcept
	{
		coroutine *const self = state_of<coroutine>(arg);

		return self->body.valid() ? self->step() : 0;
	}

	static void done(void *arg, chime_id, chime_state end, int result) noexcept
	{
		coroutine *const self = state_of<coroutine>(arg);

		self->body = {};
		self->settle(end, result, self->value.has_value());
		self->release();
	}
};

template <class Work> struct spawned {
	using value = result_of<Work>;

	CHIME_EH_TAG static future<value> start(const executor &where, task_options options,
						Work work)
	{
		using state = coroutine<value>;
		task<value> body = detail::as_task(std::move(work));
		future<value> result;

		options.flags |= CHIME_SUSPENDED;
		if (body.valid())
			where.start(result, options, state::run,
				    new (std::nothrow) state(std::move(body), where.native_handle(),
							     where.clock_),
				    state::done);
		else
			where.refuse(result, -EINVAL);
		return result;
	}
};

} // namespace detail

} // namespace chime

#endif
