/* SPDX-License-Identifier: MIT */
/* What a run can ask about itself. */
#ifndef CHIME_THIS_TASK_HPP
#define CHIME_THIS_TASK_HPP

#include "error.hpp"
#include "time.hpp"

namespace chime
{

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

} // namespace chime

#endif
