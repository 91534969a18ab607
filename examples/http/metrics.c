/* SPDX-License-Identifier: MIT */
/* The server's counts and its pools' stats, in Prometheus's text format. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server.h"

enum {
	TIMERS, /* the loops' pools, added up */
	WORK,
	POOLS
};

static const char *const pool_names[POOLS] = { "timers", "work" };

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

struct totals {
	uint64_t requests, limited, idle_timeouts, request_timeouts, accept_pauses;
	struct chime_stats stats[POOLS];
};

static void write_server(FILE *out, const struct server *server, const struct totals *totals)
{
	const struct {
		const char *name, *type, *help;
		uint64_t value;
	} metrics[] = {
		{ "http_connections_total", "counter", "Connections accepted.", server->accepted },
		{ "http_connections_open", "gauge", "Connections open now.", server->open },
		{ "http_connections_peak", "gauge", "The most that were open at once.",
		  server->peak_open },
		{ "http_requests_total", "counter", "Requests begun.", totals->requests },
		{ "http_limited_total", "counter", "Requests answered with 429.", totals->limited },
		{ "http_accept_pauses_total", "counter",
		  "Times that descriptors or memory ran out.", totals->accept_pauses },
		{ "http_idle_timeouts_total", "counter", "Connections closed for being idle.",
		  totals->idle_timeouts },
		{ "http_request_timeouts_total", "counter", "Requests that missed their deadline.",
		  totals->request_timeouts },
		{ "chime_stalls_total", "counter", "Jobs that ran for --stall-after or longer.",
		  server->stalls },
	};

	for (size_t i = 0; i < sizeof(metrics) / sizeof(*metrics); i++) {
		describe(out, metrics[i].name, metrics[i].type, metrics[i].help);
		fprintf(out, "%s %" PRIu64 "\n", metrics[i].name, metrics[i].value);
	}
}

static void write_loops(FILE *out, const struct server *server)
{
	const char *name = "http_loop_requests_total";
	int number = 0;

	describe(out, name, "counter", "Requests begun, by event loop.");
	for (const struct loop *loop = server->loops; loop; loop = loop->next)
		fprintf(out, "%s{loop=\"%d\"} %" PRIu64 "\n", name, number++, loop->requests);
}

#define FIELD(name) offsetof(struct chime_stats, name)

static const struct pool_metric {
	const char *name, *type, *help;
	size_t field; /* a uint64_t */
} pool_metrics[] = {
	{ "chime_accepted_total", "counter", "Tasks accepted.", FIELD(accepted) },
	{ "chime_rejected_total", "counter", "Tasks refused.", FIELD(rejected) },
	{ "chime_completed_total", "counter", "Tasks that completed.", FIELD(completed) },
	{ "chime_failed_total", "counter", "Tasks that failed or were cut short.", FIELD(failed) },
	{ "chime_cancelled_total", "counter", "Tasks cancelled.", FIELD(cancelled) },
	{ "chime_wakeups_total", "counter", "Times that a worker woke.", FIELD(wakeups) },
	{ "chime_pending", "gauge", "Tasks waiting to run.", FIELD(pending) },
	{ "chime_queued", "gauge", "Pending tasks that are not timers.", FIELD(queued) },
	{ "chime_running", "gauge", "Tasks running.", FIELD(running) },
	{ "chime_memory_bytes", "gauge", "Memory held for tasks.", FIELD(bytes) },
};

#define POOL_METRICS (sizeof(pool_metrics) / sizeof(*pool_metrics))

static uint64_t *field_of(struct chime_stats *stats, const struct pool_metric *metric)
{
	return (uint64_t *)((char *)stats + metric->field);
}

static void write_pool_metric(FILE *out, const struct pool_metric *metric,
			      struct chime_stats stats[POOLS])
{
	describe(out, metric->name, metric->type, metric->help);
	for (int pool = 0; pool < POOLS; pool++)
		fprintf(out, "%s{pool=\"%s\"} %" PRIu64 "\n", metric->name, pool_names[pool],
			*field_of(&stats[pool], metric));
}

/* Prometheus's buckets are cumulative, and chime's are not. */
static void write_histogram(FILE *out, const char *name, const char *help,
			    const uint64_t buckets[CHIME_LATENESS_BUCKETS], uint64_t sum)
{
	uint64_t count = 0;

	describe(out, name, "histogram", help);
	for (int i = 0; i < CHIME_LATENESS_BUCKETS - 1; i++) {
		count += buckets[i];
		fprintf(out, "%s_bucket{le=\"%.6f\"} %" PRIu64 "\n", name,
			(double)(CHIME_US << i) / CHIME_SEC, count);
	}
	count += buckets[CHIME_LATENESS_BUCKETS - 1];
	fprintf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
	fprintf(out, "%s_sum %.9f\n", name, (double)sum / CHIME_SEC);
	fprintf(out, "%s_count %" PRIu64 "\n", name, count);
}

static void write_pools(FILE *out, struct chime_stats stats[POOLS])
{
	for (size_t i = 0; i < POOL_METRICS; i++)
		write_pool_metric(out, &pool_metrics[i], stats);
	write_histogram(out, "chime_lateness_seconds",
			"How long after its deadline a timer was run.", stats[TIMERS].lateness,
			stats[TIMERS].lateness_sum);
	write_histogram(out, "chime_queue_wait_seconds", "How long a job waited for a worker.",
			stats[WORK].waited, stats[WORK].waited_sum);
	write_histogram(out, "chime_run_seconds", "How long a job ran.", stats[WORK].ran,
			stats[WORK].ran_sum);
}

/* Any thread may read a pool's stats, and no pool is destroyed until every loop has ended. */
static void add_loop(struct totals *totals, const struct loop *loop)
{
	struct chime_stats stats = { 0 }, *sum = &totals->stats[TIMERS];

	totals->requests += loop->requests;
	totals->limited += loop->limited;
	totals->accept_pauses += loop->accept_pauses;
	totals->idle_timeouts += loop->idle_timeouts;
	totals->request_timeouts += loop->request_timeouts;
	chime_get_stats(loop->timers, &stats);
	for (size_t i = 0; i < POOL_METRICS; i++)
		*field_of(sum, &pool_metrics[i]) += *field_of(&stats, &pool_metrics[i]);
	for (int i = 0; i < CHIME_LATENESS_BUCKETS; i++)
		sum->lateness[i] += stats.lateness[i];
	sum->lateness_sum += stats.lateness_sum;
}

char *metrics_text(const struct server *server)
{
	struct totals totals = { 0 };
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	int failed;

	if (!out)
		return NULL;
	for (const struct loop *loop = server->loops; loop; loop = loop->next)
		add_loop(&totals, loop);
	chime_get_stats(server->work, &totals.stats[WORK]);

	write_server(out, server, &totals);
	write_loops(out, server);
	write_pools(out, totals.stats);
	failed = ferror(out);
	if (fclose(out) || failed) {
		free(text);
		return NULL;
	}
	return text;
}
