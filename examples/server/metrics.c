/* SPDX-License-Identifier: MIT */
/* The server's counts and both pools' stats, in Prometheus's text format. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server.h"

enum {
	TIMERS,
	WORK,
	POOLS
};

static const char *const pool_names[POOLS] = { "timers", "work" };

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_server(FILE *out, const struct server *server)
{
	const struct {
		const char *name, *type, *help;
		uint64_t value;
	} metrics[] = {
		{ "http_connections_total", "counter", "Connections accepted.",
		  server->counts.accepted },
		{ "http_connections_open", "gauge", "Connections open now.", server->counts.open },
		{ "http_connections_peak", "gauge", "The most that were open at once.",
		  server->counts.peak_open },
		{ "http_requests_total", "counter", "Requests begun.", server->counts.requests },
		{ "http_idle_timeouts_total", "counter", "Connections closed for being idle.",
		  server->counts.idle_timeouts },
		{ "http_request_timeouts_total", "counter", "Requests that missed their deadline.",
		  server->counts.request_timeouts },
	};

	for (size_t i = 0; i < sizeof(metrics) / sizeof(*metrics); i++) {
		describe(out, metrics[i].name, metrics[i].type, metrics[i].help);
		fprintf(out, "%s %" PRIu64 "\n", metrics[i].name, metrics[i].value);
	}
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

static void write_pool_metric(FILE *out, const struct pool_metric *metric,
			      const struct chime_stats stats[POOLS])
{
	describe(out, metric->name, metric->type, metric->help);
	for (int pool = 0; pool < POOLS; pool++)
		fprintf(out, "%s{pool=\"%s\"} %" PRIu64 "\n", metric->name, pool_names[pool],
			*(const uint64_t *)((const char *)&stats[pool] + metric->field));
}

/* Prometheus's buckets are cumulative. The work pool has no timers, and so no lateness. */
static void write_lateness(FILE *out, const struct chime_stats *stats)
{
	const char *name = "chime_lateness_seconds";
	uint64_t count = 0;

	describe(out, name, "histogram", "How long after its deadline a timer was run.");
	for (int i = 0; i < CHIME_LATENESS_BUCKETS - 1; i++) {
		count += stats->lateness[i];
		fprintf(out, "%s_bucket{le=\"%.6f\"} %" PRIu64 "\n", name,
			(double)(CHIME_US << i) / CHIME_SEC, count);
	}
	count += stats->lateness[CHIME_LATENESS_BUCKETS - 1];
	fprintf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
	fprintf(out, "%s_sum %.9f\n", name, (double)stats->lateness_sum / CHIME_SEC);
	fprintf(out, "%s_count %" PRIu64 "\n", name, count);
}

char *metrics_text(const struct server *server)
{
	struct chime_stats stats[POOLS];
	char *text = NULL;
	size_t size;
	FILE *out;

	if (chime_get_stats(server->timers, &stats[TIMERS]) ||
	    chime_get_stats(server->work, &stats[WORK]))
		return NULL;
	out = open_memstream(&text, &size);
	if (!out)
		return NULL;
	write_server(out, server);
	for (size_t i = 0; i < sizeof(pool_metrics) / sizeof(*pool_metrics); i++)
		write_pool_metric(out, &pool_metrics[i], stats);
	write_lateness(out, &stats[TIMERS]);
	if (fclose(out)) {
		free(text);
		return NULL;
	}
	return text;
}
