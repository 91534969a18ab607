/* SPDX-License-Identifier: MIT */
/* main() of every C and C++ driver. A workload that the peer cannot do prints nothing. */
#include <string.h>

#include "workloads.h"

#define USAGE                                                                                      \
	"usage: churn N T | rearm N | fire | one-delay | submit | late | mem | tree | chain\n"     \
	"       strand | turn | offload | resume PAIRS LOOPS\n"                                    \
	"       fib N | flat N | sort N | even N | skewed N | pauses N"

static int64_t callbacks_expected; /* main thread only */

void idle(int64_t duration)
{
	if (peer.run_for)
		peer.run_for(duration);
	else
		sleep_ns(duration);
}

void await_more(int64_t callbacks)
{
	int64_t limit = now_ns() + 20 * SEC;

	if (peer.help)
		peer.help();
	for (callbacks_expected += callbacks; callbacks_total() < callbacks_expected; idle(MS))
		require(now_ns() < limit, "callbacks are missing");
}

static void run_named(const char *name)
{
	const struct {
		const char *name;
		void (*run)(void);
		bool possible;
	} workloads[] = {
		{ "fire", fire, peer.cancel },	      { "late", late, peer.cancel },
		{ "mem", mem, peer.cancel },	      { "submit", submit, peer.submit },
		{ "tree", tree, peer.spawn },	      { "chain", chain, peer.spawn },
		{ "strand", strand, peer.post },      { "turn", turn, peer.turn },
		{ "offload", offload, peer.offload }, { "one-delay", one_delay, peer.cancel },
	};

	for (size_t i = 0; i < sizeof(workloads) / sizeof(*workloads); i++) {
		if (strcmp(name, workloads[i].name) != 0)
			continue;
		if (workloads[i].possible)
			workloads[i].run();
		return;
	}
	require(false, USAGE);
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	int workers = workers_wanted();

	callbacks_init(workers + 1); /* this thread may run some too */
	peer.start(workers);
	if (!strcmp(name, "churn") && argc == 4)
		churn(positive_number(argv[2]), positive_number(argv[3]), false);
	else if (!strcmp(name, "rearm") && argc == 3)
		churn(positive_number(argv[2]), 1, true);
	else if (!strcmp(name, "resume") && argc == 4)
		resume(positive_number(argv[2]), positive_number(argv[3]));
	else if (argc == 3)
		require(run_forks(peer.forker, name, positive_number(argv[2])), USAGE);
	else
		run_named(name);
	idle(20 * MS);
	require(callbacks_total() == callbacks_expected, "too many callbacks ran");
	peer.stop();
	return 0;
}
