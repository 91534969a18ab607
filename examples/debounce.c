/* SPDX-License-Identifier: MIT */
/* Debounce: save a document once the typing pauses, however many edits there were. */
#include <chime.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "check.h"

#define QUIET (100 * CHIME_MS)

struct document {
	struct chime_pool *pool;
	int64_t opened;
	chime_id saver;
	atomic_int edits; /* the typist adds; the saver reads */
};

static int64_t elapsed_ms(const struct document *document)
{
	return (chime_now(document->pool) - document->opened) / CHIME_MS;
}

static int save(void *arg)
{
	struct document *document = arg;

	printf("%4" PRId64 " ms: saved %d edits\n", elapsed_ms(document),
	       atomic_load(&document->edits));
	return 0;
}

/* A reset during a save sets the next one, so no edit is left unsaved. */
static void edit(struct document *document)
{
	int number = atomic_fetch_add(&document->edits, 1) + 1;

	printf("%4" PRId64 " ms: edit %d\n", elapsed_ms(document), number);
	check(chime_reset(document->pool, document->saver, QUIET), "chime_reset");
}

int main(void)
{
	struct document document = { 0 };
	/* Parked until the first reset, and again after each run. */
	struct chime_task saver = {
		.run = save,
		.arg = &document,
		.delay = CHIME_FOREVER,
		.flags = CHIME_REUSABLE,
	};

	check(chime_create(NULL, &document.pool), "chime_create");
	document.opened = chime_now(document.pool);
	document.saver = check(chime_schedule(document.pool, &saver), "chime_schedule");

	for (int key = 0; key < 15; key++) {
		usleep(key == 5 || key == 10 ? 200000 : 10000); /* three bursts of typing */
		edit(&document);
	}

	/* A shutdown lets the last save happen, and then drops the parked task. */
	chime_shutdown(document.pool, 0);
	check(chime_await_termination(document.pool, CHIME_FOREVER), "chime_await_termination");
	chime_destroy(document.pool);
	return 0;
}
