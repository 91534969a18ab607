/* SPDX-License-Identifier: MIT */
/*
 * What a group hears that C has no room for: a member's exception, and a refusal.
 *
 * A small callable travels in its task's .arg, so all that its run knows of its group is the id.
 * Each group therefore has a listener in one hash table, by id, for as long as a join() or a done
 * may come. The table is intrusive, so that opening a group allocates nothing. An inner group that
 * is detached with no done leaves a relay, which passes its news to the group outside it.
 *
 * No thread holds two of the table's locks, or destroys an exception while it holds one.
 */
#ifndef CHIME_LISTENER_HPP
#define CHIME_LISTENER_HPP

#include "error.hpp"

#include <mutex>
#include <pthread.h>
#include <utility>

namespace chime::detail
{

struct news {
	std::exception_ptr exception; /* the first; one that is unheard displaces one that is not */
	bool is_unheard = false;      /* no future or done has told of that exception */
	int refusal = 0;	      /* the first, as a negative errno */
};

/* [fixed] set before it is in the table   [lock] the holder of its id's lock */
struct listener {
	chime_id id = 0;	   /* [fixed] zero unless it is in the table */
	chime_id outer = 0;	   /* [fixed] */
	unsigned int forks = 0;	   /* [fixed] the table's, when it was added */
	bool first_wins = false;   /* [fixed] */
	bool is_relay = false;	   /* [fixed] */
	bool has_told = false;	   /* [lock] a join() or its done has had the outcome */
	bool has_shown = false;	   /* [lock] exception() has returned that of .heard */
	news heard;		   /* [lock] */
	listener *next = nullptr;  /* [lock] in its bucket */
	listener **link = nullptr; /* [lock] */

	/* It owns the relays of its inner groups, and frees those that have ended now and then. */
	listener *relays = nullptr;  /* [lock] */
	listener *sibling = nullptr; /* [its owner's lock] */
	size_t until_pruning = 0;    /* [lock] */

	/* Not that of a spare contender, nor one that came after the group's end. */
	bool matters_outside(int refusal) const noexcept
	{
		return !first_wins && refusal != -ENOENT;
	}
};

class listeners
{
public:
	/* A plugin that shares no symbols has its own, so an executor says which its pool uses. */
	CHIME_SHARED static listeners &own() noexcept
	{
		static listeners table;
		[[maybe_unused]] static const int registered =
			pthread_atfork(nullptr, nullptr, [] { table.forget_all(); });

		return table;
	}

	void add(listener &ear, chime_id id, chime_id outer) noexcept
	{
		const std::lock_guard<std::mutex> held(lock_of(id));

		link(ear, id, outer);
	}

	/* @to, which is unused, takes the place of @from. */
	void move(listener &from, listener &to) noexcept
	{
		if (!is_listed(from))
			return;
		const std::lock_guard<std::mutex> held(lock_of(from.id));

		link(to, from.id, from.outer);
		to.first_wins = from.first_wins;
		to.has_told = from.has_told;
		to.has_shown = from.has_shown;
		to.relays = std::exchange(from.relays, nullptr);
		to.until_pruning = from.until_pruning;
		if (!to.is_relay)
			to.heard = std::exchange(from.heard, {});
		unlink(from);
	}

	/* Its .heard is then the caller's. */
	void remove(listener &ear) noexcept // NOLINT(misc-no-recursion): as deep as groups nest
	{
		if (!is_listed(ear))
			return;
		std::unique_lock<std::mutex> held(lock_of(ear.id));
		listener *const relays = std::exchange(ear.relays, nullptr);

		unlink(ear);
		held.unlock();
		free_relays(relays);
	}

	/* As remove(), for an inner group of @pool that may still have members. */
	void leave_relay(listener &ear, chime_pool *pool) noexcept
	{
		listener *const relay = is_listed(ear) ? new (std::nothrow) listener : nullptr;

		if (!relay)
			return remove(ear);
		relay->is_relay = true;
		move(ear, *relay);
		free_relays(adopt(relay, pool));
	}

	/*
	 * Gives @told to @group's listener. Returns false if it has none. Leaves what is not kept.
	 */
	bool tell(chime_id group, news &told) noexcept
	{
		while (group > 0) {
			const std::lock_guard<std::mutex> held(lock_of(group));
			listener *const ear = find(group);

			if (ear && !ear->is_relay) {
				hear(*ear, told);
				return true;
			}
			if (!ear)
				break;
			told.refusal = ear->matters_outside(told.refusal) ? told.refusal : 0;
			group = ear->outer;
		}
		return false;
	}

