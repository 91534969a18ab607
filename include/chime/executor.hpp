/* SPDX-License-Identifier: MIT */
/* Scheduling, on a pool or a group. */
#ifndef CHIME_EXECUTOR_HPP
#define CHIME_EXECUTOR_HPP

#include "future.hpp"
#include "options.hpp"

namespace chime
{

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

} // namespace chime

#endif
