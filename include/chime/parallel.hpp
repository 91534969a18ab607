/* SPDX-License-Identifier: MIT */
/*
 * Fork and join, over chime_fork_join() and chime_parallel_for(), whose rules hold. The callables
 * stay on the caller's stack, so nothing is allocated, and several threads call them at once. Once
 * all pieces have returned, the first exception from one is rethrown in the caller.
 *
 * Only the executor's pool counts: the pieces belong to the calling task, and stop with it.
 */
#ifndef CHIME_PARALLEL_HPP
#define CHIME_PARALLEL_HPP

#include "executor.hpp"

#include <iterator>
#include <mutex>
#include <optional>

namespace chime
{

namespace detail
{

class first_exception
{
public:
	/* Returns what @f does, or `threw`. */
	template <class F> CHIME_EH_TAG int guard(F &&f) noexcept
	{
		CHIME_TRY
		{
			return f();
		}
		CHIME_CATCH_ALL
		{
			/* The join orders the write before rethrow(). */
			if (!is_taken_.exchange(true, std::memory_order_relaxed))
				thrown_ = std::current_exception();
			return threw;
		}
	}

	CHIME_EH_TAG void rethrow()
	{
		if (thrown_)
			std::rethrow_exception(std::exchange(thrown_, nullptr));
	}

private:
	std::atomic<bool> is_taken_{ false }; /* [any] */
	std::exception_ptr thrown_;	      /* [the piece that set .is_taken_] */
};

template <class F> int call_piece(void *f) noexcept
{
	return (*static_cast<F *>(f))();
}

template <class F> int call_range(void *f, size_t from, size_t to) noexcept
{
	return (*static_cast<F *>(f))(from, to);
}

/* Both return an int, and neither throws. */
template <class F, class G> int fork_join(chime_pool *pool, F first, G second) noexcept
{
	return chime_fork_join(pool, call_piece<F>, &first, call_piece<G>, &second);
}

template <class F, class... Rest>
CHIME_EH_TAG int invoke_all(chime_pool *pool, first_exception &thrown, F &first,
			    Rest &...rest) noexcept
{
	const auto piece = [&] { return thrown.guard([&] { return detail::call(first); }); };

	if constexpr (sizeof...(Rest) == 0)
		return piece();
	else
		return detail::fork_join(pool, piece,
					 [&] { return detail::invoke_all(pool, thrown, rest...); });
}

/* The type that holds both ends of a span of indices, and the sums that cannot overflow it. */
template <class First, class Last> struct indices {
	using index = std::common_type_t<First, Last>;

	index first;
	size_t count;

	indices(First from, Last to) noexcept
	    : first(static_cast<index>(from)),
	      count(wide{ from } < wide{ to } ? static_cast<size_t>(wide{ to } - wide{ from }) : 0)
	{
	}

	index operator[](size_t offset) const noexcept
	{
		return static_cast<index>(static_cast<size_t>(first) + offset);
	}
};

template <class Iterator> struct elements {
	static_assert(std::is_same_v<decltype(std::declval<Iterator &>() += 1), Iterator &>,
		      "the range needs random access");

	Iterator first;
	size_t count;

	decltype(auto) operator[](size_t offset) const
	{
		return first[static_cast<typename std::iterator_traits<Iterator>::difference_type>(
			offset)];
	}
};

/* A count stands for the indices from zero. */
template <class Range> auto items_of(Range &range)
{
	if constexpr (std::is_integral_v<Range>) {
		return indices<std::remove_cv_t<Range>, std::remove_cv_t<Range>>(0, range);
	} else {
		using std::begin, std::end;

		return elements<decltype(begin(range))>{
			begin(range), static_cast<size_t>(end(range) - begin(range))
		};
	}
}

/* @loop(from, to) returns an int, and may throw. */
template <class Loop>
CHIME_EH_TAG std::error_code for_ranges(chime_pool *pool, size_t count, Loop loop)
{
	first_exception thrown;
	auto piece = [&](size_t from, size_t to) {
		return thrown.guard([&] { return loop(from, to); });
	};
	const int result = chime_parallel_for(pool, count, call_range<decltype(piece)>, &piece);

	thrown.rethrow();
	return error_of(result);
}

template <class Items, class Body>
CHIME_EH_TAG std::error_code for_each(chime_pool *pool, const Items &items, Body &body)
{
	return detail::for_ranges(pool, items.count, [&items, &body](size_t from, size_t to) {
		if constexpr (std::is_invocable_v<Body &, decltype(items[0])>) {
			for (const Items own = items; from < to; from++)
				if (const int result = detail::call(body, own[from]); result < 0)
					return result;
			return 0;
		} else {
			static_assert(std::is_integral_v<decltype(items.first)>,
				      "the body must take an element");
			return detail::call(body, items[from], items[to]);
		}
	});
}

/*
 * Combines the items in order, with no room but the stacks of the threads that take part.
 *
 * Of each range that chime_parallel_for() gives, only the size is used: the thread claims that many
 * of the next items. The claims in progress are a list, in the items' order. Each holds the sum of
 * the finished items between it and the next. One that finishes adds its own sum, and then that, to
 * the claim before it. The list starts with an empty claim, which so ends up with the whole.
 */
template <class T, class Combine> class CHIME_EH_TAG ordered_sum
{
public:
	explicit ordered_sum(Combine &combine) noexcept : combine_(combine) {}

	template <class Items, class Map> void add_next(const Items items, size_t count, Map &map)
	{
		claim own(*this, count);
		T sum(map(items[own.from]));

		for (size_t i = own.from + 1, end = own.from + count; i < end; i++)
			sum = combine_(std::move(sum), T(map(items[i])));
		own.held.lock();
		if (has_gap_)
			return;
		append(own.before->finished, std::move(sum));
		if (own.finished)
			append(own.before->finished, std::move(*own.finished));
		own.has_finished = true;
	}

	T after(T start)
	{
		return head_.finished ? T(combine_(std::move(start), std::move(*head_.finished)))
				      : std::move(start);
	}

private:
	struct link {
		link *before = this, *next = this; /* [mutex_] */
		std::optional<T> finished{};	   /* [mutex_] */
	};

	/* It leaves the list in the same hold of the lock in which its sums are passed on. */
	struct claim : link {
		std::unique_lock<std::mutex> held;
		const size_t from;
		bool &has_gap;
		bool has_finished = false;

		claim(ordered_sum &all, size_t count)
		    : held(all.mutex_), from(all.claimed_), has_gap(all.has_gap_)
		{
			all.claimed_ += count;
			this->next = &all.head_;
			this->before = std::exchange(all.head_.before, this);
			this->before->next = this;
			held.unlock();
		}

		~claim()
		{
			if (!held)
				held.lock();
			has_gap |= !has_finished;
			this->before->next = this->next;
			this->next->before = this->before;
		}
	};

	void append(std::optional<T> &sum, T more)
	{
		sum.emplace(sum ? T(combine_(std::move(*sum), std::move(more))) : std::move(more));
	}

	Combine &combine_;
	std::mutex mutex_;
	size_t claimed_ = 0;   /* [mutex_] */
	bool has_gap_ = false; /* [mutex_] a piece has thrown, so the sums no longer adjoin */
	link head_;
};

} // namespace detail

/* Calls each once. They return void or an int; the error is the first negative one. */
template <class... F>
CHIME_EH_TAG std::error_code parallel_invoke(const executor &where, F &&...pieces)
{
	detail::first_exception thrown;
	const int result = detail::invoke_all(where.native_handle(), thrown, pieces...);

	thrown.rethrow();
	return detail::error_of(result);
}

/*
 * Calls @body(i) for each index from @first up to @last, or @body(from, to) for spans that cover
 * them. It returns void or an int. After a negative one, or if the calling task is asked to stop,
 * some indices are left out, and the error says why.
 */
template <class First, class Last, class Body>
[[nodiscard]] CHIME_EH_TAG std::error_code parallel_for(const executor &where, First first,
							Last last, Body &&body)
{
	static_assert(std::is_integral_v<First> && std::is_integral_v<Last>,
		      "pass indices, or a range");
	return detail::for_each(where.native_handle(), detail::indices<First, Last>(first, last),
				body);
}

/* Likewise for the indices below a count, or @body(element) for a range with random access. */
template <class Range, class Body>
[[nodiscard]] CHIME_EH_TAG std::error_code parallel_for(const executor &where, Range &&range,
							Body &&body)
{
	return detail::for_each(where.native_handle(), detail::items_of(range), body);
}

/*
 * Combines @start and @map(item) of each item, in order, as @combine(T, T), which must be
 * associative. @range is a count or a range, as above. If the calling task is asked to stop, it
 * sets
 * @error and returns @start.
 */
template <class Range, class T, class Map, class Combine>
CHIME_EH_TAG T parallel_reduce(const executor &where, Range &&range, T start, Map &&map,
			       Combine &&combine, std::error_code &error)
{
	const auto items = detail::items_of(range);
	detail::ordered_sum<T, Combine> sum(combine);

	error = detail::for_ranges(where.native_handle(), items.count, [&](size_t from, size_t to) {
		sum.add_next(items, to - from, map);
		return 0;
	});
	if (error)
		return start;
	return sum.after(std::move(start));
}

/* Throws that error, as a std::system_error. */
template <class Range, class T, class Map, class Combine>
CHIME_EH_TAG T parallel_reduce(const executor &where, Range &&range, T start, Map &&map,
			       Combine &&combine)
{
	std::error_code error;
	T result = chime::parallel_reduce(where, range, std::move(start), map, combine, error);

	if (error)
		detail::raise("chime::parallel_reduce", error);
	return result;
}

} // namespace chime

#endif
