/* SPDX-License-Identifier: MIT */
/* Durations and time points. No conversion here overflows or makes a time earlier. */
#ifndef CHIME_TIME_HPP
#define CHIME_TIME_HPP

#include "../chime.h"

#include <chrono>
#include <limits>
#include <type_traits>

namespace chime
{

namespace detail
{

/* Nanoseconds, with room for the epoch of any clock. */
__extension__ typedef __int128 wide;

/* The double for 0.1 is a little above a tenth. So small an excess is no reason to round up. */
constexpr wide round_up(long double exact) noexcept
{
	const wide whole = static_cast<wide>(exact);
	const long double excess = exact - static_cast<long double>(whole);

	return whole + (excess > 1e-3L ||
			(excess > 0 && excess > exact * std::numeric_limits<double>::epsilon()));
}

/* std::chrono::ceil() multiplies in 64 bits, or in a float. */
template <class Rep, class Period>
constexpr wide nanoseconds_in(std::chrono::duration<Rep, Period> length) noexcept
{
	constexpr wide scale = wide{ Period::num } * CHIME_SEC, most = wide{ 1 } << 126;
	constexpr long double limit = static_cast<long double>(most) / Period::den;
	const long double roughly = static_cast<long double>(length.count()) *
				    static_cast<long double>(scale) / Period::den;

	if (!(roughly > -limit && roughly < limit))
		return roughly < 0 ? -most : most;
	if constexpr (std::chrono::treat_as_floating_point_v<Rep>) {
		return round_up(roughly);
	} else if constexpr (scale % Period::den == 0) {
		return static_cast<wide>(length.count()) * (scale / Period::den);
	} else {
		const wide scaled = static_cast<wide>(length.count()) * scale;

		return scaled / Period::den + (scaled % Period::den > 0);
	}
}

constexpr int64_t saturate(wide time) noexcept
{
	return time > CHIME_FOREVER    ? CHIME_FOREVER
	       : time < -CHIME_FOREVER ? -CHIME_FOREVER
				       : static_cast<int64_t>(time);
}

} // namespace detail

/* Takes any std::chrono::duration. Rounds up to a nanosecond, and stops at CHIME_FOREVER. */
class duration
{
public:
	constexpr duration() noexcept = default;

	template <class Rep, class Period>
	constexpr duration(std::chrono::duration<Rep, Period> length) noexcept
	{
		if constexpr (std::is_same_v<decltype(length), std::chrono::nanoseconds>)
			count_ = length.count();
		else
			count_ = detail::saturate(detail::nanoseconds_in(length));
	}

	constexpr int64_t count() const noexcept { return count_; }

private:
	int64_t count_ = 0;
};

inline constexpr std::chrono::nanoseconds forever{ CHIME_FOREVER };

/* A time on a pool's own clock, from executor::now(). */
struct pool_clock;
using time_point = std::chrono::time_point<pool_clock, std::chrono::nanoseconds>;

namespace detail
{

template <class Clock> constexpr bool is_clock(uint32_t clock) noexcept
{
	if (std::is_same_v<Clock, std::chrono::steady_clock>)
		return clock == CHIME_CLOCK_MONOTONIC;
	return std::is_same_v<Clock, std::chrono::system_clock> && clock == CHIME_CLOCK_REALTIME;
}

inline int64_t deadline_after(chime_pool *pool, wide delay) noexcept
{
	return saturate(chime_now(pool) + (delay > 0 ? delay : 0));
}

/* @time on @pool, whose clock is @clock. That is read after any other, so it is never early. */
template <class Clock, class Duration>
int64_t deadline_at([[maybe_unused]] chime_pool *pool, [[maybe_unused]] uint32_t clock,
		    std::chrono::time_point<Clock, Duration> time) noexcept
{
	if (time == time.max())
		return CHIME_FOREVER;
	if constexpr (!std::is_same_v<Clock, pool_clock>)
		if (!is_clock<Clock>(clock))
			return deadline_after(
				pool, nanoseconds_in(time.time_since_epoch()) -
					      nanoseconds_in(Clock::now().time_since_epoch()));
	return duration(time.time_since_epoch()).count();
}

} // namespace detail

} // namespace chime

#endif
