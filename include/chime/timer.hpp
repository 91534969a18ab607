/* SPDX-License-Identifier: MIT */
/* A timer that owns its task. */
#ifndef CHIME_TIMER_HPP
#define CHIME_TIMER_HPP

#include "executor.hpp"

namespace chime
{

/* One callable, which can be armed any number of times. Its runs never overlap. */
class timer
{
public:
	timer() noexcept = default;

	/* Not armed. If it is refused, error() and every later call say why. */
	template <class F>
	CHIME_EH_TAG timer(const executor &where, F &&f)
	    : timer(where, task_options(), std::forward<F>(f))
	{
	}

	/* Likewise. Once armed, it repeats if there is a .period. The .delay is not used. */
	template <class F>
	CHIME_EH_TAG timer(const executor &where, task_options options, F &&f) : where_(where)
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
			finish();
			where_ = std::move(other.where_);
			id_ = std::exchange(other.id_, {});
		}
		return *this;
	}

	/*
	 * Cancels, and waits for a run in progress. From that run itself it does not wait, and the
	 * callable lives until the run returns.
	 */
	~timer() { finish(); }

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

	/*
	 * In a serial group, the .done that frees the callable may be waiting for another member.
	 */
	void finish() const noexcept
	{
		if (!where_.may_be_serial_ ||
		    (where_.cancel(id_) == std::errc::device_or_resource_busy &&
		     where_.query(id_).state == CHIME_RUNNING))
			where_.cancel_sync(id_);
	}

	executor where_;
	task_id id_;
};

} // namespace chime

#endif
