/* SPDX-License-Identifier: MIT */
/* The command line. */
#include "options.h"

#include <chime.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
	"Serves /, /slow?ms=N, /metrics and /dump, until SIGTERM or SIGINT.\n\n"
	"  --address IP          listen here (127.0.0.1)\n"
	"  --port N              0 takes any free port (8080)\n"
	"  --idle-timeout MS     close a connection this long after its last request (30000)\n"
	"  --request-timeout MS  from a request's first byte to its response's last (5000)\n"
	"  --workers N           threads for slow work (4)\n"
	"  --queue N             slow requests that may wait for one; the rest get 503 (64)\n"
	"  --rate N              requests a second for each address, then 429; 0: any (1000)\n"
	"  --in-flight N         requests at once for each address, then 429; 0: any (32)\n"
	"  --stall-after MS      count slow work that lasts this long as a stall (1000)\n";

static const char cores_usage[] =
	"  --cores N             event loops, each on its own thread (one for each usable CPU)\n";

static const struct option all_options[] = {
	{ "cores", required_argument, NULL, 'c' }, /* first, so that it can be left out */
	{ "address", required_argument, NULL, 'a' },
	{ "port", required_argument, NULL, 'p' },
	{ "idle-timeout", required_argument, NULL, 'i' },
	{ "request-timeout", required_argument, NULL, 'r' },
	{ "workers", required_argument, NULL, 'w' },
	{ "queue", required_argument, NULL, 'q' },
	{ "rate", required_argument, NULL, 'R' },
	{ "in-flight", required_argument, NULL, 'f' },
	{ "stall-after", required_argument, NULL, 's' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

bool parse_number(const char *text, int min, int max, int *number)
{
	char *end;
	long long value = strtoll(text, &end, 10);

	*number = (int)value;
	return end != text && !*end && value >= min && value <= max;
}

static int number_for(const struct option *option, int min, int max)
{
	int number;

	if (!parse_number(optarg, min, max, &number))
		errx(2, "--%s takes a number from %d to %d, not '%s'", option->name, min, max,
		     optarg);
	return number;
}

static void apply(struct options *options, const struct option *option)
{
	switch (option->val) {
	case 'a':
		options->address = optarg;
		break;
	case 'p':
		options->port = number_for(option, 0, UINT16_MAX);
		break;
	case 'i':
		options->idle_timeout = number_for(option, 1, INT_MAX) * CHIME_MS;
		break;
	case 'r':
		options->request_timeout = number_for(option, 1, INT_MAX) * CHIME_MS;
		break;
	case 'w':
		options->workers = number_for(option, 1, 4096);
		break;
	case 'q':
		options->queue = number_for(option, 0, INT_MAX);
		break;
	case 'R':
		options->rate = number_for(option, 0, CHIME_SEC);
		break;
	case 'f':
		options->in_flight = number_for(option, 0, INT_MAX);
		break;
	case 's':
		options->stall_after = number_for(option, 1, INT_MAX) * CHIME_MS;
		break;
	case 'c':
		options->cores = number_for(option, 1, 1024);
		break;
	default:
		printf("Usage: %s [OPTION...]\n%s%s", program_invocation_short_name, usage,
		       options->cores ? cores_usage : "");
		exit(0);
	}
}

struct options options_parse(int argc, char **argv, int cores)
{
	const struct option *known = cores ? all_options : all_options + 1;
	struct options options = {
		.address = "127.0.0.1",
		.port = 8080,
		.idle_timeout = 30 * CHIME_SEC,
		.request_timeout = 5 * CHIME_SEC,
		.stall_after = CHIME_SEC,
		.workers = 4,
		.queue = 64,
		.rate = 1000,
		.in_flight = 32,
		.cores = cores,
	};
	int found, index;

	while ((found = getopt_long(argc, argv, "", known, &index)) != -1) {
		if (found == '?')
			errx(2, "see --help");
		apply(&options, &known[index]);
	}
	if (optind < argc)
		errx(2, "unexpected argument '%s'; see --help", argv[optind]);
	return options;
}
