/* SPDX-License-Identifier: MIT */
/*
 * chime for C++17, and for C++20's coroutines. It is all inline, over chime.h, whose rules hold.
 * Include this header, and none of its parts.
 *
 * A task's callable takes nothing, and returns void or an int, as a chime_fn does. It is moved or
 * copied in, and destroyed exactly once: as the task ends, or at once if it is refused. A function,
 * or a trivially copyable lambda that is not mutable and no larger than a pointer, costs no
 * allocation.
 *
 * An exception fails its task, and goes to its future, its done, or its group's join(). With none
 * of those it calls std::terminate(), as in a std::thread.
 *
 * Every object here may outlive its pool.
 */
#ifndef CHIME_HPP
#define CHIME_HPP

#include "chime/event.hpp"
#include "chime/group.hpp"
#include "chime/parallel.hpp"
#include "chime/pool.hpp"
#include "chime/this_task.hpp"
#include "chime/timer.hpp"

#if defined(__cpp_impl_coroutine) && __has_include(<coroutine>)
#define CHIME_COROUTINES 1
#include "chime/awaitable.hpp"
#if __cplusplus > 201703L /* and not just -fcoroutines */
#include "chime/when.hpp"
#endif
#endif

#endif /* CHIME_HPP */