	/* How a group ended, given what C says. @ear is found by @id unless the caller has it. */
	std::error_code outcome(listener *ear, chime_id id, int end, int result) noexcept
	{
		const std::lock_guard<std::mutex> held(lock_of(id));

		ear = ear ? ear : find(id);
		if (!ear)
			return group_error(end, result);
		/* Half of the work is no success, but a winner is. */
		const bool has_no_failure = ear->first_wins
						    ? end == CHIME_FAILED && result == -ENOENT
						    : end == CHIME_COMPLETED;

		ear->has_told = true;
		if (has_no_failure && ear->heard.is_unheard)
			return error_of(threw);
		if (has_no_failure && ear->heard.refusal)
			return error_of(ear->heard.refusal);
		return group_error(end, result);
	}

	/*
	 * What the run of a coroutine returns as it gives up for @reason. Such a task cannot end as
	 * cancelled. A cancelled member does not fail its group, so it completes, unless that might
	 * win.
	 */
	int result_of_giving_up(int reason) noexcept
	{
		const chime_id group = chime_self_group();

		if (reason != -ECANCELED || !group)
			return reason == -ESHUTDOWN ? was_dropped : reason;
		const std::lock_guard<std::mutex> held(lock_of(group));
		const listener *const ear = find(group);

		return ear && !ear->first_wins ? 0 : reason;
	}

	std::exception_ptr exception(listener &ear, chime_id id) noexcept
	{
		const std::lock_guard<std::mutex> held(lock_of(id));

		ear.has_shown = ear.heard.exception != nullptr;
		return ear.heard.exception;
	}

private:
	static constexpr unsigned int bucket_bits = 14, lock_count = 128;

	struct alignas(64) padded_mutex {
		std::mutex mutex;
	};

	static size_t bucket_of(chime_id id) noexcept
	{
		return static_cast<uint64_t>(id) * 0x9e3779b97f4a7c15 >> (64 - bucket_bits);
	}

	std::mutex &lock_of(chime_id id) noexcept
	{
		return locks_[bucket_of(id) / ((1 << bucket_bits) / lock_count)].mutex;
	}

	bool is_listed(const listener &ear) const noexcept { return ear.id && ear.forks == forks_; }

	listener *find(chime_id id) const noexcept
	{
		listener *ear = buckets_[bucket_of(id)];

		while (ear && ear->id != id)
			ear = ear->next;
		return ear;
	}

	void link(listener &ear, chime_id id, chime_id outer) noexcept
	{
		ear.id = id;
		ear.outer = outer;
		ear.forks = forks_;
		ear.link = &buckets_[bucket_of(id)];
		ear.next = std::exchange(*ear.link, &ear);
		if (ear.next)
			ear.next->link = &ear.next;
	}

	static void unlink(listener &ear) noexcept
	{
		*ear.link = ear.next;
		if (ear.next)
			ear.next->link = ear.link;
		ear.id = 0;
	}

	static void hear(listener &ear, news &told) noexcept
	{
		const bool is_unheard = told.is_unheard && !ear.has_told;

		if (told.exception &&
		    (!ear.heard.exception || (is_unheard && !ear.heard.is_unheard))) {
			ear.heard.exception.swap(told.exception);
			ear.heard.is_unheard = is_unheard;
			ear.has_shown = false;
		}
		if (!ear.heard.refusal && !ear.has_told)
			ear.heard.refusal = told.refusal;
	}

	/* Returns the relays to free: those that have ended, or @relay if it leads to nobody. */
	listener *adopt(listener *relay, chime_pool *pool) noexcept
	{
		const std::lock_guard<std::mutex> held(lock_of(relay->outer));
		listener *const owner = find(relay->outer);

		if (!owner)
			return relay;
		relay->sibling = std::exchange(owner->relays, relay);
		return owner->until_pruning-- ? nullptr : prune(*owner, pool);
	}

	/* The next pruning comes when the list has doubled, so each relay costs two queries. */
	static listener *prune(listener &owner, chime_pool *pool) noexcept
	{
		listener *ended = nullptr;
		chime_status status;

		owner.until_pruning = 0;
		for (listener **link = &owner.relays; listener *const relay = *link;) {
			if (chime_query(pool, relay->id, &status) == 0) {
				owner.until_pruning++;
				link = &relay->sibling;
			} else {
				*link = std::exchange(relay->sibling, ended);
				ended = relay;
			}
		}
		return ended;
	}

	void free_relays(listener *relay) noexcept // NOLINT(misc-no-recursion): as remove()
	{
		while (relay) {
			remove(*relay);
			delete std::exchange(relay, relay->sibling);
		}
	}

	/* In the child of a fork(), where any lock may be held and the parent's groups are dead. */
	void forget_all() noexcept
	{
		forks_++;
		for (padded_mutex &lock : locks_)
			new (&lock) padded_mutex;
		for (listener *&first : buckets_)
			if (first)
				first = nullptr;
	}

	padded_mutex locks_[lock_count];
	listener *buckets_[1 << bucket_bits] = {}; /* [lock] */
	unsigned int forks_ = 0;		   /* [the only thread of a child] writes */
};

} // namespace chime::detail

#endif
