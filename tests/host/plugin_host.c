/* SPDX-License-Identifier: MIT */
/*
 * Loads plugins that each contain libchime.a, and forks before and after using each. Another thread
 * is inside a read section meanwhile, so a child that waited for a grace period would hang.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define PLUGINS 2
#define PATIENCE_SECONDS 20

static void *plugins[PLUGINS];
static sem_t is_reading, may_stop;

static void require(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "plugin_host: %s\n", what);
	_exit(1);
}

static void *find(void *plugin, const char *name)
{
	void *address = dlsym(plugin, name);

	require(address, name);
	return address;
}

static void use_plugins(int count)
{
	alarm(PATIENCE_SECONDS);
	for (int i = 0; i < count; i++)
		require(((bool (*)(void))find(plugins[i], "plugin_works"))(), "a plugin failed");
}

static void *read_for_a_while(void *plugin)
{
	((void (*)(void))find(plugin, "urcu_bp_read_lock"))();
	sem_post(&is_reading);
	sem_wait(&may_stop);
	((void (*)(void))find(plugin, "urcu_bp_read_unlock"))();
	return NULL;
}

static void fork_beside_a_reader(int count)
{
	pthread_t reader;
	pid_t child;
	int status;

	require(!pthread_create(&reader, NULL, read_for_a_while, plugins[0]), "no thread");
	sem_wait(&is_reading);
	child = fork();
	if (!child) {
		use_plugins(count);
		_exit(0);
	}
	require(waitpid(child, &status, 0) == child && !status, "the child failed");
	sem_post(&may_stop);
	pthread_join(reader, NULL);
}

int main(int argc, char **argv)
{
	require(argc == 1 + PLUGINS, "give the paths of two plugins");
	sem_init(&is_reading, 0, 0);
	sem_init(&may_stop, 0, 0);
	for (int i = 0; i < PLUGINS; i++) {
		plugins[i] = dlopen(argv[1 + i], RTLD_NOW | RTLD_LOCAL);
		require(plugins[i], dlerror());
		fork_beside_a_reader(i + 1);
		use_plugins(i + 1);
		fork_beside_a_reader(i + 1);
	}
	use_plugins(PLUGINS);
	return 0;
}
