/* SPDX-License-Identifier: MIT */
/*
 * The sleeping branches of one coroutine, by deadline and then in order. It is a pairing heap whose
 * nodes are in the coroutines' frames, so a sleep allocates nothing.
 */
#ifndef CHIME_SLEEPERS_HPP
#define CHIME_SLEEPERS_HPP

#include <cstdint>
#include <utility>

namespace chime::detail
{

class sleepers
{
public:
	struct node {
		int64_t deadline;
		uint64_t sequence;
		node *child, *next;
		node **link; /* what points to it */
	};

	node *first() const noexcept { return first_; }

	void add(node &one, int64_t deadline) noexcept
	{
		one = { deadline, sequence_++, nullptr, nullptr, nullptr };
		set(first_, meld(first_, &one));
	}

	void remove(node &one) noexcept
	{
		set(*one.link, one.next);
		set(first_, meld(first_, meld_all(one.child)));
	}

private:
	static void set(node *&link, node *to) noexcept
	{
		link = to;
		if (to)
			to->link = &link;
	}

	/* Both are roots, and either may be null. */
	static node *meld(node *a, node *b) noexcept
	{
		if (!a || !b)
			return a ? a : b;
		if (std::pair(b->deadline, b->sequence) < std::pair(a->deadline, a->sequence))
			std::swap(a, b);
		set(b->next, a->child);
		set(a->child, b);
		return a;
	}

	/* The usual two passes: in pairs from the left, and then into one from the right. */
	static node *meld_all(node *siblings) noexcept
	{
		const auto take = [](node *&list) {
			return list ? std::exchange(list, std::exchange(list->next, nullptr))
				    : nullptr;
		};
		node *pairs = nullptr, *all = nullptr;

		while (node *const left = take(siblings)) {
			node *const pair = meld(left, take(siblings));

			pair->next = std::exchange(pairs, pair);
		}
		while (node *const pair = take(pairs))
			all = meld(all, pair);
		return all;
	}

	node *first_ = nullptr;
	uint64_t sequence_ = 0;
};

} // namespace chime::detail

#endif
