/* SPDX-License-Identifier: MIT */
/*
 * When a C pool is freed. Every executor, timer, group and future shares its ownership, so that a
 * stopped pool is there to refuse their calls, and the last of them calls chime_destroy().
 *
 * That must not happen in a callback of the pool, or under the call that made the callback. So a
 * chime::pool that is destroyed in one hands its share to the thread, which lets go once it is out.
 */
#ifndef CHIME_LIFETIME_HPP
#define CHIME_LIFETIME_HPP

#include "error.hpp"

#include <atomic>
#include <memory>
#include <pthread.h>
#include <utility>

namespace chime::detail
{

struct pool_state {
	chime_pool *native = nullptr;  /* [fixed] */
	std::atomic<int> refusal{ 0 }; /* [any] the first that one of its own callbacks met */

	/* [the thread that it was handed to] */
	std::shared_ptr<chime_pool> share;
	pool_state *next = nullptr;

	~pool_state() { chime_destroy(native); }
};

inline bool is_in_callback_of(chime_pool *pool) noexcept
{
	return chime_await_termination(pool, 0) == -EDEADLK;
}

/* The pools that were destroyed in their own callbacks, on this thread. */
class orphans
{
public:
	static void add(pool_state &state, std::shared_ptr<chime_pool> share) noexcept
	{
		static thread_local const orphans at_exit;

		state.share = std::move(share);
		state.next = std::exchange(first(), &state);
	}

	/* Lets go of those whose callbacks this thread has left. */
	static void reap() noexcept
	{
		if (first())
			reap_list(std::exchange(first(), nullptr));
	}

	/*
	 * A worker cannot join itself, so a new thread does. If none can start, the memory is lost.
	 */
	~orphans()
	{
		pthread_t thread;

		if (first() && !pthread_create(&thread, nullptr, reap_list, first()))
			pthread_detach(thread);
		first() = nullptr;
	}

private:
	/* Not inlined, as a compiler may keep a thread-local's address across a co_await. */
	[[gnu::noinline]] CHIME_SHARED static pool_state *&first() noexcept
	{
		static thread_local pool_state *state;

		return state;
	}

	static void *reap_list(void *list) noexcept
	{
		for (pool_state *next = static_cast<pool_state *>(list); next;) {
			pool_state *const state = std::exchange(next, next->next);

			if (chime_await_termination(state->native, CHIME_FOREVER) == -EDEADLK)
				state->next = std::exchange(first(), state);
			else
				std::exchange(state->share, nullptr).reset();
		}
		return nullptr;
	}
};

} // namespace chime::detail

#endif
