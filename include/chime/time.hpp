/* SPDX-License-Identifier: MIT */
/* Durations and time points. */
#ifndef CHIME_TIME_HPP
#define CHIME_TIME_HPP

#include "../chime.h"

#include <chrono>

namespace chime
{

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

} // namespace chime

#endif
