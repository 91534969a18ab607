/* SPDX-License-Identifier: MIT */
/* What the files of the config fuzzer share. */
#ifndef FUZZ_CONFIG_H
#define FUZZ_CONFIG_H

#include <chime.h>
#include <errno.h>

#include "fuzz.h"

#define FEW_WORKERS 4

struct sized {
	uint8_t *bytes;
	size_t size;
	bool too_big; /* it has a field set that the library cannot know */
};

/* config_input.c */
int64_t pick_number(void);
void fill_text(void); /* while there is no pool */
const char *pick_text(void);
struct sized resize(void *fields, size_t known);
struct sized make_output(void);
void check_output(struct sized output, size_t known);

/* config_group.c. The group that was opened last, for the next group or task to join. */
struct last_group {
	chime_id id; /* zero if there is none */
	struct chime_pool *done_on;
	bool may_cancel;
	bool has_limits; /* on starting */
};

extern struct last_group last_group;

/* @group has its callbacks filled in. Returns how many .done calls are owed. */
int try_group(struct chime_pool *pool, struct chime_group group, const struct chime_pool *closed);
chime_id pick_group_id(void);
bool join_must_fail(chime_id group, const struct chime_pool *done_on);
bool join_may_give(chime_id got, chime_id group, const struct chime_pool *done_on);

/* config_settings.c */
void try_settings(struct chime_pool *pool, const struct chime_config *asked);

#endif
