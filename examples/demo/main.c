/* SPDX-License-Identifier: MIT */
/* A server's timer work, without the sockets. Fails if a timer is lost or runs early. */
#include <stdio.h>

#include "demo.h"

struct chime_pool *pool;

int main(void)
{
	struct chime_config config = {
		.name = "demo", .core_workers = 2, .flags = CHIME_PRESTART, .slack = SLACK
	};
	struct counters counters = { 0 };

	setvbuf(stdout, NULL, _IOLBF, 0);
	check(chime_create(&config, &pool), "chime_create");
	report_start();

	int64_t began = chime_now(pool);

	check(chime_every(pool, 500 * CHIME_MS, report_progress, &began), "chime_every");
	traffic_start();

	struct chime_stats when_full = current_stats();

	traffic_finish(&counters);
	check(chime_shutdown(pool, 0), "chime_shutdown");
	check(chime_await_termination(pool, CHIME_FOREVER), "chime_await_termination");
	count_expiries(&counters);

	struct chime_stats at_end = current_stats();

	chime_destroy(pool);
	report_costs(&counters, &when_full);
	report_lateness(&at_end);
	return report_balance(&counters, &at_end) ? 0 : 1;
}
