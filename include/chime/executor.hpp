/* SPDX-License-Identifier: MIT */
/* Scheduling, on a pool or a group. */
#ifndef CHIME_EXECUTOR_HPP
#define CHIME_EXECUTOR_HPP

#include "future.hpp"
#include "lifetime.hpp"
#include "options.hpp"

namespace chime
{

namespace detail
{
template <class Work> struct spawned; /* see task.hpp */
}

namespace this_task
{
inline executor group(const executor &pool) noexcept;
}

/* What query() gives: chime_status, with std::chrono for times. */
struct task_status {
	std::error_code error; /* if there is one, the rest is zero */
	chime_state state{};
	int result = 0;
	time_point deadline{};
	uint64_t runs = 0;
	std::chrono::nanoseconds elapsed{};
	int32_t thread = 0;
	uint32_t active = 0, waiting = 0;
};

/* Where tasks go: a pool, or a group of one. Both derive from this. A copy owns neither. */
class executor
{
public:
	executor() noexcept = default;

	/* For a pool that C code owns. That pool must outlive all that is made from this. */
	explicit executor(chime_pool *native) noexcept
	    : pool_(std::shared_ptr<void>(), native), table_(&detail::listeners::own())
	{
		chime_config settings;

		if (chime_get_config(native, &settings) == 0)
			clock_ = settings.clock;
	}

	template <class F> CHIME_EH_TAG task_id post(F &&f) const
	{
		return post({}, std::forward<F>(f));
	}

	template <class F> CHIME_EH_TAG task_id post(const task_options &options, F &&f) const
	{
		using stored = std::decay_t<F>;

		if constexpr (detail::fits_in_arg<stored>)
			return post_packed(
				options, detail::run_packed<stored>,
				{ detail::call_packed<stored>, detail::pack<stored>(f) });
		else
			return post(options, std::forward<F>(f), detail::nothing());
	}

	/*
	 * Unless the task is refused, @done(std::error_code) or @done(std::error_code,
	 * std::exception_ptr) is called once, as a .done is.
	 */
	template <class F, class Done>
	CHIME_EH_TAG task_id post(const task_options &options, F &&f, Done &&done) const
	{
		using box = detail::box<std::decay_t<F>, std::decay_t<Done>>;
		box *const arg = new (std::nothrow)
			box(std::forward<F>(f), std::forward<Done>(done), table_);
		const task_id id = schedule_made(options, box::run, arg, box::done);

		if (!id)
			delete arg;
		return id;
	}

	template <class F> CHIME_EH_TAG task_id after(duration delay, F &&f) const
	{
		return post(detail::timed(delay, CHIME_TIMER), std::forward<F>(f));
	}

	template <class Clock, class Duration, class F>
	CHIME_EH_TAG task_id at(std::chrono::time_point<Clock, Duration> time, F &&f) const
	{
		return post(detail::timed(to_pool_time(time).time_since_epoch(), CHIME_ABSOLUTE),
			    std::forward<F>(f));
	}

	/* As chime_every(). */
	template <class F> CHIME_EH_TAG task_id every(duration period, F &&f) const
	{
		task_options options =
			detail::timed(period, CHIME_SKIP_MISSED | CHIME_IGNORE_FAILURE);

		options.period = period;
		return post(options, std::forward<F>(f));
	}

	/* @f may return anything. If it throws, the task fails. A refusal is in the future too. */
	template <class F> CHIME_EH_TAG auto submit(F &&f) const
	{
		return submit({}, std::forward<F>(f));
	}

	template <class F> CHIME_EH_TAG auto submit(const task_options &options, F &&f) const
	{
		using value = std::decay_t<std::invoke_result_t<std::decay_t<F> &>>;
		using promise = detail::promise<value, std::decay_t<F>>;
		static_assert(!detail::is_task<value>, "a coroutine needs spawn()");
		future<value> result;

		start(result, options, promise::run,
		      new (std::nothrow) promise(std::in_place, std::forward<F>(f)), promise::done);
		return result;
	}

	/*
	 * C++20. Runs a chime::task as one task, for its whole life. @work may also be a callable
	 * that returns one, which is kept as long: so pass a lambda itself, and not its result.
	 */
	template <class Work> CHIME_EH_TAG auto spawn(Work work) const
	{
		return spawn({}, std::move(work));
	}

