/* SPDX-License-Identifier: MIT */
/* Checking a pool's config, and writing out its defaults. */
#ifndef CHIME_API_CONFIG_H
#define CHIME_API_CONFIG_H

#include <chime.h>

#include "sys/base.h"

#pragma GCC visibility push(hidden)

/* What a resolved .queue_capacity or .max_tasks is when there is no limit. */
#define CONFIG_NO_LIMIT INT64_MAX

/* Afterwards every number means itself. The back end may still be CHIME_BACKEND_AUTO. */
int config_resolve(struct chime_config *config, unsigned int cpus);

/* The reverse: writes the zeros, and the absent limits, as chime_create() takes them. */
void config_unresolve(struct chime_config *config);

/* The value of $CHIME_BACKEND, in any case and with any spaces around it; or -EINVAL. */
int config_parse_backend(const char *text);

#pragma GCC visibility pop

#endif /* CHIME_API_CONFIG_H */
