/* SPDX-License-Identifier: MIT */
/*
 * Each client's rate and requests in flight. A client, or "tenant", is an IP address, and has a
 * group with those limits. The group is in the shared pool, since its connections may be on any
 * loop. A request's permit is an empty group inside it, which is refused if it would have to wait.
 */
#include <errno.h>
#include <netdb.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "connection.h"

/* [fixed] from when it is in the tree. Its group's .done frees it. */
struct tenant {
	char address[64];
	struct server *server;
	chime_id group;
};

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct tenant *)a)->address, ((const struct tenant *)b)->address);
}

/* By then its last request has ended and its rate has recovered, so nothing is lost. */
static int64_t time_to_forget(const struct options *options)
{
	return options->request_timeout + CHIME_SEC;
}

static void forget(void *arg, chime_id id, enum chime_state end, int result)
{
	struct tenant *tenant = arg, **found;
	struct server *server = tenant->server;

	(void)id, (void)end, (void)result;
	pthread_mutex_lock(&server->tenants_lock);
	found = tfind(tenant, &server->tenants, compare);
	if (found && *found == tenant)
		tdelete(tenant, &server->tenants, compare);
	pthread_mutex_unlock(&server->tenants_lock);
	free(tenant);
}

/* With the lock, and no tenant of that address in the tree. Returns the new one's group. */
static chime_id add_tenant(struct server *server, const struct tenant *key)
{
	const struct options *options = &server->options;
	struct tenant *tenant = malloc(sizeof(*tenant));
	const struct chime_group group = {
		.name = "client",
		.done = forget,
		.arg = tenant,
		.timeout = time_to_forget(options),
		.max_active = options->in_flight,
		.max_waiting = CHIME_ZERO,
		.interval = options->rate ? CHIME_SEC / options->rate : 0,
		.burst = options->rate, /* a second's worth */
	};
	chime_id id = -ENOMEM;

	if (!tenant)
		return id;
	*tenant = *key;
	if (tsearch(tenant, &server->tenants, compare))
		id = tenant->group = chime_group_open(server->work, &group);
	if (id < 0) {
		tdelete(tenant, &server->tenants, compare);
		free(tenant);
	}
	return id;
}

/* Returns the group of the client at the other end of @fd. One whose id is @stale is replaced. */
static chime_id find_tenant(struct server *server, int fd, chime_id stale)
{
	struct tenant key = { .server = server }, **found;
	struct sockaddr_storage peer;
	socklen_t size = sizeof(peer);
	chime_id group;

	if (getpeername(fd, (struct sockaddr *)&peer, &size) ||
	    getnameinfo((struct sockaddr *)&peer, size, key.address, sizeof(key.address), NULL, 0,
			NI_NUMERICHOST))
		return -ENOTCONN;
	pthread_mutex_lock(&server->tenants_lock);
	found = tfind(&key, &server->tenants, compare);
	if (found && (*found)->group != stale) {
		group = (*found)->group;
	} else {
		tdelete(&key, &server->tenants, compare);
		group = add_tenant(server, &key);
	}
	pthread_mutex_unlock(&server->tenants_lock);
	return group;
}

/* A stale id is safe, so a connection keeps its tenant's with no lock and no reference. */
static chime_id open_permit(struct server *server, chime_id tenant)
{
	if (chime_reset(server->work, tenant, time_to_forget(&server->options)))
		return -ENOENT;
	return chime_group_open(server->work,
				&(struct chime_group){ .name = "request", .group = tenant });
}

int permit_take(struct connection *connection)
{
	struct server *server = connection->loop->server;
	chime_id id;

	if (!server->options.rate && !server->options.in_flight)
		return 0;
	while ((id = open_permit(server, connection->tenant)) == -ENOENT || id == -ECANCELED) {
		connection->tenant = find_tenant(server, connection->fd, connection->tenant);
		if (connection->tenant < 0)
			return (int)connection->tenant;
	}
	if (id < 0)
		return (int)id;
	connection->permit = id;
	return 0;
}

void permit_release(struct connection *connection)
{
	chime_group_close(connection->loop->server->work, connection->permit);
	connection->permit = 0;
}