	template <class Work> CHIME_EH_TAG auto spawn(task_options options, Work work) const
	{
		return detail::spawned<Work>::start(*this, options, std::move(work));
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

	std::error_code resume(task_id id) const noexcept
	{
		return detail::error_of(chime_resume(pool_.get(), id.native_handle()));
	}

	task_status query(task_id id) const noexcept
	{
		chime_status c{};
		task_status status;

		status.error = detail::error_of(chime_query(pool_.get(), id.native_handle(), &c));
		status.state = static_cast<chime_state>(c.state);
		status.result = c.result;
		status.deadline = time_point(std::chrono::nanoseconds(c.deadline));
		status.runs = c.runs;
		status.elapsed = std::chrono::nanoseconds(c.elapsed);
		status.thread = c.thread;
		status.active = c.active;
		status.waiting = c.waiting;
		return status;
	}

	time_point now() const noexcept
	{
		return time_point(std::chrono::nanoseconds(chime_now(pool_.get())));
	}

	/* Exact if the pool has that clock. Otherwise it is as far from now as @time is. */
	template <class Clock, class Duration>
	time_point to_pool_time(std::chrono::time_point<Clock, Duration> time) const noexcept
	{
		return time_point(
			std::chrono::nanoseconds(detail::deadline_at(pool_.get(), clock_, time)));
	}

	/* The pool, for the calls of chime.h. */
	chime_pool *native_handle() const noexcept { return pool_.get(); }

private:
	friend class pool;
	friend class group;
	friend class timer;
	friend class awaitable;
	template <class Work> friend struct detail::spawned;
	friend executor this_task::group(const executor &pool) noexcept;

	task_id schedule(chime_task task) const noexcept
	{
		task.group = group_;
		const chime_id id = group_ < 0 ? group_ : chime_schedule(pool_.get(), &task);

		return id > 0 ? task_id(id) : refuse(static_cast<int>(id));
	}

	/* Notes a refusal for the join() that would otherwise report half the work as a success. */
	[[gnu::cold]] task_id refuse(int error) const noexcept
	{
		detail::news told;
		int none = 0;

		told.refusal = error;
		/* A group that cancels its members says why by itself. */
		if (pool_ && error != -ECANCELED)
			table_->tell(group_, told);
		if (pool_ && state_ && (!group_ || error == -ESHUTDOWN) &&
		    detail::is_in_callback_of(pool_.get()))
			state_->refusal.compare_exchange_strong(none, error,
								std::memory_order_relaxed);
		return task_id(error);
	}

	/* The rest is no template, so that each type of callable adds little code. */
	task_id schedule_made(const task_options &options, chime_fn run, void *arg,
			      chime_done_fn done) const noexcept
	{
		return arg ? schedule(options.native(run, arg, done)) : refuse(-ENOMEM);
	}

	/* In .arg there is no room to name another module's table. */
	CHIME_EH_TAG task_id post_packed(const task_options &options, chime_fn run,
					 detail::packed f) const
	{
		if (group_ <= 0 || table_ == &detail::listeners::own())
			return schedule(options.native(run, f.arg));
		return post(options, f, detail::nothing());
	}

	task_id share_with_task(const task_options &options, chime_fn run, detail::shared *state,
				chime_done_fn done) const noexcept
	{
		if (state)
			state->hold();
		const task_id id = schedule_made(options, run, state, done);

		/* The caller still owns it, so this is never the last share. */
		if (state && !id)
			state->owners.fetch_sub(1, std::memory_order_relaxed);
		return id;
	}

	/*
	 * Owns @made, which may be null. The task may destroy this object before the call returns.
	 */
	void start(detail::future_base &result, task_options options, chime_fn run,
		   detail::outcome_base *made, chime_done_fn done) const noexcept
	{
		if (made) {
			made->table = table_;
			made->group = group_;
		}
		options.flags |= CHIME_KEEP;
		result.pool_ = pool_;
		result.id_ = share_with_task(options, run, made, done);
		if (result.id_)
			result.state_.reset(made);
		else
			delete made;
	}

	void refuse(detail::future_base &result, int error) const noexcept
	{
		result.id_ = refuse(error);
	}

	std::shared_ptr<chime_pool> pool_;    /* see lifetime.hpp */
	detail::pool_state *state_ = nullptr; /* lives as long; null for a pool that C code owns */
	detail::listeners *table_ = nullptr;
	chime_id group_ = 0; /* or the error of a group that did not open */
	uint32_t clock_ = CHIME_CLOCK_MONOTONIC;
	bool may_be_serial_ = false; /* under a .max_running of 1 */
};

} // namespace chime

#endif
