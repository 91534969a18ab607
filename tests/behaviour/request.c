/* SPDX-License-Identifier: MIT */
#include "request.h"

int request_run(void *arg)
{
	struct request *request = arg;
	int err = 0;

	request->reason = chime_stop_reason();
	if (request->record.runs < request->suspensions)
		err = chime_suspend(request->timeout ? request->timeout : CHIME_FOREVER);
	return err ? err : record_run(&request->record);
}

chime_id start_request(struct chime_pool *pool, struct request *request, struct chime_task task)
{
	const chime_id id = accepted(chime_schedule(pool, &task));

	if (config_of(pool).max_workers == CHIME_ZERO)
		ASSERT_THAT(chime_run(pool, 0, 0), >, 0);
	EVENTUALLY(request->record.runs && status_of(pool, id).state == CHIME_PENDING);
	return id;
}

void resume(struct chime_pool *pool, chime_id id)
{
	ASSERT_EQ(chime_resume(pool, id), 0);
}

void resume_and_run(struct chime_pool *pool, chime_id id)
{
	resume(pool, id);
	advance(pool, 0);
}
