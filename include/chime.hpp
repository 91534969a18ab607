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

#include "chime/group.hpp"
#include "chime/pool.hpp"
#include "chime/this_task.hpp"
#include "chime/timer.hpp"

#if defined(__cpp_impl_coroutine) && __has_include(<coroutine>)
#define CHIME_COROUTINES 1
#include "chime/awaitable.hpp"
#endif

#endif /* CHIME_HPP */
